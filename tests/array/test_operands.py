"""What an argument says of itself is honoured, or refused by name."""

import io

import numpy as np
import pytest
from memories import numbered

import boundpack as bp
from boundpack import Quantization, Tensor, ir

X = np.ma.masked_less(numbered((4, 6), "i4"), 5)
X.fill_value = -1
READERS = {
    "compress": bp.compress,
    "in a list": lambda x: bp.compress([[x], [x]]),
    "train": lambda x: bp.train([x]),
    "npz": lambda x: bp.wire.npz({"x": x}),
    "save_npz": lambda x: bp.wire.save_npz(io.BytesIO(), {"x": [x]}),
    "program": lambda x: bp.gpu.run_program(ir.trace(lambda _, a: a, ir.Input()), x, device="cpu"),
    "copy_from": lambda x: Tensor.empty(x.shape, x.dtype).copy_from(x),
    "setitem": lambda x: Tensor.empty(x.shape, x.dtype).__setitem__(..., x),
}


def quantized(values, scale=0.5, dtype="i2"):
    tensor = Tensor.empty(np.shape(values), dtype)
    tensor.quantization = Quantization(scale, 3)
    return tensor.quantize(values)


@pytest.fixture
def masked(wgpu):
    return bp.decompress(bp.compress(X), device=wgpu)


@pytest.mark.parametrize("reader", READERS)
def test_what_would_be_lost_is_named(reader):
    wide = Tensor.image(4, 4, "rgb", colorimetry=bp.Colorimetry(transfer="pq"))
    images = {it: Tensor.image(4, 4, it) for it in ("bgra", "nv12", "nv16", "yuyv")}
    for cause, x in {"quantization": quantized([1, 2]), "colorimetry": wide, **images}.items():
        with pytest.raises(TypeError, match=cause):
            READERS[reader](x)


@pytest.mark.parametrize("reader", ["npz", "save_npz", "program", "copy_from", "setitem"])
def test_a_mask_is_never_dropped(reader, masked):
    for x in (X, masked, masked.copy("heap"), bp.open(bp.compress(X))):
        with pytest.raises(TypeError, match="masked"):
            READERS[reader](x)


def test_a_stream_keeps_a_mask_however_it_comes(masked):
    on_device = bp.open(bp.compress(X), device=masked.device)
    for x in (masked, list(masked), on_device, [list(X[:2]), list(X[2:])]):
        back = bp.decompress(bp.compress(x)).reshape(X.shape)
        assert back.tolist() == X.tolist() and back.fill_value == -1
    assert np.ma.asarray(on_device).tolist() == X.tolist()
    small = np.ma.masked_less(np.arange(3, dtype="i1"), 1)
    assert bp.decompress(bp.compress([small, small])).tolist() == [[None, 1, 2]] * 2


def test_a_plain_image_is_an_array():
    image = Tensor.image(6, 4, "rgb", colorimetry=bp.Colorimetry(space="srgb"))
    image.copy_from(x := numbered((4, 6, 3), "u1"))
    assert np.array_equal(bp.decompress(bp.compress(image)), x)


def test_a_copy_goes_between_tensors_that_are_alike():
    assert quantized([0, 0]).copy_from(quantized([1, 2])).dequantize().tolist() == [1, 2]
    assert quantized([0, 0], 0.25).quantize(quantized([1, 2])).dequantize().tolist() == [1, 2]
    with pytest.raises(TypeError, match="quantization"):
        quantized([0, 0], 0.25).copy_from(quantized([1, 2]))
    bgra, other = Tensor.image(4, 4, "bgra"), Tensor.image(4, 2, "bgra")
    bgra[2:] = other.copy_from(x := numbered(other.shape, "u1"))
    assert np.array_equal(bgra.numpy()[2:], x)
    with pytest.raises(TypeError, match="taken for bgra"):
        bgra.copy_from(Tensor.image(4, 4, "rgba"))
    with pytest.raises(ValueError, match="same quantization"):
        Tensor.from_planes(quantized(np.ones((2, 2))), Tensor.empty((1, 2), "i2"), "nv12")


def test_a_mask_follows_copies_and_conversions(masked):
    target, expected = masked.copy("heap").copy_from(X[::-1]), X[::-1].copy()
    target[0] = expected[0] = np.ma.masked
    target[1], expected[1] = masked[0], X[0]
    assert target.numpy().tolist() == expected.tolist()
    assert np.array_equal(np.asarray(target), expected.filled(-1))
    masked.quantization = Quantization(2)
    assert masked.dequantize().tolist() == (2 * X).tolist()
    assert masked.quantize(4.0 * X[::-1]).numpy().tolist() == (2 * X[::-1]).tolist()
    assert target.relabel("u4").fill_value == 2**32 - 1 and target.numpy().mask[0].all()


def test_a_prediction_takes_real_numbers_and_valid_pixels():
    points, hidden = numbered((4, 6, 3)) + 1, np.zeros((4, 6, 3), bool)
    chances = quantized(np.eye(4, 6), 1 / 64, "u1")
    prediction = bp.depth.Prediction(quantized(points), mask=chances)
    assert np.array_equal(prediction.points, points) and (prediction.mask == np.eye(4, 6)).all()
    hidden[1, 2] = True
    prediction = bp.depth.Prediction(
        np.ma.array(points, mask=hidden), mask=np.ma.masked_equal(X, 23)
    )
    result = bp.depth.finish(prediction, camera=bp.depth.Camera(0, 1, 1))
    assert np.flatnonzero(~result.mask).tolist() == [0, 1, 2, 3, 4, 8, 23]
    edited = bp.depth.DepthMap(**vars(result) | {"depth": np.ma.masked_less(result.depth, 30)})
    with pytest.raises(TypeError, match="depth is masked"):
        bp.depth.encode(edited, "png")


def test_pytorch_s_lazy_views_are_resolved_or_refused():
    torch = pytest.importorskip("torch")
    conjugated = torch.tensor([1 + 2j, 3 + 4j]).conj()
    negated = conjugated.imag
    for view in (negated, conjugated):
        with pytest.raises(BufferError, match="negated or conjugated"):
            Tensor.from_array(view)
        assert bp.wire.read_npz(bp.wire.npz({"x": view}))["x"].tolist() == view.tolist()
    with pytest.raises(BufferError, match="negated"):
        bp.decompress(bp.compress(np.ones(2, "f4")), negated)
    assert bp.decompress(bp.compress(negated)).tolist() == [-2, -4]
    assert Tensor.empty(2).copy_from(negated).numpy().tolist() == [-2, -4]
    assert (bp.depth.Prediction(negated[0].expand(2, 2, 3)).points == -2).all()
    with pytest.raises(TypeError, match="real numbers"):
        bp.depth.Prediction(conjugated[0].expand(2, 2, 3))


@pytest.mark.parametrize("wrong", ["false", 1.5])
def test_a_flag_must_be_a_bool(wrong):
    prediction = bp.depth.Prediction(np.ones((4, 6, 3)))
    for name, call in [
        ("writable", lambda **it: Tensor.from_file(__file__, **it)),
        ("copy", Tensor.empty(1).numpy),
        ("compress", lambda **it: bp.wire.npz({}, **it)),
        ("compress", lambda **it: bp.wire.save_npz(io.BytesIO(), {}, **it)),
        ("statistics", lambda **it: bp.depth.finish(prediction, **it)),
        ("apply_mask", lambda **it: bp.depth.finish(prediction, **it)),
        ("force_projection", lambda **it: bp.depth.respond(prediction, "png", **it)),
    ]:
        with pytest.raises(TypeError, match=name):
            call(**{name: wrong})
