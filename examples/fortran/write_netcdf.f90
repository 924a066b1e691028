! Writes a temperature to netCDF through the filter, a time step at a time, within 0.01 K.
!
!     gfortran $(boundpack config --fortran) write_netcdf.f90 $(nf-config --fflags --flibs) \
!       $(boundpack config --libs) -o write_netcdf
!     HDF5_PLUGIN_PATH=$(boundpack config --plugin-dir) ./write_netcdf out.nc
program write_netcdf
  use boundpack, only: bpk_filter_parameters, bpk_hdf5_filter
  use netcdf
  implicit none
  integer, parameter :: columns = 144, rows = 96, steps = 12
  real :: temperature(columns, rows)
  integer, allocatable :: parameters(:)
  integer :: file, dimensions(3), variable, i, j, step
  character(4096) :: path

  call get_command_argument(1, path)
  call check(nf90_create(trim(path), ior(nf90_netcdf4, nf90_noclobber), file))
  call check(nf90_def_dim(file, "lon", columns, dimensions(1)))
  call check(nf90_def_dim(file, "lat", rows, dimensions(2)))
  call check(nf90_def_dim(file, "time", nf90_unlimited, dimensions(3)))
  call check(nf90_def_var(file, "temperature", nf90_float, dimensions, variable, &
                          chunksizes=[columns, rows, 4]))
  call check(nf90_put_att(file, variable, "units", "K"))
  parameters = bpk_filter_parameters(abs_error=0.01d0)
  call check(nf90_def_var_filter(file, variable, bpk_hdf5_filter, size(parameters), parameters))
  call check(nf90_enddef(file))

  do step = 1, steps
    do concurrent (i=1:columns, j=1:rows)
      temperature(i, j) = 280 + 20*sin(i/15.0 + step/4.0)*cos(j/11.0)
    end do
    call check(nf90_put_var(file, variable, temperature, start=[1, 1, step]))
  end do
  call check(nf90_close(file))

contains

  subroutine check(status)
    integer, intent(in) :: status

    if (status /= nf90_noerr) error stop trim(nf90_strerror(status))
  end subroutine
end program
