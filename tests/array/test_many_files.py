"""More arrays may be open than a process can have files."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import boundpack as bp
from boundpack._util import descriptors

OLD = np.random.default_rng(0).integers(0, 99, (4, 2000), "u1")
NEW = OLD.copy()
NEW[3, -2:] = OLD[3, -2:][::-1]

MANY = """
import resource, sys, pickle
import numpy as np
import boundpack as bp
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
x = np.random.default_rng(0).integers(0, 99, 1000)
for number in range(600):
    bp.save(f"{number}.bpk", x + number, effort="fast")
arrays = [bp.open(f"{number}.bpk") for number in range(600)]
for its in arrays, pickle.loads(pickle.dumps(arrays)):
    assert [it[-1] - x[-1] for it in its] == [*range(600)]
assert len(bp.decompress_many(arrays)) == 600
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit to set")
def test_hundreds_are_open_under_a_low_limit(tmp_path):
    subprocess.run([sys.executable, "-c", MANY], cwd=tmp_path, check=True)


@pytest.fixture(params=[True, False], ids=["preadv", "seek"])
def path(request, tmp_path, monkeypatch):
    """Of a stream, in a process whose arrays may hold no further file."""
    monkeypatch.setattr(descriptors, "_limit", lambda: 0)
    if not request.param:
        monkeypatch.delattr(os, "preadv", raising=False)
    bp.save(path := tmp_path / "x.bpk", OLD, part_size=2000)
    return path


def test_closing_or_dropping_an_array_lets_another_hold_its_file(tmp_path):
    bp.save(path := tmp_path / "x.bpk", OLD)
    before = set(descriptors._holders)
    first, second = bp.open(path), bp.open(path)
    assert len(descriptors._holders - before) == 2
    first.close()
    del second
    assert descriptors._holders <= before


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced")
def test_one_that_holds_its_file_outlives_its_name(tmp_path):
    bp.save(path := tmp_path / "x.bpk", OLD)
    with bp.open(path) as array:
        bp.save(path, NEW)
        assert np.array_equal(array[...], OLD)


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize("new", [NEW, OLD[:3]])
def test_a_replaced_file_is_noticed(path, was_read, new):
    with bp.open(path) as array:
        if was_read:
            array[...]
        bp.save(path, new, part_size=2000)
        with pytest.raises(bp.CorruptStreamError, match="replaced"):
            array[1]
        bp.save(path, OLD, part_size=2000)
        assert np.array_equal(array[...], OLD)


def test_even_where_its_times_and_its_number_are_the_same(path, monkeypatch):
    monkeypatch.setattr("boundpack._util.sources._version_of", lambda _: ())
    with bp.open(path) as array:
        bp.save(path, NEW, part_size=2000)
        with pytest.raises(bp.CorruptStreamError, match="replaced"):
            array[3]


def test_a_removed_file_is_named(path):
    with bp.open(path) as array:
        path.unlink()
        with pytest.raises(FileNotFoundError, match=r"removed since.*x\.bpk"):
            array[1]
    with pytest.raises(ValueError, match="closed"):
        array[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_the_working_folder_and_links_may_change(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    os.symlink("x.bpk", "latest.bpk")
    with bp.open("latest.bpk") as array:
        os.remove("latest.bpk")
        monkeypatch.chdir("/")
        assert np.array_equal(array[...], OLD)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs a file with no name")
def test_a_file_with_no_name_is_held(path):
    with open(os.memfd_create("x"), "wb", buffering=0) as file:
        file.write(path.read_bytes())
        array = bp.open(f"/proc/self/fd/{file.fileno()}")
    assert np.array_equal(array[...], OLD)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_forks_and_pickles_read_it(path):
    def check():
        assert np.array_equal(array[[3, 1]], OLD[[3, 1]])

    with bp.open(path) as array, ThreadPoolExecutor(4) as pool:
        (child := multiprocessing.get_context("fork").Process(target=check)).start()
        assert np.array_equal([*pool.map(array.read, [0, 1, 2, 3] * 9)], np.tile(OLD, (9, 1)))
        assert np.array_equal(pickle.loads(pickle.dumps(array))[...], OLD)
        child.join()
    assert child.exitcode == 0
