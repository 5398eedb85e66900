cmake_minimum_required(VERSION 3.22)
project(ropelab VERSION 0.1.0 LANGUAGES C)

option(ROPELAB_HOST "Build the executable as well as the C library" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${PROJECT_IS_TOP_LEVEL})

if(SKBUILD) # pip is building the Python package, in a clone where nothing has been set up
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/setup-python --build
    COMMAND_ERROR_IS_FATAL ANY)
endif()
include(scripts/cmake/cuda.cmake)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/core/*.c src/ops/*.c src/timing/*.c src/jit/*.c kernels/cpu/*.c)
if(with_cuda)
  file(GLOB_RECURSE cuda_kernels CONFIGURE_DEPENDS kernels/cuda/*.cu)
  list(PREPEND core_sources ${cuda_kernels}) # the slowest to compile start first
else()
  list(FILTER core_sources EXCLUDE REGEX "_cuda\\.c$")
endif()

# Objects, not an archive: the linker would drop the functions that only Lua calls.
add_library(ropelab_core OBJECT ${core_sources})
target_include_directories(ropelab_core PUBLIC src kernels)
target_compile_definitions(ropelab_core PUBLIC _GNU_SOURCE ROPELAB_VERSION="${PROJECT_VERSION}")
# No implicit fused multiply-add, so that every device and compiler rounds alike.
set(c_options -ffp-contract=off -fno-math-errno -Wall -Wextra ${OpenMP_C_FLAGS})
set(cuda_options -fmad=false -Xcompiler=-ffp-contract=off,-Wall,-Wextra)
target_compile_options(ropelab_core PUBLIC
  "$<$<COMPILE_LANGUAGE:C>:${c_options}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
# A parent project with no build type would otherwise get unoptimised kernels.
target_compile_options(ropelab_core PRIVATE $<$<CONFIG:>:-O3>)
target_link_libraries(ropelab_core PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})
if(with_cuda)
  target_compile_definitions(ropelab_core PUBLIC ROPELAB_CUDA)
  target_link_libraries(ropelab_core PUBLIC CUDA::cudart_static)
  if(ROPELAB_RELEASE) # a dozen copies of every kernel
    target_compile_options(ropelab_core PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
  endif()
  if(ROPELAB_KEEP_PTX)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/nvcc)
    target_compile_options(ropelab_core PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--keep;--keep-dir=${PROJECT_BINARY_DIR}/nvcc>")
  endif()
endif()

add_library(ropelab_library SHARED)
add_library(ropelab::ropelab ALIAS ropelab_library)
# A folder of its own keeps the private headers out of a parent project's sight.
configure_file(src/ropelab.h include/ropelab.h COPYONLY)
target_include_directories(ropelab_library INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(ropelab_library PRIVATE ropelab_core OpenMP::OpenMP_C)
# Never unloaded: OpenMP's and CUDA's threads outlive a dlclose, and would be left without code.
target_link_options(ropelab_library PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(ropelab_library PROPERTIES EXPORT_NAME ropelab
  OUTPUT_NAME ropelab VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(ROPELAB_HOST)
  include(scripts/cmake/host.cmake)
endif()
include(scripts/cmake/package.cmake)
