cmake_minimum_required(VERSION 3.22)
project(ropelab_example LANGUAGES C CXX) # the static CUDA runtime needs the C++ library

find_package(ropelab REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(own_stream own_stream_cuda.c)
target_link_libraries(own_stream PRIVATE ropelab::ropelab CUDA::cudart_static m)
set_target_properties(own_stream PROPERTIES LINKER_LANGUAGE CXX)
