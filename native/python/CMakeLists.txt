find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_kernels(side_kernels ../side_kernels/simd)
file(GLOB sources CONFIGURE_DEPENDS *.cpp ../side_kernels/*.cpp)
nanobind_add_module(_native ${sources})
target_include_directories(_native PRIVATE ../side_kernels)
target_link_libraries(_native PRIVATE side_kernels_portable)
link_core(_native)
target_link_libraries(_native PRIVATE side_kernels_avx2)

nanobind_add_module(_hdf5 ../hdf5/hdf5_filter.cpp)
install(TARGETS _native _hdf5 LIBRARY DESTINATION boundpack)
