find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)

inferry_library(inferry_vision DIRS .
  PUBLIC inferry_model
  PRIVATE JPEG::JPEG PNG::PNG ${EXIF_LIBRARY} ${WEBP_LIBRARY} ${WEBP_DEMUX_LIBRARY})
# These loops rely on the compiler to unroll and vectorise them.
set_source_files_properties(resize.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
