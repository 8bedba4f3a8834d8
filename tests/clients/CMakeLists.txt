inferry_test(cli_test DIRS . LIBS inferry_cli_commands)
