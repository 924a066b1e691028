cmake_minimum_required(VERSION 3.18)
project(boundpack LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "boundpack's kernels use vector extensions: build with GCC or Clang")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The same sources become one module per instruction set; boundpack/kernels.py picks one.
function(add_kernels name)
  nanobind_add_module(_${name} NOMINSIZE
    native/block_decode.cpp native/block_encode.cpp native/fit.cpp native/grid.cpp
    native/check.cpp native/extremes.cpp
    native/inpaint.cpp native/module.cpp native/placement.cpp native/sparse.cpp native/tables.cpp
    native/wavelet.cpp native/descriptor.cpp native/copy.cpp native/machine.cpp
    native/program_decode.cpp native/program_encode.cpp native/program_module.cpp
    native/network.cpp native/program_walk.cpp native/train.cpp
    native/image_latents.cpp native/image_pixels.cpp native/image_module.cpp
    native/png.cpp native/finishing.cpp native/serving_module.cpp)
  target_link_libraries(_${name} PRIVATE Threads::Threads)
  target_compile_features(_${name} PRIVATE cxx_std_17)
  target_compile_definitions(_${name} PRIVATE BOUNDPACK_ISA=${name} BOUNDPACK_MODULE=_${name})
  # Wrapping integers and unfused floats are part of the format: they make all builds agree.
  target_compile_options(_${name} PRIVATE
    -fwrapv -ffp-contract=off -fno-trapping-math -fno-math-errno
    -Wall -Wextra -Wno-psabi ${ARGN})
  if(ARGN AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Otherwise GCC rebuilds vector constants from general registers inside the loops.
    target_compile_options(_${name} PRIVATE -mtune-ctrl=^inter_unit_moves_to_vec)
  endif()
  install(TARGETS _${name} LIBRARY DESTINATION boundpack)
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Otherwise GCC merges the instructions' ends, and their jumps become hard to predict.
  set_source_files_properties(native/machine.cpp PROPERTIES COMPILE_OPTIONS "-fno-crossjumping;-fno-gcse")
endif()

nanobind_add_module(_hdf5 native/hdf5_filter.cpp)
target_compile_features(_hdf5 PRIVATE cxx_std_17)
install(TARGETS _hdf5 LIBRARY DESTINATION boundpack)

add_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_kernels(avx2 -mavx2 -mpopcnt)
endif()
