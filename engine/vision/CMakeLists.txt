find_package(hwy CONFIG REQUIRED)
find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)

inferry_library(inferry_vision DIRS .
  PUBLIC inferry_model
  PRIVATE inferry_memory hwy::hwy GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB
          ${EXIF_LIBRARY} ${WEBP_LIBRARY} ${WEBP_DEMUX_LIBRARY})
# The instruction sets of the CPU back end.
set_source_files_properties(pixel_loops.cc PROPERTIES COMPILE_DEFINITIONS
  $<TARGET_PROPERTY:inferry_cpu,INTERFACE_COMPILE_DEFINITIONS>)
