inferry_test(server_test DIRS . LIBS inferry_admission inferry_scheduling)
