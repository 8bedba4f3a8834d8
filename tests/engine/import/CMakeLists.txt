inferry_test(import_test DIRS . LIBS inferry_import inferry_model_proto inferry_reference)
