"""Generates docs/reference from the code. Each module's `page` returns the text of one page."""
