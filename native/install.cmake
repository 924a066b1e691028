# What a wheel holds beside the Python module, or else what `cmake --install` puts in a prefix.
if(BOUNDPACK_PYTHON)
  set(lib_dir boundpack/lib)
  set(bin_dir boundpack/lib)
  set(include_dir boundpack/include)
else()
  include(GNUInstallDirs)
  set(lib_dir ${CMAKE_INSTALL_LIBDIR})
  set(bin_dir ${CMAKE_INSTALL_BINDIR})
  set(include_dir ${CMAKE_INSTALL_INCLUDEDIR})
  # Until version 1, a minor release may change the ABI. Wheels hold no links, so theirs has no number.
  set_target_properties(boundpack PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

  file(RELATIVE_PATH include_from_pkgconfig
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(boundpack.pc.in boundpack.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/boundpack.pc DESTINATION ${lib_dir}/pkgconfig)

  # A compiled module suits only the compiler that made it, so its source is installed too.
  include(CheckLanguage)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER AND NOT CMAKE_CROSSCOMPILING)
    enable_language(Fortran)
    add_library(boundpack_fortran STATIC fortran/boundpack.f90)
    install(TARGETS boundpack_fortran ARCHIVE DESTINATION ${lib_dir})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/boundpack.mod DESTINATION ${include_dir})
  endif()
endif()

install(TARGETS boundpack
  LIBRARY DESTINATION ${lib_dir} ARCHIVE DESTINATION ${lib_dir} RUNTIME DESTINATION ${bin_dir})
install(TARGETS h5boundpack LIBRARY DESTINATION ${lib_dir}/hdf5/plugin)
install(DIRECTORY include/ DESTINATION ${include_dir})
install(FILES fortran/boundpack.f90 DESTINATION ${include_dir})
