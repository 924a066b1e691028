"""What every kind of memory must do."""

import copy
import gc
import pickle
import threading
import warnings

import numpy as np
import pytest
from memories import KINDS, Event, fixture_over, numbered, read
from support import FLOATS, INTEGERS, land, random_key, same_bits, smooth

import boundpack as bp
from boundpack.gpu import catalogue

make = fixture_over(KINDS)
X = numbered((4, 6, 5))
FORMATS = {
    "grey": (51, 102),
    "rgb": (51, 102, 3),
    "rgba": (51, 102, 4),
    "bgra": (51, 102, 4),
    "planar_rgb": (3, 51, 102),
    "yuyv": (51, 102, 2),
    "nv12": (77, 102),
    "nv16": (102, 102),
}


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_every_type_and_shape(make, shape):
    for dtype in [*FLOATS, *INTEGERS, "?"]:
        tensor = make.of(x := numbered(shape, dtype) + np.ones((), dtype) + np.zeros(shape, dtype))
        assert (tensor.shape, tensor.dtype, tensor.nbytes) == (shape, x.dtype, x.nbytes)
        assert tensor.memory == make.memory and make.memory in repr(tensor)
        assert same_bits(read(tensor), np.asarray(x))


def test_views_share_the_real_memory(make):
    tensor, x, rng = make.of(X), X.copy(), np.random.default_rng(0)
    places = np.indices(X.shape)
    for turn in range(25):
        first = (*random_key(X.shape, rng), None)
        second = (*random_key(x[first].shape, rng), ...) if x[first].size else ...
        view, expected = tensor[first][second], x[first][second]
        assert same_bits(read(view), expected)
        assert (view.memory, view.identity) == (tensor.memory, tensor.identity)
        if expected.size:
            assert view.origin.start == tuple(it[first][second].flat[0] for it in places)
            assert view.origin.parent_shape == X.shape
        view[...] = expected[...] = turn
        assert same_bits(read(tensor), x)
    assert view.aliases(tensor) and not make.of(X).aliases(tensor)


def test_mappings_of_neighbouring_cells_do_not_undo_each_other(make):
    tensor = make.of(np.zeros((3, 7), "u1"))
    with tensor[:, :3].map() as left, tensor[:, 3:5].map() as right:
        left[...], right[...] = 1, 2
        tensor[1, 5:6] = 3
    assert read(tensor)[1].tolist() == [1, 1, 1, 2, 2, 3, 0]
    with tensor.map("r") as mapped, pytest.raises(ValueError, match="read-only"):
        mapped[0] = 9
    with pytest.raises(ValueError, match="ended"):
        mapped[0]


def test_an_array_outlives_its_block_and_its_tensor(make):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        with make.of(x := numbered((300, 1000))) as tensor, tensor.map() as mapped:
            row, exported = mapped.array[299], memoryview(mapped.array)
    with pytest.raises(ValueError, match="closed"):
        tensor.map()
    del tensor, mapped
    gc.collect()
    make.of(np.zeros_like(x))
    assert same_bits(row, x[299]) and exported[299, 999] == x[299, 999]
    row[:] = 0


def test_reshape_is_strict_and_resize_is_bound_by_capacity(make):
    tensor = make.empty(X.shape, capacity=4096).copy_from(X)
    assert same_bits(read(tensor.reshape(-1, 10)), X.reshape(-1, 10))
    assert same_bits(read(tensor[::2, 1:5].reshape(2, 2, 10)), X[::2, 1:5].reshape(2, 2, 10))
    with pytest.raises(ValueError, match="120 cells"):
        tensor.reshape(10, 10)
    with pytest.raises(ValueError, match="without a copy"):
        tensor[:, 1:].reshape(-1)
    assert tensor.resize(32, 32).shape == (32, 32) and tensor.resize(2).capacity >= 4096
    assert read(tensor).tolist() == [0, 1]
    with pytest.raises(ValueError, match="needs bytes"):
        tensor.resize(tensor.capacity // 4 + 1)
    with pytest.raises(ValueError, match="this view has"):
        tensor.resize(4, 8)[1].resize(9)
    with pytest.raises(ValueError, match="among this view's"):
        tensor[:, :2].resize(2)


def test_types_are_checked_and_relabelled(make):
    tensor = make.of(np.array([1, 255], "u1"))
    before = tensor.identity, tensor.name
    assert tensor.typed(np.uint8) is tensor
    with pytest.raises(TypeError, match="holds uint8, not int8"):
        tensor.typed(np.int8)
    with pytest.raises(ValueError, match="another width"):
        tensor.relabel("i2")
    tensor.relabel(np.int8)
    assert read(tensor.typed(np.int8)).tolist() == read(tensor[:]).tolist() == [1, -1]
    assert (tensor.identity, tensor.name) == before


def test_a_copy_in_checks_its_source(make):
    tensor, x = make.empty((4, 6)), numbered((6, 8))
    assert same_bits(read(tensor.copy_from(x[::-1, ::2].T)), x[::-1, ::2].T)
    assert same_bits(read(tensor.copy_from(x.ravel()[::2].astype(">f4"))), x[:, ::2].reshape(4, 6))
    for wrong in (x[:, :4], x.ravel()[:23]):
        with pytest.raises(ValueError, match="do not fill"):
            tensor.copy_from(wrong)
    with pytest.raises(TypeError, match="float64"):
        tensor.copy_from(np.zeros((4, 6)))


@pytest.mark.parametrize(("format", "shape"), FORMATS.items())
def test_images_and_their_rectangles(make, format, shape):
    image = make.image(102, 51, format).copy_from(x := numbered(shape, "u1"))
    assert (image.width, image.height, image.format, image.colorimetry) == (102, 51, format, None)
    assert image.pitch % 64 == 0 and not image.contiguous
    with image.map("r") as mapped:
        rows = mapped.bytes.reshape(-1, image.pitch).copy()
    assert same_bits(rows[:, : x.size // len(rows)].ravel(), x.ravel())

    image.colorimetry = bp.Colorimetry(range="limited")
    corner = image.crop(10, 4, 92, 47).crop(20, 6, 72, 41)  # with the last row and column
    assert (corner.format, corner.width, corner.pitch) == (format, 72, image.pitch)
    assert corner.colorimetry == image.colorimetry and corner.colorimetry.space is None
    if format.startswith("nv"):
        pairs = x[51:].reshape(-1, 51, 2)
        expected = [x[10:51, 30:], pairs[5 if format == "nv12" else 10 :, 15:]]
        assert same_bits(read(image.planes[1]), pairs)
    else:
        expected = x[:, 10:, 30:] if format == "planar_rgb" else [x[10:, 30:]]
    assert all(map(same_bits, map(read, corner.planes), expected))
    assert corner.origin.start[format == "planar_rgb" :][:2] == (10, 30)
    for other in (corner.copy("heap"), pickle.loads(pickle.dumps(corner))):
        assert all(map(same_bits, map(read, other.planes), expected))
        assert other.colorimetry == image.colorimetry and not other.aliases(image)


def test_a_pooled_buffer_is_configured_again(make):
    image = make.image(101, 51, "nv12")
    assert (image.pitch, image.planes[0].shape, image.planes[1].shape) == (
        128,
        (51, 101),
        (26, 51, 2),
    )
    image.colorimetry, identity = bp.Colorimetry(encoding="bt709"), image.identity
    assert image.configure_image(30, 20, "rgb").pitch == 128
    assert image.configure_image(50, 20, "rgb").pitch == 192
    assert (image.identity, image.colorimetry) == (identity, None)
    with pytest.raises(ValueError, match="needs bytes"):
        image.configure_image(640, 480, "rgb")
    assert image.shape == (20, 50, 3)
    image.configure_image(8, 4, "nv16", pitch=16, offset=100)
    assert (image.offset, [it.offset for it in image.planes]) == (100, [100, 164])
    image.offset = 7
    assert (image.offset, image.planes[1].offset) == (7, 71)


def test_planes_in_separate_allocations(make):
    luma, chroma = make.of(numbered((5, 7), "u1")), make.empty((3, 8), "u1", capacity=100)
    chroma.pitch = 32
    chroma.copy_from(pairs := numbered((3, 8), "u1"))
    with luma.map():
        image = bp.Tensor.from_planes(luma, chroma, "nv12")
        for other, format in (
            (chroma, "nv16"),
            (chroma, "rgb"),
            (chroma[...].relabel("i1"), "nv12"),
        ):
            with pytest.raises(ValueError, match="chroma"):
                bp.Tensor.from_planes(luma, other, format)
    assert image.multiplane and image.aliases(chroma) and chroma.format is None
    with pytest.raises(BufferError, match="planes"):
        np.asarray(image)
    borrowed = image.planes[1]
    for tensor in (image, luma, chroma):
        tensor.close()
    assert same_bits(read(borrowed), pairs.reshape(3, 4, 2)) and borrowed.pitch == 32


def test_quantization(make):
    tensor = make.empty((2, 3), "i1")
    tensor.quantization = bp.Quantization([0.5, 1, 2], [0, 10, -100], axis=1)
    assert not tensor.quantization.symmetric and bp.Quantization([1, 2], axis=0).symmetric
    tensor.quantize([[0.25, 2.5, 1000], [0.75, -np.inf, -4]])
    assert read(tensor).tolist() == [[0, 12, 127], [2, -128, -102]]
    assert (real := tensor.dequantize()).tolist() == [[0, 2, 454], [1, -138, -4]]
    for key in (1, np.s_[:, 2], np.s_[None, :, ::-2]):
        assert same_bits(tensor[key].dequantize(), real[key])
    assert same_bits(tensor.reshape(1, 2, 3).dequantize(), real[None])
    for change in (tensor.reshape, tensor.resize):
        with pytest.raises(ValueError, match="channels"):
            change(3, 2)


def test_copies(make):
    tensor = make.of(X)
    assert copy.copy(tensor).aliases(tensor)
    other = copy.deepcopy(tensor[:, ::-2])
    assert same_bits(read(other), X[:, ::-2]) and other.contiguous and not other.aliases(tensor)
    assert other.memory == ("heap" if make.memory == "foreign" else make.memory)


def test_access_waits_for_the_fence_which_never_falls(make):
    tensor, blob = make.of(X), bp.compress(X)
    view, first, second = tensor[1:], Event(), Event()
    assert (tensor.record_gpu_write(first, 10), tensor.record_gpu_write(second, 3)) == (10, 10)
    second.finished = True
    assert view.fence == 10 and view.try_map("r") is None and not first.finished
    for use in (view.map, view.numpy, view.copy, lambda: bp.decompress(blob, tensor)):
        tensor.record_gpu_write(event := Event())
        use()
        assert event.finished and first.finished
    assert view.fence >= 14 and view.try_map("r")[0, 0, 0] == 30


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4"])
def test_decoding_into_padded_rows_and_views(make, dtype):
    x = (smooth((40, 50, 3), noise=0.02) * 50 + 120).astype(dtype)
    blob, native = bp.compress(x, abs_error=1), x.dtype.newbyteorder("=")
    y, expected = bp.decompress(blob), np.full((60, 75, 3), 9, native)
    image = make.image(75, 60, "rgb", native)
    with image.map() as mapped:
        mapped.bytes[:] = 77
        mapped[...] = 9
    assert bp.decompress(blob, out := image.crop(25, 20, 50, 40)) is out
    with bp.open(blob, device=image.device) as array:
        array.read(np.s_[5:15, ::2], image[9::-1, 1:26])
    expected[20:, 25:], expected[9::-1, 1:26] = y, y[5:15, ::2]
    assert same_bits(read(image), expected)
    with image.map("r") as mapped:
        assert (mapped.bytes.reshape(60, -1)[:, expected[0].nbytes :] == 77).all()


def test_decoding_a_batch_and_a_mask(make):
    x = np.ma.MaskedArray(X, land(X.shape), fill_value=-1)
    values, mask = make.empty(X.shape), make.empty(X.shape, bool)
    bp.decompress_many([bp.compress(row) for row in x], (values, mask))
    assert same_bits(read(values), x.filled()) and same_bits(read(mask), x.mask.copy())
    bp.decompress_many([bp.compress(row) for row in X], list(values))
    assert same_bits(read(values), X)
    with pytest.raises(TypeError, match=r"\(values, mask\)"):
        bp.decompress(bp.compress(x), values)
    with pytest.raises(ValueError, match="must have shape"):
        bp.decompress(bp.compress(X[0]), values)


def test_what_a_kind_cannot_do_raises(make):
    tensor = make.of(X)
    able = {
        tensor.fileno: ("shared", "file", "dmabuf"),
        tensor.pin: ("heap", "shared", "file", "dmabuf"),
        tensor.wgpu_buffer: ("wgpu",),
        lambda: tensor.cuda_map().__enter__(): ("cuda",),
    }
    for call, kinds in able.items():
        if make.memory in kinds:
            assert call() is not None
        else:
            with pytest.raises(BufferError, match=make.memory):
                call()
    assert hasattr(tensor, "__cuda_array_interface__") == (make.memory == "cuda")


def test_a_mask_follows_the_values(real_gpu):
    x = np.ma.MaskedArray(X, land(X.shape), fill_value=-1)
    tensor = bp.decompress(bp.compress(x), device=real_gpu)
    assert same_bits(bp.decompress(bp.compress(tensor)), bp.decompress(bp.compress(x)))
    x.fill_value, on_host = -7, tensor.copy("heap")
    assert bp.decompress(bp.compress(x), on_host).fill_value == -7
    assert not tensor.copy_from(X).numpy().mask.any()


def test_a_strided_write_spares_a_decode_next_to_it(real_gpu):
    tensor, stop = bp.Tensor.empty((256, 256), "u1", real_gpu), threading.Event()

    def scribble():
        while not stop.is_set():
            tensor[:, :127] = 9

    (thread := threading.Thread(target=scribble)).start()
    try:
        for turn in range(20):
            bp.decompress(bp.compress(np.full((256, 129), turn, "u1")), tensor[:, 127:])
            assert (read(tensor[:, 127:]) == turn).all()
    finally:
        stop.set()
        thread.join()


def test_try_map_does_not_wait_for_wgpu_s_queue(wgpu):
    tensor, found = bp.Tensor.empty(4, memory=wgpu), []

    def look():
        (thread := threading.Thread(target=lambda: found.append(tensor.try_map("r")))).start()
        thread.join()

    with catalogue.open_device(wgpu).queue():
        look()
    look()
    assert found[0] is None and found[1] is not None
