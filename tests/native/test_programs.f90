! Compresses and decompresses an array, saves the stream, and prints the message of a mistake.
program arrays
  use, intrinsic :: iso_fortran_env, only: int8, real64
  use boundpack
  implicit none
  real(real64) :: x(30, 40), y(30, 40), small(15, 40), rough(200, 200)
  integer(int8), allocatable :: stream(:), larger(:)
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
  call bpk_overview(stream, 1, small, axes=[1])
  if (maxval(abs(small(2:, :) - (x(3::2, :) + 0.5d0))) > 2) error stop "the overview is wrong"
  call bpk_compress(merge(-5d0, 7d0, x > x(1, 1)), larger)
  call bpk_overview(larger, 1, small, axes=[1], missing=[-5d0])
  if (any(small < 7)) error stop "a missing value was averaged"
  call bpk_overview(stream, 1, small, axes=[3], status=status)
  if (status == 0) error stop "a wrong axis was taken"
  call random_number(rough)
  call bpk_compress(rough, stream, bpk_abs_error, 1d-3)
  call bpk_compress(rough, larger, bpk_abs_error, 1d-3, overviews=.true.)
  if (size(larger) <= size(stream)) error stop "no overview was stored"
  call bpk_compress(x, stream, bpk_abs_error, -1d0, status=status, message=message)
  if (status == 0 .or. size(stream) > 0) error stop "a negative bound was taken"
  print *, trim(message)
end program
