"""The wire messages and gRPC stubs. `make stubs` generates the other files here."""
