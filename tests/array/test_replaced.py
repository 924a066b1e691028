"""An open array and its pickles read one stream, whatever becomes of its path or URL."""

import os
import pickle
from functools import partial

import fsspec
import numpy as np
import pytest

import boundpack as bp

OLD = np.random.default_rng(0).integers(0, 256, (4, 2000), "u1")
NEW = OLD.copy()
NEW[3, -1] += 1  # which leaves the size, the header and the first parts as they are
compress = partial(bp.compress, part_size=2000)


@pytest.fixture(params=["path", "url"])
def place(request, tmp_path):
    path = tmp_path / "x.bpk"
    return str(path) if request.param == "path" else path.as_uri()


def replace(place, blob):
    with fsspec.open(f"{place}.new", "wb") as file:
        file.write(blob)
    path = place.removeprefix("file://")
    os.replace(f"{path}.new", path)


@pytest.mark.parametrize("opener", [bp.open, partial(bp.upload, device="cpu")])
@pytest.mark.parametrize(
    ("old", "new"), [(OLD, NEW), (OLD, OLD[:3]), (np.zeros((4, 4)), np.ones((4, 4)))]
)
def test_a_pickle_never_reads_another_stream(place, opener, old, new):
    replace(place, compress(old))
    sent = pickle.dumps(opener(place))
    again = pickle.dumps(pickle.loads(sent))
    replace(place, compress(new))
    for data in (sent, again):
        with pickle.loads(data) as copy, pytest.raises(bp.CorruptStreamError, match="replaced"):
            copy[...]
    replace(place, compress(old))
    assert np.array_equal(pickle.loads(sent)[...], old)


def test_nor_does_one_that_is_made_after_the_replacement(place):
    replace(place, compress(np.zeros(9)))
    array = bp.open(place)
    replace(place, compress(np.ones(9)))
    with pytest.raises(bp.CorruptStreamError, match="replaced"):
        pickle.loads(pickle.dumps(array))[...]


def test_an_upload_to_a_gpu_is_pickled_likewise(place, wgpu):
    replace(place, compress(OLD))
    sent = pickle.dumps(bp.upload(place, wgpu))
    replace(place, compress(NEW))
    with pytest.raises(bp.CorruptStreamError, match="replaced"):
        pickle.loads(sent)[3]


def test_an_open_url_does_not_mix_two_streams(tmp_path):
    replace(url := (tmp_path / "x.bpk").as_uri(), compress(OLD))
    array = bp.open(url)
    replace(url, compress(np.vstack([OLD[::-1][:3], OLD[0] * 0])))
    with pytest.raises(bp.CorruptStreamError, match="replaced"):
        array[1]


def test_a_missing_file_raises_at_first_use_so_that_a_pool_can_report_it(tmp_path):
    bp.save(path := tmp_path / "x.bpk", OLD)
    sent = pickle.dumps(bp.open(path))
    path.unlink()
    copy = pickle.loads(sent)
    for use in (len, bp.decompress, pickle.dumps):
        with pytest.raises(FileNotFoundError):
            use(copy)


def test_the_sound_parts_of_a_damaged_stream_stay_readable(place):
    replace(place, compress(OLD)[:-2010])
    assert np.array_equal(pickle.loads(pickle.dumps(bp.open(place)))[0], OLD[0])


def test_a_pickle_of_the_first_release_loads(tmp_path, monkeypatch):
    released = (
        b"cfunctools\npartial\n(cboundpack.array.reader\nCompressedArray\ntR"
        b"(cboundpack.array.reader\nCompressedArray\n(t(dVdevice\nVcpu\nsVmodel\n(lsVthreads\nI2\ns"
        b"Vmax_output_bytes\nI99999\nsNtb(Vx.bpk\ntR."
    )
    monkeypatch.chdir(tmp_path)
    bp.save("x.bpk", OLD)
    assert np.array_equal(pickle.loads(released)[...], OLD)
