# What `cmake --install` installs. docs/guides/deploy.md says how to use it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The programs look for the GPU drivers beside themselves, so all share a
# private folder, and bin/ has links.
set(program_dir lib/inferry)
set(staged ${PROJECT_BINARY_DIR}/staged)
set(programs inferry inferry-server)
install(TARGETS ${programs} DESTINATION ${program_dir} COMPONENT programs)
if(TARGET inferry_opencl)
  install(TARGETS inferry_opencl DESTINATION ${program_dir} COMPONENT programs)
endif()
file(MAKE_DIRECTORY ${staged}/bin)
foreach(program ${programs})
  file(CREATE_LINK ../${program_dir}/${program} ${staged}/bin/${program} SYMBOLIC)
  install(FILES ${staged}/bin/${program} DESTINATION bin COMPONENT programs)

  add_custom_command(OUTPUT ${staged}/${program}.1.gz ${staged}/${program}.bash
    COMMAND ${program} --man-page > ${staged}/${program}.1
    COMMAND gzip -9nf ${staged}/${program}.1
    COMMAND ${program} --bash-completion > ${staged}/${program}.bash
    DEPENDS ${program})
  list(APPEND manuals ${staged}/${program}.1.gz)
  install(FILES ${staged}/${program}.1.gz DESTINATION share/man/man1 COMPONENT programs)
  install(FILES ${staged}/${program}.bash DESTINATION share/bash-completion/completions
    RENAME ${program} COMPONENT programs)
endforeach()
add_custom_target(inferry_manuals ALL DEPENDS ${manuals})
install(DIRECTORY proto/inferry proto/inference DESTINATION share/inferry/proto COMPONENT programs)

# Sets `out` to `targets` and all our libraries that they link.
function(inferry_linked_libraries out)
  set(found)
  set(queue ${ARGN})
  while(queue)
    list(POP_FRONT queue target)
    string(REGEX MATCH "inferry_[a-z_]+" target "${target}")
    if(TARGET "${target}" AND NOT target IN_LIST found)
      list(APPEND found ${target})
      get_property(linked TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND queue ${linked})
    endif()
  endwhile()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

inferry_linked_libraries(libraries inferry_client inferry_engine)
foreach(library ${libraries})
  string(REGEX REPLACE "^inferry_" "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
endforeach()
add_custom_target(inferry_installables DEPENDS ${libraries} inferry_manuals)

# Headers include each other as "engine/...", so include/inferry is the root.
set(header_dir include/inferry)
install(TARGETS ${libraries} EXPORT inferry-targets
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/inferry COMPONENT libraries
  INCLUDES DESTINATION ${header_dir})
configure_file(cmake/install_headers.cmake.in install_headers.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install_headers.cmake COMPONENT libraries)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/inferry)
install(EXPORT inferry-targets NAMESPACE inferry:: DESTINATION ${config_dir} COMPONENT libraries)
write_basic_package_version_file(${staged}/inferry-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES cmake/inferry-config.cmake ${staged}/inferry-config-version.cmake
  DESTINATION ${config_dir} COMPONENT libraries)
install(DIRECTORY clients/cpp/examples DESTINATION share/doc/libinferry-dev COMPONENT libraries)
