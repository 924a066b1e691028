cmake_minimum_required(VERSION 3.18)
project(boundpack VERSION 0.1.0 LANGUAGES C CXX)

if(MSVC AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "boundpack's kernels use vector extensions: build with GCC or Clang")
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
option(BOUNDPACK_PYTHON "Build the Python module too" OFF)
option(BOUNDPACK_FUZZ "Build the fuzzer too; see tests/native/fuzz" OFF)

add_subdirectory(native)
