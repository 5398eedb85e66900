cmake_minimum_required(VERSION 3.25)
project(ropelab VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(scripts/cmake/cuda.cmake)
include(scripts/cmake/dependencies.cmake)
include(scripts/cmake/embed.cmake)

# ---- The core ----

file(GLOB core_sources CONFIGURE_DEPENDS
  src/core/*.c src/rope/*.c src/timing/*.c src/jit/*.c kernels/cpu/*.c)
if(with_cuda)
  file(GLOB cuda_kernels CONFIGURE_DEPENDS kernels/cuda/*.cu)
  list(PREPEND core_sources ${cuda_kernels}) # the slowest to compile start first
else()
  list(FILTER core_sources EXCLUDE REGEX "_cuda\\.c$")
endif()

# Objects, not an archive: the linker would drop the functions that only Lua calls.
add_library(core OBJECT ${core_sources})
target_include_directories(core PUBLIC src kernels)
target_compile_definitions(core PUBLIC _GNU_SOURCE ROPELAB_VERSION="${PROJECT_VERSION}")
# No implicit fused multiply-add, so that every device and compiler rounds alike.
set(c_options -ffp-contract=off -fno-math-errno -Wall -Wextra ${OpenMP_C_FLAGS})
set(cuda_options -fmad=false -Xcompiler=-ffp-contract=off,-Wall,-Wextra)
target_compile_options(core PUBLIC
  "$<$<COMPILE_LANGUAGE:C>:${c_options}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
target_link_libraries(core PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})
if(with_cuda)
  target_compile_definitions(core PUBLIC ROPELAB_CUDA)
  target_link_libraries(core PUBLIC CUDA::cudart_static)
endif()

add_library(library SHARED)
target_link_libraries(library PRIVATE core OpenMP::OpenMP_C)
target_link_options(library PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
set_target_properties(library PROPERTIES
  OUTPUT_NAME ropelab VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# ---- The host ----

file(GLOB host_sources CONFIGURE_DEPENDS src/host/*.c)
embed_lua_modules(${PROJECT_BINARY_DIR}/embedded_modules.c)
add_executable(ropelab ${host_sources} ${PROJECT_BINARY_DIR}/embedded_modules.c)
target_include_directories(ropelab SYSTEM PRIVATE ${LUAJIT_INCLUDE_DIR})
target_link_libraries(ropelab PRIVATE core ${LUAJIT_ARCHIVE} ${editor_archives} ${openmp_runtime})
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
  target_link_libraries(c_${name} PRIVATE core ${openmp_runtime})
  target_compile_options(c_${name} PRIVATE -UNDEBUG)
  set_target_properties(c_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${private_lib_dir}/tests)
  add_test(NAME ${name} COMMAND c_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  install(TARGETS c_${name} DESTINATION ${private_lib_dir}/tests)
endforeach()

include(scripts/cmake/fuzz.cmake)

# ---- Installation ----

install(TARGETS ropelab DESTINATION bin)
install(TARGETS library DESTINATION lib)
install(FILES src/ropelab.h DESTINATION include)
install(DIRECTORY docs tests DESTINATION ${share_dir})
install(DIRECTORY scripts DESTINATION ${share_dir} FILES_MATCHING
  PATTERN *.lua PATTERN *.cu PATTERN *.cuh PATTERN *.py PATTERN cmake EXCLUDE)
install_busted(${share_dir}/lua ${private_lib_dir})
