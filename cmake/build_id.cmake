# Writes OUTPUT, which defines EngineBuildId() from TOOLCHAIN and the files in the list SOURCES.

file(READ ${SOURCES} files)
set(all "${TOOLCHAIN}")
foreach(file ${files})
  file(SHA1 ${file} hash)
  string(APPEND all ${hash})
endforeach()
string(SHA1 id "${all}")
file(WRITE ${OUTPUT} "#include \"engine/weights/build_id.h\"\n"
  "const char* inferry::EngineBuildId() { return \"${id}\"; }\n")
