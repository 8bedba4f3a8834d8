inferry_test(model_test DIRS . LIBS inferry_model inferry_model_proto inferry_vision)
