! libboundpack for Fortran 2018. docs/c.md has examples.
!
! An array's axes are stored in reverse, as netCDF's Fortran library does, so Python and C see
! x(lon, lat, time) with the shape (time, lat, lon).
module boundpack
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  public :: bpk_compress, bpk_decompress, bpk_overview, bpk_filter_parameters

  integer(c_int), parameter, public :: bpk_lossless = 0, bpk_abs_error = 1, bpk_range_error = 2, &
    bpk_pointwise_error = 3, bpk_rmse = 4, bpk_psnr = 5, bpk_max_bytes = 6
  integer(c_int), parameter, public :: bpk_hdf5_filter = 45136
  integer(c_int), parameter :: float32 = 1, float64 = 2, int32 = 5
  integer, parameter :: most_filter_words = 172

  ! These three follow boundpack.h.
  type, bind(c) :: array_type
    integer(c_size_t) :: size = 0
    integer(c_int) :: dtype = 0, rank = 0
    type(c_ptr) :: shape = c_null_ptr, data = c_null_ptr, strides = c_null_ptr
    type(c_ptr) :: mask = c_null_ptr, mask_strides = c_null_ptr
  end type

  type, bind(c) :: options_type
    integer(c_size_t) :: size = 0
    integer(c_int) :: mode = 0
    real(c_double) :: bound = 0
    integer(c_int) :: effort = 0, rewritable = 0
    type(c_ptr) :: keep = c_null_ptr
    integer(c_size_t) :: keep_count = 0
    type(c_ptr) :: keep_cells = c_null_ptr
    integer(c_size_t) :: keep_cell_count = 0
    type(c_ptr) :: fill = c_null_ptr, block_shape = c_null_ptr
    integer(c_int64_t) :: part_size = 0
    type(c_ptr) :: note = c_null_ptr
    integer(c_size_t) :: note_size = 0
    integer(c_int) :: big_endian = 0
    type(c_ptr) :: chunk = c_null_ptr, learned_coder = c_null_ptr, bound_map = c_null_ptr
    integer(c_int64_t) :: per_axes = 0
    real(c_double) :: floor = 0
    type(c_ptr) :: thresholds = c_null_ptr
    integer(c_size_t) :: threshold_count = 0
    type(c_ptr) :: threshold_cells = c_null_ptr
    integer(c_size_t) :: threshold_cell_count = 0
    integer(c_int) :: time_unit(2) = 0
    type(c_ptr) :: read_shape = c_null_ptr
    integer(c_int) :: overviews = 0
  end type

  type, bind(c) :: call_type
    integer(c_size_t) :: size = 0
    integer(c_int) :: threads = 0
    integer(c_int64_t) :: max_work_bytes = 0
    type(c_funptr) :: progress = c_null_funptr
    type(c_ptr) :: user = c_null_ptr
    character(kind=c_char) :: message(512) = c_null_char
  end type

  interface
    integer(c_size_t) function c_compress_bound(array, options) bind(c, name="bpk_compress_bound")
      import
      type(array_type), intent(in) :: array
      type(options_type), intent(in) :: options
    end function

    integer(c_int) function c_compress(array, options, to, size, how) bind(c, name="bpk_compress")
      import
      type(array_type), intent(in) :: array
      type(options_type), intent(in) :: options
      integer(c_int8_t), intent(out) :: to(*)
      integer(c_size_t), intent(inout) :: size
      type(call_type), intent(inout) :: how
    end function

    integer(c_int) function c_decompress(from, size, out, how) bind(c, name="bpk_decompress")
      import
      integer(c_int8_t), intent(in) :: from(*)
      integer(c_size_t), value :: size
      type(array_type), intent(in) :: out
      type(call_type), intent(inout) :: how
    end function

    integer(c_int) function c_open(bytes, size, total, stream, head_needed, how) bind(c, name="bpk_open")
      import
      type(c_ptr), value :: bytes, head_needed
      integer(c_size_t), value :: size
      integer(c_int64_t), value :: total
      type(c_ptr), intent(out) :: stream
      type(call_type), intent(inout) :: how
    end function

    subroutine c_close(stream) bind(c, name="bpk_close")
      import
      type(c_ptr), value :: stream
    end subroutine

    integer(c_int) function c_overview_begin(stream, level, axes, missing, missing_count, slices, out, reading, how) &
        bind(c, name="bpk_overview_begin")
      import
      type(c_ptr), value :: stream, missing, slices
      integer(c_size_t), value :: missing_count
      integer(c_int), value :: level
      integer(c_int64_t), value :: axes
      type(array_type), intent(in) :: out
      type(c_ptr), intent(out) :: reading
      type(call_type), intent(inout) :: how
    end function

    integer(c_int) function c_read_step(reading, fetched, size, wanted, count, how) &
        bind(c, name="bpk_read_step")
      import
      type(c_ptr), value :: reading, fetched
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: wanted
      integer(c_size_t), intent(out) :: count
      type(call_type), intent(inout) :: how
    end function

    subroutine c_read_end(reading) bind(c, name="bpk_read_end")
      import
      type(c_ptr), value :: reading
    end subroutine

    integer(c_int) function c_parameters(options, written_once, words, count, how) &
        bind(c, name="bpk_hdf5_parameters")
      import
      type(options_type), intent(in) :: options
      integer(c_int), value :: written_once
      integer(c_int), intent(out) :: words(*)
      integer(c_size_t), intent(out) :: count
      type(call_type), intent(inout) :: how
    end function
  end interface

  ! call bpk_compress(x, stream [, mode, bound, keep, threads, status, message, overviews])
  interface bpk_compress
    module procedure compress_float32, compress_float64, compress_int32
  end interface

  ! call bpk_decompress(stream, x [, threads, status, message]), into an x of the stream's shape
  interface bpk_decompress
    module procedure decompress_float32, decompress_float64, decompress_int32
  end interface

  ! call bpk_overview(stream, level, x [, axes, threads, status, message, missing]), into an x whose
  ! `axes`, by default all, have the stream's lengths over 2**level, rounded up
  interface bpk_overview
    module procedure overview_float32, overview_float64
  end interface

contains

  subroutine compress_float32(x, stream, mode, bound, keep, threads, status, message, overviews)
    real(c_float), intent(in), contiguous :: x(..)
    integer(c_int8_t), allocatable, intent(out) :: stream(:)
    integer, intent(in), optional :: mode, threads
    real(c_double), intent(in), optional, target, contiguous :: keep(:)
    real(c_double), intent(in), optional :: bound
    logical, intent(in), optional :: overviews
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call compress(float32, x, stream, options_of(mode, bound, keep, overviews), call_of(threads), &
      status, message)
  end subroutine

  subroutine decompress_float32(stream, x, threads, status, message)
    integer(c_int8_t), intent(in), contiguous :: stream(:)
    real(c_float), intent(inout), contiguous :: x(..)
    integer, intent(in), optional :: threads
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call decompress(float32, stream, x, threads, status, message)
  end subroutine

  subroutine compress_float64(x, stream, mode, bound, keep, threads, status, message, overviews)
    real(c_double), intent(in), contiguous :: x(..)
    integer(c_int8_t), allocatable, intent(out) :: stream(:)
    integer, intent(in), optional :: mode, threads
    real(c_double), intent(in), optional, target, contiguous :: keep(:)
    real(c_double), intent(in), optional :: bound
    logical, intent(in), optional :: overviews
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call compress(float64, x, stream, options_of(mode, bound, keep, overviews), call_of(threads), &
      status, message)
  end subroutine

  subroutine decompress_float64(stream, x, threads, status, message)
    integer(c_int8_t), intent(in), contiguous :: stream(:)
    real(c_double), intent(inout), contiguous :: x(..)
    integer, intent(in), optional :: threads
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call decompress(float64, stream, x, threads, status, message)
  end subroutine

  subroutine compress_int32(x, stream, mode, bound, keep, threads, status, message, overviews)
    integer(c_int32_t), intent(in), contiguous :: x(..)
    integer(c_int8_t), allocatable, intent(out) :: stream(:)
    integer, intent(in), optional :: mode, threads
    real(c_double), intent(in), optional, target, contiguous :: keep(:)
    real(c_double), intent(in), optional :: bound
    logical, intent(in), optional :: overviews
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call compress(int32, x, stream, options_of(mode, bound, keep, overviews), call_of(threads), &
      status, message)
  end subroutine

  subroutine decompress_int32(stream, x, threads, status, message)
    integer(c_int8_t), intent(in), contiguous :: stream(:)
    integer(c_int32_t), intent(inout), contiguous :: x(..)
    integer, intent(in), optional :: threads
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call decompress(int32, stream, x, threads, status, message)
  end subroutine

  subroutine overview_float32(stream, level, x, axes, threads, status, message, missing)
    integer(c_int8_t), intent(in), contiguous :: stream(:)
    integer, intent(in) :: level
    real(c_float), intent(inout), contiguous :: x(..)
    integer, intent(in), optional :: axes(:), threads
    real(c_double), intent(in), optional, target, contiguous :: missing(:)
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call overview(float32, stream, level, x, axes, threads, status, message, missing)
  end subroutine

  subroutine overview_float64(stream, level, x, axes, threads, status, message, missing)
    integer(c_int8_t), intent(in), contiguous :: stream(:)
    integer, intent(in) :: level
    real(c_double), intent(inout), contiguous :: x(..)
    integer, intent(in), optional :: axes(:), threads
    real(c_double), intent(in), optional, target, contiguous :: missing(:)
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message

    call overview(float64, stream, level, x, axes, threads, status, message, missing)
  end subroutine

  ! For nf90_def_var_filter and h5pset_filter_f. The bound holds however often a chunk is written.
  function bpk_filter_parameters(abs_error, keep) result(words)
    real(c_double), intent(in) :: abs_error
    real(c_double), intent(in), optional, target, contiguous :: keep(:)
    integer(c_int), allocatable :: words(:)
    integer(c_int) :: room(most_filter_words)
    integer(c_size_t) :: count
    type(options_type) :: options
    type(call_type) :: how

    options = options_of(bpk_abs_error, abs_error, keep)
    how = call_of()
    call report(c_parameters(options, 0, room, count, how), how)
    words = room(:count)
  end function

  subroutine compress(dtype, x, stream, options, how, status, message)
    integer(c_int), intent(in) :: dtype
    type(*), intent(in), target, contiguous :: x(..)
    integer(c_int8_t), allocatable, intent(out) :: stream(:)
    type(options_type), intent(in) :: options
    type(call_type), intent(in) :: how
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message
    integer(c_int64_t), target :: lengths(16)
    integer(c_size_t) :: used
    integer(c_int) :: outcome
    type(array_type) :: array
    type(call_type) :: own

    own = how
    array = array_of(dtype, x, lengths)
    used = c_compress_bound(array, options)
    allocate (stream(used))
    outcome = c_compress(array, options, stream, used, own)
    stream = stream(:merge(used, 0_c_size_t, outcome == 0))
    call report(outcome, own, status, message)
  end subroutine

  subroutine decompress(dtype, stream, x, threads, status, message)
    integer(c_int), intent(in) :: dtype
    integer(c_int8_t), intent(in), contiguous :: stream(:)
    type(*), intent(inout), target, contiguous :: x(..)
    integer, intent(in), optional :: threads
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message
    integer(c_int64_t), target :: lengths(16)
    integer(c_int) :: outcome
    type(call_type) :: how

    how = call_of(threads)
    outcome = c_decompress(stream, size(stream, kind=c_size_t), array_of(dtype, x, lengths), how)
    call report(outcome, how, status, message)
  end subroutine

  subroutine overview(dtype, stream, level, x, axes, threads, status, message, missing)
    integer(c_int), intent(in) :: dtype
    integer(c_int8_t), intent(in), target, contiguous :: stream(:)
    integer, intent(in) :: level
    type(*), intent(inout), target, contiguous :: x(..)
    integer, intent(in), optional :: axes(:), threads
    real(c_double), intent(in), optional, target, contiguous :: missing(:)
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message
    integer(c_int64_t), target :: lengths(16)
    integer(c_int64_t) :: bits
    integer(c_size_t) :: count
    integer(c_int) :: outcome
    integer :: n
    type(c_ptr) :: bytes, opened, reading, wanted, fills
    type(call_type) :: how

    count = 0
    fills = c_null_ptr
    if (present(missing)) count = size(missing)
    if (count > 0) fills = c_loc(missing)
    bits = maskr(rank(x), c_int64_t)
    if (present(axes)) then
      bits = 0
      do n = 1, size(axes)  ! the library refuses the bit that stands for a wrong axis
        bits = ibset(bits, merge(rank(x) - axes(n), rank(x), axes(n) >= 1 .and. axes(n) <= rank(x)))
      end do
    end if
    how = call_of(threads)
    bytes = c_null_ptr
    reading = c_null_ptr
    if (size(stream) > 0) bytes = c_loc(stream)
    outcome = c_open(bytes, size(stream, kind=c_size_t), size(stream, kind=c_int64_t), opened, c_null_ptr, how)
    if (outcome == 0) outcome = c_overview_begin(opened, level, bits, fills, count, c_null_ptr, &
      array_of(dtype, x, lengths), reading, how)
    if (outcome == 0) outcome = c_read_step(reading, c_null_ptr, 0_c_size_t, wanted, count, how)
    call c_read_end(reading)
    call c_close(opened)
    call report(outcome, how, status, message)
  end subroutine

  type(array_type) function array_of(dtype, x, lengths) result(array)
    integer(c_int), intent(in) :: dtype
    type(*), intent(in), target, contiguous :: x(..)
    integer(c_int64_t), intent(out), target :: lengths(16)

    lengths(rank(x):1:-1) = shape(x, c_int64_t)
    array = array_type(c_sizeof(array), dtype, rank(x), c_loc(lengths))
    if (all(lengths(:rank(x)) > 0)) array%data = c_loc(x)
  end function

  type(options_type) function options_of(mode, bound, keep, overviews) result(options)
    logical, intent(in), optional :: overviews
    integer(c_int), intent(in), optional :: mode
    real(c_double), intent(in), optional :: bound
    real(c_double), intent(in), optional, target, contiguous :: keep(:)

    if (present(mode) .neqv. present(bound)) error stop "boundpack: name both a mode and a bound"
    options = options_type(c_sizeof(options))
    if (present(mode)) options = options_type(c_sizeof(options), mode, bound)
    if (present(keep)) options%keep_count = size(keep)
    if (present(overviews)) options%overviews = merge(1, 0, overviews)
    if (options%keep_count > 0) options%keep = c_loc(keep)
  end function

  type(call_type) function call_of(threads) result(how)
    integer, intent(in), optional :: threads

    how = call_type(c_sizeof(how))
    if (present(threads)) how%threads = threads
  end function

  ! Without `status`, a failure stops the program.
  subroutine report(outcome, how, status, message)
    integer(c_int), intent(in) :: outcome
    type(call_type), intent(in) :: how
    integer, intent(out), optional :: status
    character(*), intent(out), optional :: message
    character(size(how%message)) :: text

    text = transfer(how%message, text)
    text = text(:index(text, c_null_char) - 1)
    if (present(message)) message = text
    if (present(status)) then
      status = outcome
    else if (outcome /= 0) then
      write (error_unit, "(2a)") "boundpack: ", trim(text)
      error stop 1
    end if
  end subroutine
end module
