add_subdirectory(model)
add_subdirectory(vision)
add_subdirectory(import)
