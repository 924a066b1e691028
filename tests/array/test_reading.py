"""The core's reads: their rounds, strides, budget and threads."""

import io
import os
import signal
import threading
import time
from functools import cache

import crafting
import numpy as np
import pytest
from support import GOLDEN, same_bits, smooth

import boundpack as bp
from boundpack import _native
from boundpack._util import sources
from boundpack.array.header import Header


@cache
def parted():
    x = smooth((40, 30, 70), noise=0.1)
    blob = bp.compress(x, abs_error=1e-3, part_size=2100, effort="fast")
    assert sum(bp.info(blob).parts.values()) == 64
    return blob, bp.decompress(blob)


def read_by_rounds(blob, out, head=None, total=True, ranges=None, mask=None, limit=0):
    """Returns how many rounds it took."""
    total, head = len(blob) if total else None, blob[:head]
    while isinstance(native := _native.open_stream(head, total, limit), int):
        assert native > len(head)
        head = blob[:native]
    read, fetched, rounds = native.begin_read(ranges, out, mask), None, 0
    while wanted := read.step(fetched, 2, None):
        fetched, rounds = b"".join(blob[start:stop] for start, stop in wanted), rounds + 1
    return rounds


@pytest.mark.parametrize("total", [True, False])
def test_any_head_will_do_and_each_round_covers_all_parts(total):
    blob, whole = parted()
    first = crafting.part_starts(blob)[0]
    for head in (0, 9, 10, 40, first, first + 5, first + 6, first + 40, 9000, len(blob) - 1):
        assert 0 < read_by_rounds(blob, out := np.zeros_like(whole), head, total) <= 4
        assert same_bits(out, whole), head
    assert read_by_rounds(blob, np.zeros_like(whole), None, total) == 0


def test_a_file_s_parts_take_a_few_requests_together(monkeypatch):
    blob, whole = parted()
    requests, read = [], sources.Source.read
    monkeypatch.setattr(sources.Source, "read", lambda *it: requests.append(it) or read(*it))
    assert same_bits(bp.decompress(io.BytesIO(blob)), whole) and len(requests) <= 5


def test_every_cut_is_caught_where_the_size_is_unknown():
    blob = bp.compress(smooth((6, 40), noise=0.1), abs_error=0.01, part_size=80)
    for size in range(crafting.opened_head(blob)[1], len(blob)):
        with pytest.raises(bp.CorruptStreamError):
            read_by_rounds(blob[:size], np.empty((6, 40), "f4"), head=10, total=False)


def scattered(shape, dtype, rng):
    """Its axes lie in any order, run either way and have gaps. It may be unaligned."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, -1, 2], len(shape))
    lengths = [shape[axis] * abs(steps[axis]) for axis in order]
    size, skipped = np.prod(lengths) * np.dtype(dtype).itemsize, rng.choice([0, 0, 1])
    memory = np.full(size + skipped, 7, "u1")[skipped:].view(dtype).reshape(lengths)
    return memory.transpose(np.argsort(order))[tuple(slice(None, None, it) for it in steps)]


@pytest.mark.parametrize("kind", ["coded", "stored"])
@pytest.mark.parametrize("part_size", [None, 900])
def test_any_slices_of_any_rank_go_into_any_strides(kind, part_size):
    rng, shape = np.random.default_rng(0), (3, 4, 1, 5, 6, 7, 9)
    x = (
        smooth((60, 42, 9)).reshape(shape)
        if kind == "coded"
        else rng.integers(0, 2**16, shape, "u2")
    )
    x = np.ma.MaskedArray(x, rng.random(shape) < 0.01)
    options = {"abs_error": 0.01} if kind == "coded" else {}
    blob = bp.compress(x, part_size=part_size, **options)
    blob = blob if kind == "coded" or part_size else crafting.stored_stream(x.data)
    whole = bp.decompress(blob)
    for trial in range(60):
        ranges = [range(n)[:: rng.choice([1, 1, 1, -1, 2, -3])] for n in shape]
        ranges = [it[rng.integers(len(it)) * (rng.random() < 0.3) :] for it in ranges]
        expected = whole[np.ix_(*ranges)]
        out, mask = (scattered(expected.shape, it, rng) for it in (x.dtype, "u1"))
        sides = [(it.start, it.step) for it in ranges]
        read_by_rounds(blob, out, [None, 64][trial % 2], ranges=sides, mask=mask)
        assert same_bits(out, np.asarray(expected)), ranges
        assert np.array_equal(mask, np.ma.getmaskarray(expected)), ranges


@pytest.mark.parametrize(
    "side", [(-1, 1), (40, 1), (39, 1), (0, -1), (0, 0), (0, 2**63 - 1), (5, -(2**63))]
)
def test_a_slice_outside_the_array_is_refused(side):
    with pytest.raises(ValueError, match="slice"):
        read_by_rounds(parted()[0], np.empty((2, 1, 1), "f4"), ranges=[side, (0, 1), (0, 1)])


def test_a_read_that_has_failed_goes_no_further():
    blob, whole = parted()
    read = _native.open_stream(blob[:64], len(blob), 0).begin_read(None, whole.copy(), None)
    read.step(None, 1, None)
    with pytest.raises(ValueError, match="more bytes"):
        read.step(blob, 1, None)
    with pytest.raises(ValueError, match="failed"):
        read.step(None, 1, None)


def test_a_descriptor_is_held_to_the_budget():
    x = (np.random.default_rng(0).random((200, 200)) < 0.1).astype("u1")
    blob = bp.compress(x, block_shape=(2, 2), effort="fast")
    assert "lattice" in bp.info(blob).parts
    corner = {"out": np.empty((1, 1), "u1"), "ranges": [(0, 1)] * 2}
    with pytest.raises(bp.LimitError, match="past the limit of 1,000,000"):
        read_by_rounds(blob, **corner, limit=10**6)
    read_by_rounds(blob, **corner, limit=10**7)


def test_scratch_is_held_to_the_budget():
    x = smooth((64, 128, 128), noise=0.002)
    blob = bp.compress(x, abs_error=0.02)
    assert "wavelet" in bp.info(blob).parts
    with pytest.raises(bp.LimitError, match="working memory"):
        read_by_rounds(blob, np.empty_like(x), limit=x.nbytes)
    read_by_rounds(blob, np.empty_like(x[:4, :4, :4]), ranges=[(0, 1)] * 3, limit=x.nbytes)


def test_a_claimed_size_is_refused_before_it_is_asked_for():
    huge = b"\xff\xff\xff\xff\xff\x7f" + bytes(20)
    head = crafting.header_bytes(Header(np.dtype("u1"), (9,), (9,)))
    for blob in (b"\x89BPK" + huge, head + huge):
        with pytest.raises(bp.LimitError):
            read_by_rounds(blob, np.empty(9, "u1"), total=False)


def test_a_small_budget_takes_more_rounds():
    blob, whole = parted()
    assert read_by_rounds(blob, out := np.zeros_like(whole), head=64, limit=10**6) > 20
    assert same_bits(out, whole)


def test_many_streams_may_be_in_memory_or_open_files():
    blob, whole = parted()
    fractions = []
    with bp.open(io.BytesIO(blob)) as array:
        found = bp.decompress_many([blob, array, blob], threads=2, progress=fractions.append)
    assert all(same_bits(it, whole) for it in found)
    assert fractions == sorted(set(fractions)) and fractions[-1] == 1
    with pytest.raises(bp.CorruptStreamError, match=r"^stream 1: a block does not end"):
        bp.decompress_many([blob, GOLDEN / "refused/block_end.bpk"], threads=2)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_a_signal_ends_a_long_call():
    def interrupt(*_):
        raise KeyboardInterrupt

    x = smooth((256, 512), noise=0.1)
    native = _native.open_stream(bp.compress(x, abs_error=1e-3), None, 0)
    flags = [np.ones(1, "u1") for _ in range(20_000)]
    reads = [
        native.begin_read(None, x, np.lib.stride_tricks.as_strided(it, x.shape, (0, 0)))
        for it in flags
    ]
    usual = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        _native.step_each(reads, 1, None)
    signal.signal(signal.SIGVTALRM, usual)
    assert not flags[0] and flags[-1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_other_threads_use_the_cache_of_parts():
    blob, ending = bp.compress(np.arange(3000) // 10, part_size=10), threading.Event()

    def read():
        while not ending.is_set():
            array[::10]

    with bp.open(blob, threads=1) as array:
        (thread := threading.Thread(target=read)).start()
        try:
            for _ in range(30):
                time.sleep(0.001)
                if not (child := os.fork()):
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(20)
                    os._exit(int(array[2990] != 299))
                assert os.waitpid(child, 0)[1] == 0
        finally:
            ending.set()
            thread.join()
