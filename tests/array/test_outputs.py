"""`out=` changes nothing but `out`, and those who watch `out` see it."""

import gc

import numpy as np
import pytest
from support import GOLDEN, same_bits, smooth

import boundpack as bp
from boundpack import Tensor
from boundpack.outputs import masks

X = smooth((12, 20), noise=0.1)
MASKED = np.ma.MaskedArray(X, np.median(X) < X, fill_value=-9)
LAND = np.indices(X.shape).sum(axis=0) % 3 == 0
sources = pytest.mark.parametrize("x", [X, MASKED], ids=["plain", "masked"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def holds(out, x):
    return np.array_equal(np.ma.getmaskarray(out), np.ma.getmaskarray(x)) and same_bits(
        np.asarray(out), np.ma.filled(x)
    )


def with_land(*rows):
    shape = (*rows, *X.shape)
    return np.ma.array(np.ones(shape, X.dtype), mask=np.broadcast_to(LAND, shape).copy())


@sources
@pytest.mark.parametrize(
    "derived",
    [np.negative, np.sin, lambda a: np.ma.array(X.copy(), mask=a.mask), lambda a: (-a.T).T],
)
def test_an_array_that_shares_only_the_mask_is_left_alone(x, derived):
    a = with_land()
    assert holds(bp.decompress(bp.compress(x), derived(a)), x) and (a.mask == LAND).all()
    other = derived(a)
    assert holds(bp.decompress(bp.compress(x), a), x) and (other.mask == LAND).all()


@sources
def test_nor_does_a_mask_change_that_was_passed_in_or_sliced(x):
    land, big, blob = LAND.copy(), with_land(3), bp.compress(x)
    assert holds(bp.decompress(blob, np.ma.array(X.copy(), mask=land)), x)
    assert holds(bp.decompress(blob, (-big)[1]), x) and holds(bp.decompress(blob, -big[1]), x)
    assert holds(bp.decompress_many([blob] * 3, -big)[2], x)
    rows = [np.ma.array(row, mask=land) for row in np.zeros((2, *X.shape), X.dtype)]
    assert holds(bp.decompress(blob, rows[0]), x)
    assert (land == LAND).all() and (big.mask == LAND).all() and (rows[1].mask == LAND).all()


@sources
@pytest.mark.parametrize("view", [lambda a: a[0], lambda a: a[0].T.T, lambda a: a.reshape(X.shape)])
def test_views_and_their_parent_see_the_write(x, view):
    parent = with_land(1)
    bp.decompress(bp.compress(x), view(parent))
    assert holds(parent[0], x)
    earlier = view(parent := with_land(1))
    bp.decompress_many([bp.compress(x)], parent)
    assert holds(earlier, x)


def test_the_holders_of_a_mask_are_searched_only_when_they_change(monkeypatch):
    searches, search = [], gc.get_referrers
    monkeypatch.setattr(masks.gc, "get_referrers", lambda *it: searches.append(1) or search(*it))
    big, alone, blob = with_land(6), with_land(), bp.compress(MASKED)
    for row in range(5):
        bp.decompress(blob, big[row])
        bp.decompress(blob, alone)
    assert len(searches) == 1
    negated = -big
    with pytest.raises(ValueError, match="unrelated array"):
        bp.decompress(blob, big[5])
    assert (negated.mask[5] == LAND).all()


def test_a_slice_whose_parent_could_not_get_the_mask_is_refused():
    big = np.ma.zeros((2, *X.shape), X.dtype)
    with pytest.raises(ValueError, match="masked_all"):
        bp.decompress(bp.compress(MASKED), big[1])
    assert not big.any()
    bp.decompress(bp.compress(X), big[1])
    assert holds(big[1], X)


def test_a_mask_in_a_mapped_file_is_written_there(tmp_path):
    values, flags = (np.memmap(tmp_path / it, it, "w+", shape=X.shape) for it in ("f4", "b1"))
    bp.decompress(bp.compress(MASKED), np.ma.array(values, mask=flags))
    assert np.array_equal(flags, MASKED.mask)


BLOB = bp.compress(X)


def test_cells_that_share_their_memory_are_refused():
    line, strided = np.zeros(1000, X.dtype), np.lib.stride_tricks.as_strided
    with pytest.raises(ValueError, match="overlaps itself"):
        bp.decompress(BLOB, strided(line, X.shape, (8, 4)))
    assert same_bits(bp.decompress(BLOB, strided(line, X.shape, (4 * 21, 4 * 2))), X)
    tall = np.zeros((24, 20), X.dtype)
    for outs in [tall[:12]] * 2, [tall[11:23], Tensor.from_array(tall[:12])]:
        with pytest.raises(ValueError, match="share their memory"):
            bp.decompress_many([BLOB] * 2, outs)
    assert all(same_bits(it, X) for it in bp.decompress_many([BLOB] * 2, [tall[::2], tall[1::2]]))


WRITES = {
    "decompress": lambda out: bp.decompress(BLOB, out),
    "read": lambda out: bp.open(BLOB).read(3, out[5]),
    "rows": lambda out: bp.decompress_many([BLOB], out[None]),
    "list": lambda out: bp.decompress_many([BLOB], [out]),
    "pair": lambda out: bp.decompress(bp.compress(MASKED), (out, LAND.copy())),
    "numpy": lambda out: bp.decompress(BLOB, out.numpy()[::-1]),
    "wrapped": lambda out: bp.decompress(BLOB, Tensor.from_array(out).reshape(X.shape)[:]),
    "copy_from": lambda out: Tensor.from_array(out).copy_from(X),
    "setitem": lambda out: Tensor.from_array(out).resize(4).__setitem__(0, 1),
    "map": lambda out: Tensor.from_array(out).map("w").__setitem__(0, 1),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("ours", [False, True], ids=["its own memory", "a tensor's"])
def test_autograd_sees_the_write(torch, write, ours):
    batch = torch.from_dlpack(Tensor.empty(X.shape)) if ours else torch.empty(X.shape)
    loss = (torch.ones(X.shape, requires_grad=True) * batch).sum()
    WRITES[write](batch)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_autograd_sees_a_picture_and_a_depth_map(torch):
    picture = GOLDEN / "images/column.bpi"
    pixels = torch.from_numpy(bp.image.decode(picture))
    assert bp.image.decode(picture, pixels)._version > 0
    prediction, depth = bp.depth.Prediction(np.ones((4, 6, 3))), torch.empty(4, 6)
    result = bp.depth.finish(prediction, out={"depth": depth})
    assert (version := depth._version) > 0
    bp.depth.finish(prediction, out=result)
    assert depth._version > version


def test_reading_is_no_write(torch):
    tensor = Tensor.from_array(theirs := torch.ones(X.shape))
    np.asarray(tensor), tensor.map("r").close(), bp.compress(tensor), tensor.copy().copy_from(X)
    assert theirs._version == 0
    with torch.inference_mode():
        assert same_bits(bp.decompress(BLOB, torch.empty(X.shape)).numpy(), X)


class OnlyDLPack:
    def __init__(self, array, **forced):
        self.array, self.forced = array, forced

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | self.forced)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_dlpack_is_as_writable_as_its_owner_says():
    out = np.zeros_like(X)
    for fixed in (
        OnlyDLPack(np.broadcast_to(out, X.shape)),
        OnlyDLPack(out, max_version=None),
        OnlyDLPack(out, copy=True),
    ):
        with pytest.raises(ValueError, match="read-only"):
            bp.decompress(BLOB, fixed)
    bp.decompress(BLOB, OnlyDLPack(out[::-1]))
    assert same_bits(out[::-1], X)


def test_finish_refuses_what_it_would_not_really_write(wgpu):
    prediction, flags = bp.depth.Prediction(np.ones((4, 6, 3))), Tensor.empty((4, 6), "u1")
    flags.quantization = bp.Quantization(0.5)
    for out, cause in [
        ({"depth": Tensor.empty((4, 6), memory=wgpu)}, "on the host"),
        ({"depth": np.ma.masked_all((4, 6), "f4")}, "has a mask"),
        ({"mask": flags}, "quantization"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            bp.depth.finish(prediction, out=out)
