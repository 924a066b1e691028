! Compresses and decompresses an array, saves the stream, and prints the message of a mistake.
program arrays
  use, intrinsic :: iso_fortran_env, only: int8, real64
  use boundpack
  implicit none
  real(real64) :: x(30, 40), y(30, 40)
  integer(int8), allocatable :: stream(:)
  character(200) :: path, message
  integer :: i, status, unit

  x = reshape([(i - 0.5d0, i=1, size(x))], shape(x))
  call bpk_compress(x, stream, bpk_abs_error, 2d0, keep=[0.5d0])
  call bpk_decompress(stream, y, threads=1)
  if (maxval(abs(y - x)) > 2) error stop "the bound did not hold"
  call get_command_argument(1, path)
  open (newunit=unit, file=path, access="stream")
  write (unit) stream
  close (unit)
  call bpk_compress(x, stream, bpk_abs_error, -1d0, status=status, message=message)
  if (status == 0 .or. size(stream) > 0) error stop "a negative bound was taken"
  print *, trim(message)
end program
