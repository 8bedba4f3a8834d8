find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
inferry_library(inferry_download DIRS .
  PUBLIC inferry_tensor PRIVATE inferry_import inferry_model_proto CURL::libcurl OpenSSL::Crypto)
