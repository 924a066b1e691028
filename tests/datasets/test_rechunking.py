"""Boxes that cut across a source's chunks decode each of those only once."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import pytest
import zarr
from support import smooth

import boundpack as bp
from boundpack._util.boxes import cover, cut, shape_of, whole
from boundpack._util.progress import Progress
from boundpack.datasets import chunking, encoder
from boundpack.datasets.formats import rechunk, zarr_reader
from boundpack.datasets.formats.dataset import Dataset, Variable, given
from boundpack.datasets.formats.files import Files
from boundpack.datasets.formats.write_source import Feed
from boundpack.datasets.join import join


def counting(x, grain):
    """A variable, and the cells of each whole-chunk read that it has made."""
    decoded = []

    def piece(box):
        decoded.append(prod(shape_of(cover(box, grain, x.shape))))
        return given(x[box])

    return Variable((), x.shape, x.dtype, piece, grain=grain), decoded


@pytest.mark.parametrize("dtype", ["f4", "u1", "i2,f8"])
@pytest.mark.parametrize(
    ("grain", "tile"),
    [((1, 23, 31), (50, 4, 7)), ((50, 3, 5), (3, 23, 31)), ((7, 23, 2), (9, 2, 31))],
)
def test_sorted_boxes_hold_the_same_values(grain, tile, dtype, monkeypatch):
    monkeypatch.setattr(rechunk, "_READ_BYTES", 5000)
    x = np.arange(50 * 23 * 31).astype(dtype).reshape(50, 23, 31)
    (variable, decoded), boxes = counting(x, grain), cut(whole(x.shape), tile)
    with Files() as files:
        variable = rechunk.for_boxes(variable, boxes, files)
        for box in [*boxes, np.s_[5:41, 1:22, 3:30]]:
            assert np.array_equal(variable.read(files, box), x[box])
    assert sum(decoded) == x.size and len(decoded) > 4


@pytest.mark.parametrize("fortran", [False, True])
def test_a_flat_file_gets_long_runs_from_time_series(fortran):
    x = np.broadcast_to(np.arange(64, dtype="f8"), (2100, 64, 64))
    x = x.T if fortran else x
    variable, decoded = counting(x, (8, 8, 2100) if fortran else (2100, 8, 8))
    with Files() as files:
        pieces = list(Feed(files, x.nbytes, Progress()).values(variable, fortran=fortran))
    assert len(pieces) > 1 and sum(decoded) == x.size
    for box, values in pieces:
        assert (values.T if fortran else values).shape[1:] == (64, 64)
        assert np.array_equal(values, x[box])


def test_the_converter_reads_maps_once_to_write_time_series(tmp_path, monkeypatch):
    x, cells = smooth((60, 32, 48), noise=0.01), []
    zarr.create_array(tmp_path / "maps.zarr", data=x, chunks=(1, 32, 48))
    read = zarr_reader._read

    def counted(*arguments):
        cells.append(prod(shape_of(cover(arguments[-2], (1, 32, 48), x.shape))))
        return read(*arguments)

    monkeypatch.setattr(zarr_reader, "_read", counted)
    monkeypatch.setattr(encoder, "slabs", partial(chunking.slabs, most=x.nbytes // 8))
    chunks = {"phony_dim_0": 60, "phony_dim_1": 4}
    bp.compress_dataset(tmp_path / "maps.zarr", tmp_path / "series.zarr", chunks=chunks)
    assert np.array_equal(zarr.open(tmp_path / "series.zarr")["data"][...], x)
    assert sum(cells) == x.size
    assert sorted(it.name for it in tmp_path.iterdir()) == ["maps.zarr", "series.zarr"]


def test_small_joined_files_are_read_once_to_write_time_series():
    x = smooth((20, 32, 48))
    parts = {str(n): counting(x[n : n + 1], (1, 1, 1)) for n in range(len(x))}
    datasets = {name: Dataset() for name in parts}
    for name, (variable, _) in parts.items():
        datasets[name].add("v", replace(variable, grain=None), "tyx")
    with Files() as files:
        joined = join(datasets, "t", files).variables["v"]
        boxes = cut(whole(x.shape), (20, 4, 48))
        joined = rechunk.for_boxes(joined, boxes, files)
        assert all(np.array_equal(joined.read(files, box), x[box]) for box in boxes)
    assert all(len(reads) == 1 for _, reads in parts.values())
