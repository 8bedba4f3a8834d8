# find_package(inferry) gives inferry::client and inferry::engine. They are
# static libraries, so a program links what they use too.

include(CMakeFindDependencyMacro)

# Protobuf must be found in module mode before gRPC or ONNX look for it.
find_dependency(Protobuf MODULE)
foreach(inferry_dependency Threads ZLIB GIF JPEG PNG TIFF LibArchive OpenSSL)
  find_dependency(${inferry_dependency} MODULE)
endforeach()
find_dependency(ICU MODULE COMPONENTS uc)
foreach(inferry_dependency absl gRPC ONNX FlatBuffers dnnl hwy nlohmann_json)
  find_dependency(${inferry_dependency} CONFIG)
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/inferry-targets.cmake)
