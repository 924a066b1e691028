# The decoder for js/, which loads it without Emscripten's own JavaScript.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(boundpack ${sources})
set_target_properties(boundpack PROPERTIES SUFFIX .wasm)
target_link_libraries(boundpack PRIVATE boundpack_settings core kernels_portable image_kernels_portable)
target_link_options(boundpack PRIVATE --no-entry -msimd128 -fwasm-exceptions -sSTANDALONE_WASM
  -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB -sFILESYSTEM=0
  -sEXPORTED_FUNCTIONS=_malloc,_free)
# Only the kernels need speed more than they need to be small.
target_compile_options(core PRIVATE -Os)
# From -O2 on, the link runs Binaryen, which conda-forge has only in a version that does not fit.
target_link_options(boundpack PRIVATE -O1 LINKER:--strip-all)
