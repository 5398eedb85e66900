# The file readers' fuzz target. It instruments the core, so scripts/fuzz gives it its own build.
option(ROPELAB_FUZZ "Build the fuzz target, with Clang and AddressSanitizer" OFF)
if(NOT ROPELAB_FUZZ)
  return()
endif()
if(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "ROPELAB_FUZZ needs Clang. Run scripts/fuzz.")
endif()

target_compile_options(ropelab_core PUBLIC -O1 -g -fsanitize=address,fuzzer-no-link)
target_link_options(ropelab_core PUBLIC -fsanitize=address,fuzzer-no-link)
# Clang 14 cannot link a call to a cloned function from another file, so this build has no clones.
target_compile_options(ropelab_core PRIVATE "-Dtarget_clones(...)=")

add_executable(fuzz_files tests/fuzz/files.c src/host/embedded.c src/host/files.c src/host/state.c
  src/host/system.c src/host/zip.c ${PROJECT_BINARY_DIR}/embedded_modules.c)
target_compile_definitions(fuzz_files PRIVATE
  FUZZ_READERS="${PROJECT_SOURCE_DIR}/tests/fuzz/readers.lua")
target_include_directories(fuzz_files SYSTEM PRIVATE ${LUAJIT_INCLUDE_DIR})
target_link_libraries(fuzz_files PRIVATE ropelab_core ${LUAJIT_ARCHIVE} ${zip_archives} ${openmp_runtime})
target_link_options(fuzz_files PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz_files PROPERTIES ENABLE_EXPORTS ON)
