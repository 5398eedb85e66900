# The executable, its tests, and the files that are installed with it.

include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/embed.cmake)

file(GLOB host_sources CONFIGURE_DEPENDS src/host/*.c)
list(FILTER host_sources EXCLUDE REGEX "/(main|editor|library|exchange)\\.c$")
embed_lua_modules(${PROJECT_BINARY_DIR}/embedded_modules.c)
add_library(ropelab_host OBJECT ${host_sources} ${PROJECT_BINARY_DIR}/embedded_modules.c)
target_include_directories(ropelab_host SYSTEM PUBLIC ${LUAJIT_INCLUDE_DIR})
target_link_libraries(ropelab_host PUBLIC ropelab_core)

add_executable(ropelab src/host/main.c src/host/editor.c)
target_link_libraries(ropelab PRIVATE ropelab_host ropelab_core ${LUAJIT_ARCHIVE} ${editor_archives}
  ${zip_archives} ${openmp_runtime})
# The FFI and busted's C modules look their symbols up in the executable.
set_target_properties(ropelab PROPERTIES ENABLE_EXPORTS ON)

# ---- Tests ----

# The build tree mirrors an installed folder, so lua/ropelab/cli/paths.lua reads both alike.
set(share_dir share/ropelab)
set(private_lib_dir lib/ropelab)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${share_dir})
foreach(folder scripts tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${share_dir}/${folder}
    SYMBOLIC)
endforeach()

enable_testing()
add_test(NAME specs COMMAND ropelab test --exclude-tags=ctest)
file(GLOB c_tests CONFIGURE_DEPENDS tests/c/*.c)
foreach(source ${c_tests})
  cmake_path(GET source STEM name)
  add_executable(c_${name} ${source})
  target_link_libraries(c_${name} PRIVATE ropelab_core ${openmp_runtime})
  target_compile_options(c_${name} PRIVATE -UNDEBUG)
  set_target_properties(c_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${private_lib_dir}/tests)
  add_test(NAME ${name} COMMAND c_${name})
  if(NOT ROPELAB_RELEASE) # each holds every kernel, which would triple the archive
    install(TARGETS c_${name} DESTINATION ${private_lib_dir}/tests)
  endif()
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/fuzz.cmake)

# ---- Installation ----

install(TARGETS ropelab DESTINATION bin)
install(DIRECTORY docs tests DESTINATION ${share_dir})
install(DIRECTORY scripts DESTINATION ${share_dir} FILES_MATCHING
  PATTERN *.lua PATTERN *.cu PATTERN *.cuh PATTERN *.py PATTERN *.sbatch PATTERN cmake EXCLUDE)
install(DIRECTORY scripts/examples DESTINATION ${share_dir}/scripts)
# The executable has its own copy of the Lua library. This one is for editors.
install(DIRECTORY lua/ropelab DESTINATION ${share_dir}/annotations)
install(FILES README.md DESTINATION ${share_dir})
install_busted(${share_dir}/lua ${private_lib_dir})
install_licences(${share_dir}/licences)

include(${CMAKE_CURRENT_LIST_DIR}/python.cmake)
