find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_kernels(side_kernels ../side_kernels/simd avx2)

file(GLOB plan_sources CONFIGURE_DEPENDS ../gpu_plans/*.cpp)
add_library(gpu_plans OBJECT ${plan_sources})
target_include_directories(gpu_plans PUBLIC ../gpu_plans)
target_link_libraries(gpu_plans PRIVATE boundpack_settings)
target_compile_options(gpu_plans PRIVATE $<$<CONFIG:Release>:-O2>)

file(GLOB encoder_sources CONFIGURE_DEPENDS ../gpu_encoder/*.cpp)
add_library(gpu_encoder OBJECT ${encoder_sources})
target_include_directories(gpu_encoder PUBLIC ../gpu_encoder ../gpu_plans)
target_link_libraries(gpu_encoder PRIVATE boundpack_settings)
target_compile_options(gpu_encoder PRIVATE $<$<CONFIG:Release>:-O2> -ftree-vectorize)
# CuPy compiles these where they run.
install(DIRECTORY ../gpu_encoder/cuda DESTINATION boundpack/lib)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ../side_kernels/*.cpp)
nanobind_add_module(_native NOMINSIZE ${sources})
target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O1>)  # glue, and many templates
target_include_directories(_native PRIVATE ../side_kernels)
target_link_libraries(_native PRIVATE side_kernels_portable gpu_plans gpu_encoder hdf5_filter)
link_core(_native)
target_link_libraries(_native PRIVATE side_kernels_wider)

install(DIRECTORY ../../js/dist/ DESTINATION boundpack/web)
install(TARGETS _native LIBRARY DESTINATION boundpack)
