"""MeshCore's tables, coder, container and packets."""

import hashlib
import itertools
import random
import tracemalloc

import numpy as np
import pytest
from aeic_stand_in import MASKS, TABLES
from hypothesis import given
from hypothesis import strategies as st

import boundpack as bp
from boundpack import tiny
from boundpack.tiny import coder, manifest
from boundpack.tiny.aeic import shape_code
from boundpack.tiny.stages import stage_masks, stage_places
from boundpack.tiny.tables import Row, Tables


def test_the_table_file_has_the_published_size_and_rows():
    assert len(data := TABLES.to_bytes()) == manifest.AEIC.files["tables"].nbytes
    assert (found := Tables.parse(data)) == TABLES
    assert found.latent[8] == (-2, [0, 1, 2929, 62604, 65534, 65535, 65536])
    assert sum(it.nbytes for it in manifest.AEIC.files.values()) == 1_004_548_432


def test_a_damaged_table_file_raises_or_is_still_a_table():
    data = TABLES._replace(hyper=TABLES.hyper[:2], latent=TABLES.latent[:5]).to_bytes()
    for at in range(len(data)):
        with pytest.raises(bp.Error):
            Tables.parse(data[:at])
        for bit in (0, 7):
            try:
                found = Tables.parse(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
            except bp.Error:
                continue
            assert all(np.diff(it.counts).min() > 0 for it in found.hyper + found.latent)
            assert found.rows_of(np.float32([0, 1, 1e30])).max() < 5


def test_scales_map_to_rows():
    scales = np.float32([-1, np.nan, 0.0799, 0.08, 0.124, 0.125, 1, 255, 257, np.inf])
    assert TABLES.rows_of(scales).tolist() == [-1, -1, -1, 0, 0, 1, 17, 62, 63, 63]


def test_the_stages_cover_the_latent_in_the_published_order():
    assert np.array_equal(stage_masks((256, 16, 16)), MASKS) and (MASKS.sum(axis=0) == 1).all()
    firsts = np.unravel_index(stage_places((256, 16, 16))[1, [0, 1, 16, 256]], (256, 16, 16))
    assert np.transpose(firsts).tolist() == [[192, 0, 0], [128, 0, 1], [64, 1, 0], [193, 0, 0]]


def coded(symbols, rows):
    (encoder := coder.Encoder(2)).add(np.int32(symbols), np.int32(rows), TABLES.latent)
    return coder.pack(encoder.finish())


OFFSETS = [it.offset for it in TABLES.latent]
FAR = [sign * it for it in (32000, 20000, 4096, 3132) for sign in (1, -1)]
ESCAPES = [(it, row) for row in range(64) for it in FAR]
SKIPS = [(OFFSETS[n % 64] + 1, n % 64) if n % 3 else (12345, -1) for n in range(128)]
EDGES = [(it, row) for row, low in enumerate(OFFSETS) for it in (low, low + 1, -low - 2, -low - 1)]


@pytest.mark.parametrize(
    ("pairs", "margin", "digest"),
    [
        ([(-1, 0), (0, 0)], [(0, 0)] * 64, "b5df63c5644dc0b7c599a2009de02572"),
        (ESCAPES, [(0, 0)] * 64, "faa8b40f9ce682dc10c1cbb6471c6841"),
        (SKIPS, [(0, 1)] * 128, "4144dd2271f54d7ceab9001dbb436018"),
        (EDGES, [(0, 0)] * 512, "ae336f2000c2f6548e897078cf429e85"),
    ],
)
def test_streams_have_the_hashes_that_meshcore_publishes(pairs, margin, digest):
    payload = coded(*zip(*margin, *pairs, *margin))
    assert hashlib.sha256(payload).hexdigest().startswith(digest)


def test_the_second_coder_takes_the_odd_symbol():
    first, second = coder.unpack(coded([0, 1, -1], [20] * 3), 2)
    assert first == coder.unpack(coded([0, 0], [20] * 2), 2)[0]
    assert second == coder.unpack(coded([0, 0, 1, -1], [20] * 4), 2)[1]


def test_an_escape_is_its_count_of_digits_and_then_the_digits():
    # 30 is 28 past the escape's slot, so 56 is sent: three digits, 0, 2 and 3.
    (encoder := coder.Encoder(1)).add(np.int32([30]), np.int32([0]), [Row(-1, [0, 1, 2, 3, 65536])])
    # Written last to first, three digits fill the state, and a byte goes out.
    state, byte = divmod(1 << 29 | 0b11_10_00, 256)
    state = 16 * state + 0b00_11
    state = state // 65533 * 65536 + state % 65533 + 3
    assert encoder.finish() == [state.to_bytes(4, "little") + bytes([byte])]


SYMBOLS = st.integers(-3, 3) | st.integers(-(1 << 15), (1 << 15) - 1)


@given(st.lists(st.tuples(SYMBOLS, st.integers(-1, 63)), min_size=1, max_size=40))
def test_symbols_come_back_and_a_wrong_end_raises(pairs):
    symbols, rows = np.int32(pairs).T

    def decoded(payload):
        decoder = coder.Decoder(coder.unpack(payload, 2))
        found = decoder.take(rows, TABLES.latent)
        decoder.finish()
        return found

    payload = coded(symbols, rows)
    assert np.array_equal(decoded(payload), symbols * (rows >= 0))
    for wrong in payload + b"\0", payload[:-1]:
        with pytest.raises(bp.CorruptStreamError):
            decoded(wrong)


def test_the_container_has_wide_sizes_for_long_streams():
    assert coder.pack([b"ab", b"c"]) == b"\x11\2\0abc"
    streams = [bytes(70_000), b"x", b"yz"]
    assert (payload := coder.pack(streams))[:9] == b"\x20\x70\x11\1\0\1\0\0\0"
    assert coder.unpack(payload, 3) == streams


@pytest.mark.parametrize(
    ("width", "height", "code"),
    [
        (9, 9, 0),
        (4032, 3024, 2),
        (1920, 1080, 5),
        (3, 4, 9),
        (9, 21, 14),
        (279, 100, 7),
        (28, 10, 15),
    ],
)
def test_a_shape_gets_the_nearest_code(width, height, code):
    assert shape_code((height, width)) == code


def blob_of(size, seed=0):
    return random.Random(seed).randbytes(size)


def test_packets_have_the_published_layout():
    blob = blob_of(160)
    first, second, parity = tiny.to_packets(blob, sender=b"\xa1\xb2\xc3", number=7, parity=True)
    assert first == b"\xa1\xb2\7\x02" + blob[:158] and second == b"\xa1\xb2\7\x12" + blob[158:]
    mixed = bytes([158 ^ 2, blob[0] ^ blob[158], blob[1] ^ blob[159]]) + blob[2:158]
    assert parity == b"\xa1\xb2\7\x22" + mixed and len(parity) == tiny.PACKET_BYTES
    for size in 0, 2371:
        with pytest.raises(ValueError, match="1 to 2,370 bytes"):
            tiny.to_packets(bytes(size))


@given(st.integers(1, 2370) | st.sampled_from([158, 159, 316, 2370]), st.randoms())
def test_a_photo_comes_once_under_loss_reordering_and_repeats(size, chance):
    packets = tiny.to_packets(blob := blob_of(size), sender=b"me", number=255, parity=True)
    lost = packets.pop(chance.randrange(len(packets)))
    chance.shuffle(packets := packets + chance.choices(packets, k=5))
    reassembler = tiny.Reassembler()
    assert list(filter(None, map(reassembler.add, packets))) == [(blob, b"me", 255, 0)]
    assert reassembler.add(lost) is None and not reassembler.missing


def test_two_lost_packets_give_no_photo():
    reassembler, packets = tiny.Reassembler(), tiny.to_packets(blob_of(500), number=1, parity=True)
    assert not any(map(reassembler.add, packets[2:]))
    assert reassembler.missing == {(b"\0\0", 1, 0): [0, 1]}


def test_senders_numbers_and_channels_are_kept_apart():
    keys = list(itertools.product([b"ab", b"cd"], [1, 2], [0, "public"]))
    reassembler, found = tiny.Reassembler(own=b"my key"), []
    for index, (seed, (sender, number, channel)) in itertools.product((1, 0), enumerate(keys)):
        packet = tiny.to_packets(blob_of(200, seed), sender=sender, number=number)[index]
        found.append(reassembler.add(packet, channel))
    assert found[8:] == [(blob_of(200, seed), *key) for seed, key in enumerate(keys)]
    assert reassembler.add(tiny.to_packets(b"echo", sender=b"my")[0]) is None


def test_a_number_that_is_used_again_starts_a_new_photo():
    reassembler = tiny.Reassembler()
    old, longer, new, newer = (
        tiny.to_packets(blob_of(size, seed), number=3)
        for seed, size in enumerate([200, 400, 200, 9])
    )
    assert not any(map(reassembler.add, [old[1], longer[0], old[0], new[0]]))
    assert reassembler.add(new[1]).blob == blob_of(200, 2)
    assert reassembler.add(newer[0]).blob == blob_of(9, 3)


def test_photos_are_given_up_and_forgotten_in_time():
    reassembler, (first, second) = tiny.Reassembler(), tiny.to_packets(blob_of(200))
    arrivals = [(first, 0), (second, 61), (first, 120), (first, 170), (second, 181), (first, 182)]
    done = [bool(reassembler.add(packet, now=now)) for packet, now in arrivals]
    assert done == [False, False, True, False, False, True]


@pytest.mark.parametrize(
    "packet",
    [
        b"ab\1",
        b"ab\1\x01",  # an empty photo
        b"ab\1\x00x",
        b"ab\1\x21" + bytes(159),
        b"ab\1\x01" + bytes(159),
        b"ab\1\x01" + bytes(160),
        b"ab\1\x11\x9f" + bytes(158),  # parity that restores 159 bytes
        b"ab\1\x11\0" + bytes(158),
        b"ab\1\x11\1xy" + bytes(156),
    ],
)
def test_a_malformed_packet_gives_nothing(packet):
    assert tiny.Reassembler().add(packet) is None


def test_a_flood_takes_bounded_memory_and_a_new_photo_still_comes():
    reassembler, chance = tiny.Reassembler(), random.Random(0)
    tracemalloc.start()
    for _ in range(5000):
        reassembler.add(chance.randbytes(chance.choice([162, 162, 163, 20])))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000 and len(reassembler.missing) == 8
    assert list(map(reassembler.add, tiny.to_packets(blob_of(999))))[-1].blob == blob_of(999)
