inferry_library(inferry_gpu DIRS . device kernels
  PUBLIC inferry_fusion PRIVATE inferry_reference ${CMAKE_DL_LIBS})

# The drivers are plug-ins, so that the programs start without their libraries.
add_subdirectory(cuda)
add_subdirectory(opencl)
add_custom_target(inferry_gpu_drivers)
foreach(driver inferry_cuda inferry_opencl)
  if(TARGET ${driver})
    add_dependencies(inferry_gpu_drivers ${driver})
  endif()
endforeach()
