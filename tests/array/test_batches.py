"""`compress_many` on the CPU."""

import numpy as np
import pytest
import xarray as xr
from support import smooth

import boundpack as bp

X = smooth((6, 30, 50), noise=0.1)
MIXED = [X, X[0].astype("f8"), np.ma.masked_greater(X[1], 0), np.arange(9), X[:0], X[::-2].T, [1.5]]


@pytest.mark.parametrize("options", [{}, {"abs_error": 0.01}, {"psnr": 50, "effort": "fast"}])
@pytest.mark.parametrize("threads", [1, 3])
def test_each_stream_is_that_of_compress(options, threads):
    for arrays in (MIXED, X, [smooth((1100, 1000)), X], []):
        expected = [bp.compress(it, **options) for it in arrays]
        assert bp.compress_many(arrays, threads=threads, **options) == expected


def test_an_iterator_of_labelled_arrays():
    arrays = [xr.DataArray(it, dims=("y", "x")) for it in X]
    streams = bp.compress_many(iter(arrays), range_error=0.01, per="y")
    assert streams == [bp.compress(it, range_error=0.01, per=0) for it in X]


def test_an_error_names_the_array():
    with pytest.raises(TypeError, match="array 1"):
        bp.compress_many([X, np.array(["text"])])
    with pytest.raises(ValueError, match="array 2"):
        bp.compress_many([X[:0], X[:0], X], max_bytes=60)
    with pytest.raises(TypeError, match="list of arrays"):
        bp.compress_many(1.5)


def test_progress_rises_to_one():
    seen = []
    bp.compress_many([*X, smooth((1100, 1000))], abs_error=0.01, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1
