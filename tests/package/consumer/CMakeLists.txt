# A user's project, which fetches ropelab if it is given a URL, and otherwise finds it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

if(URL)
  include(FetchContent)
  FetchContent_Declare(ropelab GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(ropelab)
else()
  find_package(ropelab 0.1 REQUIRED)
endif()

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE ropelab::ropelab m)
