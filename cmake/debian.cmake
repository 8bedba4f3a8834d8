# The Debian packages of `make package`: inferry, and libinferry-dev for what
# needs -dev packages. They fit the Debian release that builds them.

set(debian ${PROJECT_SOURCE_DIR}/deploy/debian)

# These have fixed places, so `cmake --install` leaves them out.
set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${debian}/inferry.service DESTINATION lib/systemd/system ${service})
install(FILES ${debian}/inferry.default DESTINATION /etc/default RENAME inferry ${service})
install(DIRECTORY DESTINATION /var/lib/inferry/models ${service})
install(FILES ${debian}/copyright DESTINATION share/doc/inferry ${service})
install(FILES ${debian}/copyright DESTINATION share/doc/libinferry-dev COMPONENT libraries)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_PROGRAMS_GROUP server)
set(CPACK_COMPONENT_SERVICE_GROUP server)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER Inferry)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inference server for neural networks")

set(CPACK_DEBIAN_SERVER_PACKAGE_NAME inferry)
set(CPACK_DEBIAN_SERVER_PACKAGE_SECTION science)
set(CPACK_DEBIAN_SERVER_DESCRIPTION
  "Serves ONNX, TFLite, MXNet and Hugging Face models over gRPC and HTTP.
This package has the server, its service and the inferry command.")
set(CPACK_DEBIAN_SERVER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS "ca-certificates, fonts-dejavu-core, passwd")
set(CPACK_DEBIAN_SERVER_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_SERVER_PACKAGE_SUGGESTS "bash-completion, libinferry-dev, opencl-icd")
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA
  ${debian}/conffiles ${debian}/postinst ${debian}/prerm ${debian}/postrm)

set(CPACK_DEBIAN_LIBRARIES_PACKAGE_NAME libinferry-dev)
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARIES_DESCRIPTION
  "This package has the C++ client and the engine as static libraries, with
their headers and a CMake package.")
# What inferry-config.cmake looks for, and the libraries that go by their paths.
string(JOIN ", " CPACK_DEBIAN_LIBRARIES_PACKAGE_DEPENDS
  g++ libabsl-dev libarchive-dev libdnnl-dev libexif-dev libflatbuffers-dev libgif-dev libgrpc++-dev
  libhwy-dev libicu-dev libjpeg-dev libonnx-dev libpcre2-dev libpng-dev libprotobuf-dev
  libssl-dev libtiff-dev libwebp-dev
  nlohmann-json3-dev ocl-icd-opencl-dev protobuf-compiler-grpc zlib1g-dev)
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_SUGGESTS "cmake, inferry")

include(CPack)
