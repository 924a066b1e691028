set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Files that are compiled together share their headers and templates, which halves the time.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 28)

set(wider_sets)  # of instructions, beside the portable one
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  list(APPEND wider_sets sse4)
  # On Windows, GCC does not align the stack as AVX2 needs.
  if(NOT (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
    list(APPEND wider_sets avx2)
  endif()
endif()
set(sse4_options -msse4.2)
# Otherwise GCC rebuilds vector constants from general registers inside the loops.
set(avx2_options -mavx2 -mpopcnt $<$<CXX_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec>)
math(EXPR version_number
  "10000 * ${PROJECT_VERSION_MAJOR} + 100 * ${PROJECT_VERSION_MINOR} + ${PROJECT_VERSION_PATCH}")

add_library(boundpack_settings INTERFACE)
target_include_directories(boundpack_settings INTERFACE include core)
if(EMSCRIPTEN)
  target_compile_options(boundpack_settings INTERFACE -msimd128 -fwasm-exceptions)
  target_compile_definitions(boundpack_settings INTERFACE BOUNDPACK_DECODER_ONLY)
else()
  find_package(Threads REQUIRED)
  target_link_libraries(boundpack_settings INTERFACE Threads::Threads)
endif()
target_compile_definitions(boundpack_settings INTERFACE
  BOUNDPACK_VERSION=${version_number})
foreach(set ${wider_sets})
  string(TOUPPER ${set} name)
  target_compile_definitions(boundpack_settings INTERFACE BOUNDPACK_HAS_${name})
endforeach()
# Wrapping integers and unfused floats are part of the format: they make all builds agree.
target_compile_options(boundpack_settings INTERFACE
  -fwrapv -ffp-contract=off -fno-trapping-math -fno-math-errno -Wall -Wextra -Wno-psabi)
# These passes cost a fifth of the build, and gain nothing that the benchmarks can measure.
target_compile_options(boundpack_settings INTERFACE $<$<CXX_COMPILER_ID:GNU>:
  --param=vect-epilogues-nomask=0 -fno-gcse-after-reload -fno-schedule-insns2 -fno-peel-loops>)
# GCC's garbage collector takes a tenth, unless it may wait for 400 MB.
target_compile_options(boundpack_settings INTERFACE
  $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=400000>)
if(CMAKE_SIZEOF_VOID_P EQUAL 4 AND CMAKE_SYSTEM_PROCESSOR MATCHES "86|AMD64" AND NOT EMSCRIPTEN)
  target_compile_options(boundpack_settings INTERFACE -msse2 -mfpmath=sse)  # the x87 rounds twice
endif()

# Builds a folder of kernels as NAME_portable, and as NAME_wider for the further sets that are named.
#
# All builds hold copies of some inline functions, and a linker keeps the first that it meets. So
# the wider ones are archives that are linked last, and their copies never run on another processor.
function(add_kernels name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name}_portable OBJECT ${sources})
  add_library(${name}_wider INTERFACE)
  foreach(set portable ${ARGN})
    if(set IN_LIST wider_sets)
      add_library(${name}_${set} STATIC ${sources})
      target_compile_options(${name}_${set} PRIVATE ${${set}_options})
      target_link_libraries(${name}_wider INTERFACE ${name}_${set})
    elseif(NOT set STREQUAL portable)
      continue()
    endif()
    target_link_libraries(${name}_${set} PRIVATE boundpack_settings)
    target_include_directories(${name}_${set} PRIVATE ${folder}/..)
    target_compile_definitions(${name}_${set} PRIVATE BOUNDPACK_ISA=${set})
  endforeach()
endfunction()

add_kernels(kernels core/kernels/simd sse4 avx2)
if(sse4 IN_LIST wider_sets)  # next to no processor is left for this build
  target_compile_options(kernels_portable PRIVATE $<$<CONFIG:Release>:-O2> -ftree-vectorize)
endif()
# Otherwise GCC merges the instructions' ends, and their jumps become hard to predict.
set_source_files_properties(core/kernels/simd/machine.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-crossjumping;-fno-gcse>")

add_kernels(image_kernels core/image/simd avx2)

file(GLOB core_sources CONFIGURE_DEPENDS core/*/*.cpp)
if(EMSCRIPTEN)
  list(FILTER core_sources EXCLUDE REGEX "/core/(encode/|hdf5/|api/writ)")
endif()
add_library(core OBJECT ${core_sources})
target_link_libraries(core PRIVATE boundpack_settings)
target_compile_definitions(core PRIVATE BPK_BUILDING_SHARED)
# Its few loops over many cells need the vectoriser, but nothing else of -O3.
target_compile_options(core PRIVATE $<$<CONFIG:Release>:-O2>
  $<$<CXX_COMPILER_ID:GNU>:-ftree-vectorize -fvect-cost-model=dynamic -funswitch-loops>)

# The shipped model goes into the library as a list of its bytes.
set(shipped_model ${PROJECT_SOURCE_DIR}/src/boundpack/array/learned/shipped.bpm)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped_model})
file(READ ${shipped_model} shipped_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," shipped_bytes ${shipped_bytes})
file(CONFIGURE OUTPUT generated/shipped_model.inc CONTENT "${shipped_bytes}\n")
target_include_directories(core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(EMSCRIPTEN)
  add_subdirectory(wasm)
  return()
endif()

# Puts the whole core into a library or a program. Name its other libraries first.
function(link_core target)
  target_link_libraries(${target} PRIVATE boundpack_settings core kernels_portable image_kernels_portable
    kernels_wider image_kernels_wider)
  if(MINGW)
    target_link_options(${target} PRIVATE -static)  # so that no DLL of the compiler is needed
  elseif(NOT APPLE AND NOT WIN32)
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  endif()
endfunction()

add_library(boundpack SHARED)
link_core(boundpack)

add_library(hdf5_filter OBJECT hdf5/filter.cpp hdf5/library.cpp)
target_link_libraries(hdf5_filter PRIVATE boundpack_settings PUBLIC ${CMAKE_DL_LIBS})
add_library(h5boundpack MODULE hdf5/plugin.cpp hdf5/missing.cpp)
target_compile_definitions(h5boundpack PRIVATE BPK_BUILDING_SHARED)
target_link_libraries(h5boundpack PRIVATE hdf5_filter)
link_core(h5boundpack)

if(BOUNDPACK_PYTHON)
  add_subdirectory(python)
endif()
if(BOUNDPACK_FUZZ)
  target_compile_definitions(core PRIVATE BOUNDPACK_FUZZ)
  add_executable(fuzz ../tests/native/fuzz.cpp)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  # Not link_core, whose list of exports would hide the sanitizer's malloc.
  target_link_libraries(fuzz PRIVATE boundpack_settings core kernels_portable image_kernels_portable
    kernels_wider image_kernels_wider)
endif()
include(install.cmake)
