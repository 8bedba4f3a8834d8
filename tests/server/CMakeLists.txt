inferry_test(server_test DIRS . LIBS inferry_batching inferry_server_base)
