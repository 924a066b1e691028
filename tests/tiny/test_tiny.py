"""The packet codec's runtime, on the built-in bundle and on a stand-in for AEIC's."""

import hashlib
import http.server
import io
import json
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import aeic_stand_in as stand_in
import numpy as np
import onnx.reference
import onnxruntime
import pytest
from PIL import Image
from skimage import data
from support import GOLDEN

import boundpack as bp
from boundpack import tiny
from boundpack._util.progress import Progress
from boundpack.cli.packet_files import read_photo
from boundpack.tiny import install, manifest
from boundpack.wire.photos import pixels_of

FOLDER = GOLDEN / "tiny"
PHOTO = data.chelsea()  # 300 x 451
SIZES = 100, 157, 1600


def psnr(decoded, photo=PHOTO):
    original = Image.fromarray(photo).resize(decoded.shape[1::-1], Image.LANCZOS)
    return 10 * np.log10(255**2 / np.mean((decoded - np.array(original, float)) ** 2))


@pytest.fixture(scope="module")
def own():
    with tiny.Bundle() as bundle:
        yield bundle


@pytest.fixture(scope="module")
def blob():
    return (FOLDER / "157.bpt").read_bytes()


@pytest.fixture(scope="module")
def aeic(tmp_path_factory):
    return stand_in.write(tmp_path_factory.mktemp("aeic"))


@pytest.fixture
def published(aeic, monkeypatch):
    """The stand-in's hashes take the place of AEIC's."""
    monkeypatch.setattr(install, "AEIC", manifest.manifest_in(aeic))


@pytest.fixture(scope="module")
def aeic_blob(aeic):
    return tiny.encode(PHOTO, 999, bundle=aeic)


@pytest.mark.parametrize(("size", "least"), [*zip(SIZES, (22.5, 24, 29.7))])
def test_a_photo_fills_its_bytes_and_keeps_its_shape(own, size, least):
    blob = tiny.encode(PHOTO, size, bundle=own)
    decoded = tiny.decode(blob, bundle=own)
    assert 0.95 * size <= len(blob) <= size
    assert decoded.shape == (341, 512, 3) and decoded.dtype == np.uint8 and psnr(decoded) > least


NOISE = np.random.default_rng(0).integers(0, 2, (32, 24, 3), np.uint8) * np.uint8(255)


@pytest.mark.parametrize(
    ("image", "shape"),
    [
        (NOISE, (512, 384)),
        (np.full((1, 1), 200, np.uint8), (512, 512)),
        (PHOTO.reshape(1, -1, 3), (1, 512)),
    ],
    ids=["noise", "one grey pixel", "one row"],
)
def test_the_bound_holds_for_any_picture(own, image, shape):
    decoded = own.decode(blob := own.encode(image, 100))
    assert len(blob) <= 100
    assert decoded.shape == (*shape, 3) and abs(decoded.mean() - image.mean()) < 12


def test_a_large_photo_is_shrunk_before_it_is_turned(own):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(PHOTO).resize((4510, 3000)).save(file := io.BytesIO(), "JPEG", exif=exif)
    photo = Image.open(file)
    assert pixels_of(photo, 512)[0].shape == (1536, 1023, 3)
    decoded = own.decode(own.encode(photo, 10**400))
    assert photo.size == (4510, 3000) and decoded.shape == (512, 341, 3)
    assert psnr(decoded, np.rot90(PHOTO, -1)) > 30


@pytest.fixture(scope="module")
def namesakes(own):
    """Two photos of one sender, number and count of packets: each as its blob and its packets."""
    blobs = [own.encode(it, 400) for it in (PHOTO, PHOTO[::-1])]
    return [(it, tiny.to_packets(it, number=7, parity=True)) for it in blobs]


@pytest.mark.parametrize(
    "order", ["a 1 2 0", "b 0 2 1", "a b 2 1 0", "0 1 c 2", "a 1 2 3", "d 0 2 1"]
)
def test_a_stale_packet_is_not_spliced_into_a_photo(namesakes, order):
    (_, stale), (blob, fresh) = namesakes
    *early, last = map(dict(zip("abcd0123", stale + fresh, strict=True)).get, order.split())
    reassembler = tiny.Reassembler()
    assert not any(map(reassembler.add, early)) and any(reassembler.missing.values())
    assert reassembler.add(last).blob == blob and not reassembler.missing


def test_the_command_names_a_stale_packet(run, namesakes):
    (_, stale), (_, fresh) = namesakes
    Path("in.txt").write_text("\n".join(it.hex() for it in [fresh[0], stale[1], fresh[2]]))
    assert "one of another photo" in run("tiny decode in.txt out.png", fails=True)


def latent_digests(bundle):
    latents = {it: bundle.receive((FOLDER / f"{it}.bpt").read_bytes()).latent for it in SIZES}
    return {str(size): hashlib.sha256(it.tobytes()).hexdigest() for size, it in latents.items()}


@pytest.mark.parametrize("optimization", ["none", "basic", "extended", "all"])
@pytest.mark.parametrize("threads", [1, 3])
def test_golden_streams_give_the_same_latents_however_the_graph_is_run(optimization, threads):
    bundle = tiny.Bundle(threads=threads, optimization=optimization)
    assert latent_digests(bundle) == json.loads((FOLDER / "latents.json").read_text())


@pytest.mark.parametrize("name", ["157", "tall"])
def test_golden_streams_give_their_recorded_pixels(name, own):
    """The synthesis is in floats, so a level may round the other way."""
    sampled = own.decode((FOLDER / f"{name}.bpt").read_bytes())[::16, ::16].astype(int)
    recorded = np.array(Image.open(FOLDER / f"{name}-512.png"))
    assert sampled.shape == recorded.shape and abs(sampled - recorded).max() <= 1
    # A synthesis of 256 pixels showed the same photo.
    assert psnr(sampled, np.array(Image.open(FOLDER / f"{name}.png"))) > 32


def test_numpy_gives_the_same_latents_with_integers_alone(monkeypatch):
    class InNumpy(onnxruntime.InferenceSession):
        def __init__(self, path, *options):
            super().__init__(path, *options)
            self._evaluator = onnx.reference.ReferenceEvaluator(str(path))

        def run(self, names, feeds, options):
            values = self._evaluator.run(None, feeds, intermediate=True)
            assert all(it.dtype.kind in "ib" for it in values.values() if it is not None)
            return [values[it] for it in names]

    monkeypatch.setattr(onnxruntime, "InferenceSession", InNumpy)
    bundle = tiny.Bundle()
    assert latent_digests(bundle) == json.loads((FOLDER / "latents.json").read_text())
    stored = onnx.load(bundle.folder / "receiver.onnx").graph.initializer
    assert {onnx.numpy_helper.to_array(it).dtype.kind for it in stored} == {"i"}


def test_a_stream_from_an_unoptimised_sender_decodes_elsewhere(own):
    blob = tiny.Bundle(threads=1, optimization="none").encode(PHOTO, 300)
    assert psnr(own.decode(blob)) > 24


def test_damage_never_gives_another_photo(own, blob):
    flips = [(at, 1 << bit) for at in range(3) for bit in range(8)]
    flips += [(at, 1 << at % 8) for at in range(3, len(blob), 7)]
    wrong = [blob[:at] + bytes([blob[at] ^ flip]) + blob[at + 1 :] for at, flip in flips]
    for damaged in *wrong, *(blob[:size] for size in (0, 3, 6, 80, -1)), blob + b"\0":
        with pytest.raises(bp.Error):
            own.receive(damaged)


def test_the_built_in_bundle_is_small_and_needs_no_pytorch(own, blob):
    assert sum(it.stat().st_size for it in own.folder.iterdir()) < 10e6
    script = """if True:
        import sys, numpy, boundpack
        sys.modules.update(torch=None, onnx=None)
        blob = boundpack.tiny.encode(numpy.zeros((9, 16, 3), "u1"))
        print(boundpack.tiny.decode(blob).shape)
        sys.modules.update(onnxruntime=None)
        boundpack.tiny.decode(blob)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "(288, 512, 3)\n" and "install boundpack[tiny]" in done.stderr


def test_aeic_s_stages_rebuild_the_sender_s_latent(aeic, aeic_blob):
    assert aeic_blob[:2] == bytes([3 << 4, 0x11])
    bundle = tiny.Bundle(aeic)
    latent, size = bundle.receive(aeic_blob)
    square = np.array(Image.fromarray(PHOTO).resize((512, 512), Image.LANCZOS)) / 127.5 - 1
    blocks = square.reshape(16, 32, 16, 32, 3).mean(axis=(1, 3)).transpose(2, 0, 1)
    assert np.abs(latent[stand_in.COLOR_CHANNELS] - blocks / stand_in.STEP).max() <= 0.5001
    decoded = bundle.synthesize(latent, size)
    assert decoded.shape == (341, 512, 3) and psnr(decoded) > 19
    assert np.array_equal(decoded, tiny.decode(aeic_blob, bundle=aeic))


def test_a_receiver_whose_floats_differ_raises(aeic_blob, tmp_path):
    receiver = stand_in.GRAPHS["receiver"].replace("Add(far, half)", "Sum(far, half, half)")
    with pytest.raises(bp.CorruptStreamError, match="rounds otherwise"):
        tiny.decode(aeic_blob, bundle=stand_in.write(tmp_path, receiver=receiver))


@pytest.fixture
def sessions(monkeypatch):
    """For each session that opens: its role, and those of all that are then still alive."""
    log, alive = [], weakref.WeakValueDictionary()
    roles = {it.name: role for role, it in manifest.AEIC.files.items()}

    class Watched(onnxruntime.InferenceSession):
        def __init__(self, path, *options):
            log.append((role := roles.get(path.name, path.stem), *alive))
            alive[role] = self
            super().__init__(path, *options)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Watched)
    return log


@pytest.mark.parametrize("family", ["boundpack", "aeic"])
def test_only_what_is_needed_is_resident(sessions, aeic, family):
    bundle = tiny.Bundle(aeic if family == "aeic" else None)
    assert (bundle.family, bundle.can_send, bundle.can_receive, sessions) == (
        family,
        True,
        True,
        [],
    )
    blob = bundle.encode(PHOTO, 999)
    assert bundle.encode(PHOTO, 999) == blob and bundle.resident == {"sender"}
    bundle.decode(blob)
    assert sessions == [("sender",), ("receiver",), ("synthesis",)]
    assert bundle.resident == {"synthesis"}
    for half, left in ("entropy", "synthesis"), ("synthesis", "receiver"):
        bundle.receive(blob)
        bundle.release(half)
        assert bundle.resident == {left}
    bundle.release()
    assert not bundle.resident


class Cancelled(Exception):
    pass


def test_progress_rises_to_one_and_can_cancel_at_each_stage(own, blob):
    for call in partial(own.encode, PHOTO), partial(own.decode, blob):
        call(progress=(seen := []).append)
        assert len(seen) > 4 and seen == sorted(seen) and 0 < seen[0] < 0.3 and seen[-1] == 1
    expected = own.decode(blob)
    for limit in 0, 0.25, 0.45, 0.9:

        def cancel(fraction, limit=limit):
            if fraction > limit:
                raise Cancelled

        with pytest.raises(Cancelled):
            own.decode(blob, progress=cancel)
    assert np.array_equal(own.decode(blob), expected)


def test_an_encoding_reports_each_run_of_its_graph_and_can_be_cancelled(own):
    seen = []

    def cancel(fraction):
        seen.append(fraction)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        own.encode(PHOTO, progress=cancel)
    assert seen == sorted(seen) and seen[-1] < 0.05


def test_the_size_that_a_refusal_names_can_be_had(own):
    white = np.full((64, 64, 3), 255, "u1")
    with pytest.raises(ValueError, match="allow") as refusal:
        own.encode(white, -1)
    least = int(str(refusal.value).split()[-1])
    assert len(own.encode(white, least)) <= least < 60


def test_a_running_graph_is_cancelled(tmp_path):
    endless = f"""({stand_in.LATENT} y_hat) => ({stand_in.IMAGE} image) {{
        trips = Constant<value_int = 1000000000000>()
        spun = Loop(trips, "", y_hat) <body = body (int64 i, bool go, {stand_in.LATENT} x)
            => (bool on, {stand_in.LATENT} next) {{ on = Identity(go) next = Sin(x) }}>
        blocks = Conv(spun, collect)
        image = Resize(blocks, "", by32) }}"""
    bundle, seen = tiny.Bundle(stand_in.write(tmp_path, synthesis=endless)), []

    def cancel(fraction):
        seen.append(fraction)
        if len(seen) == 3:
            raise Cancelled

    threads = threading.active_count()
    with pytest.raises(Cancelled):
        bundle.synthesize(np.ones((256, 16, 16)), progress=cancel)
    assert threading.active_count() == threads


def test_threads_share_a_bundle(aeic, aeic_blob):
    bundle, expected = tiny.Bundle(aeic), tiny.decode(aeic_blob, bundle=aeic)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: bundle.decode(bundle.encode(PHOTO, 999)), range(8))
        assert all(np.array_equal(it, expected) for it in found)


def test_each_mistake_names_its_remedy(own, blob, aeic, aeic_blob):
    other = tiny.Bundle(aeic)
    for call, error, message in [
        (lambda: own.decode(aeic_blob), bp.UnsupportedStreamError, "tiny fetch aeic"),
        (lambda: own.decode(tiny.to_packets(blob)[0]), bp.CorruptStreamError, "Reassembler"),
        (lambda: other.decode(blob), bp.UnsupportedStreamError, "with the default bundle"),
        (lambda: other.decode(b"\x01" + aeic_blob[1:]), bp.UnsupportedStreamError, "only ft32"),
        (lambda: other.decode(b"\x08" + aeic_blob[1:]), bp.UnsupportedStreamError, "side of 768"),
        (lambda: own.decode(bytes([blob[0] | 4]) + blob[1:]), bp.UnsupportedStreamError, "newer"),
        (
            lambda: own.decode(blob[:1] + bytes([blob[1] ^ 2]) + blob[2:]),
            bp.Error,
            "sender's bundle",
        ),
        (lambda: other.encode(PHOTO, 20), ValueError, "one rate.*raise max_bytes"),
        (lambda: own.synthesize(np.zeros((256, 16, 16))), ValueError, r"\(48, 16, 16\).*receive"),
        (lambda: own.synthesize(np.zeros((48, 16, 16)), (0, 5)), ValueError, "from 1 to"),
        (lambda: own.encode(PHOTO, 1.5), TypeError, "must be an integer"),
        (lambda: own.encode(np.zeros((4, 4, 4), "u1")), ValueError, "put it on a background"),
        (lambda: own.decode(blob.hex()), TypeError, "must be bytes"),
        (lambda: own.release("sender"), ValueError, "'entropy' or 'synthesis'"),
        (lambda: tiny.Bundle(aeic, optimization="none"), ValueError, "must be all"),
        (lambda: tiny.Bundle(aeic / "no"), FileNotFoundError, "tiny fetch aeic"),
        (lambda: tiny.decode(blob, bundle=own, threads=1), ValueError, "when you load it"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("stage", [-2, 4])
def test_a_stage_out_of_range_does_not_reach_the_graph(aeic, stage):
    # The published graph would answer it with another stage's numbers.
    graph = tiny.Bundle(aeic)._graph("receiver")
    with pytest.raises(ValueError, match=f"stage must be from -1 to 3, not {stage}"):
        graph.run(Progress(), {"stage": stage})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("y_hat", "latent", "wants the input 'latent'"),
        ("image", "picture", "has no 'image'"),
        ("1,256,16,16", "1,256,8,8", r"float32 \[1, 256, 8, 8\], not float32 \[1, 256, 16, 16\]"),
        ("by32", "by4", r"'image' as float32 \[1, 3, 64, 64\]|has 'image'"),
        ("Resize", "Unknown", "cannot be opened"),
    ],
)
def test_a_graph_is_held_to_its_contract(tmp_path, old, new, message):
    stand_in.write(tmp_path, synthesis=stand_in.GRAPHS["synthesis"].replace(old, new))
    with pytest.raises(bp.UnsupportedStreamError, match=message):
        tiny.Bundle(tmp_path).synthesize(np.zeros((256, 16, 16)))


@pytest.mark.parametrize("role", manifest.AEIC.files)
def test_every_file_is_held_to_its_hash(aeic, published, tmp_path, role):
    path = shutil.copytree(aeic, tmp_path / "copy") / manifest.AEIC.files[role].name
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(bp.CorruptStreamError, match=f"{path.name} does not have"):
        tiny.decode(tiny.encode(PHOTO, 999, bundle=path.parent), bundle=path.parent)
    with pytest.raises(bp.CorruptStreamError, match="was not installed"):
        tiny.fetch(source=path.parent, folder=tmp_path / "new")
    assert not (tmp_path / "new" / path.name).exists()


def test_a_folder_without_a_manifest_must_be_the_published_bundle(aeic, tmp_path):
    (shutil.copytree(aeic, folder := tmp_path / "copy") / "bundle.json").unlink()
    with pytest.raises(bp.CorruptStreamError, match="hash"):
        tiny.Bundle(folder)
    for text in "[]", (aeic / "bundle.json").read_text().replace('"aeic_cdf', '"../aeic_cdf'):
        (folder / "bundle.json").write_text(text)
        with pytest.raises(bp.CorruptStreamError, match="must give a family"):
            tiny.Bundle(folder)


def test_a_send_only_install_says_so_and_can_be_completed(
    run, aeic, aeic_blob, published, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run(f"tiny fetch aeic {aeic} --send-only")
    bundle = tiny.Bundle("aeic")
    assert bundle.can_send and not bundle.can_receive and bundle.encode(PHOTO, 999) == aeic_blob
    with pytest.raises(FileNotFoundError, match=r"cannot receive.*without --send-only"):
        bundle.decode(aeic_blob)
    run(f"tiny fetch aeic {aeic}")
    assert bundle.can_receive and bundle.decode(aeic_blob).shape == (341, 512, 3)


def test_fetching_trusts_no_other_hashes_and_replaces_no_other_bundle(aeic, own, tmp_path):
    with pytest.raises(bp.CorruptStreamError, match="was not installed"):
        tiny.fetch(source=aeic, folder=tmp_path)
    with pytest.raises(FileNotFoundError, match="give a folder that has"):
        tiny.fetch(source=tmp_path / "nowhere", folder=tmp_path)
    shutil.copy(own.folder / manifest.NAME, tmp_path)
    with pytest.raises(FileExistsError, match="another bundle"):
        tiny.fetch(source=aeic, folder=tmp_path)


def test_a_bundle_is_downloaded_once(aeic, tmp_path, monkeypatch):
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

        def copyfile(self, source, target):
            target.write(source.read(1000 if "?" in self.path else -1))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=aeic)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fetch = partial(
            tiny.fetch, source=(url := f"http://127.0.0.1:{server.server_port}/"), folder=tmp_path
        )
        with pytest.raises(bp.CorruptStreamError, match="does not have the hash"):
            fetch()
        with pytest.raises(OSError, match=r"404.*give their folder"):
            fetch(source=url + "elsewhere")
        with pytest.raises(OSError, match="broke off"):
            fetch(source=f"{url}{manifest.AEIC.files['tables'].name}?")
        assert not list(tmp_path.iterdir())
        monkeypatch.setattr(install, "AEIC", manifest.manifest_in(aeic))
        asked.clear()
        fetch(progress=(seen := []).append)
        fetch()
        server.shutdown()
    assert len(asked) == 5 and seen[-1] == 1 and tiny.Bundle(tmp_path).can_receive


def test_the_commands_send_a_photo_through_packets(run, aeic, aeic_blob, monkeypatch):
    Image.fromarray(PHOTO).save("cat.png")
    said = run("tiny encode cat.png cat.bpt")
    assert said.endswith(f"cat.bpt: {min(Path('cat.bpt').stat().st_size, 157)} bytes\n")
    assert "back.png: 512 x 341" in run("tiny decode cat.bpt back.png")
    assert psnr(np.array(Image.open("back.png"))) > 24

    encode = f"tiny encode -q --bundle {aeic} --max-bytes 999 cat.png"
    decode, expected = f"tiny decode --bundle {aeic} -f", tiny.decode(aeic_blob, bundle=aeic)
    text = run(f"{encode} - --packets hex --parity --sender a1b2c3 --number 9")
    packets = tiny.to_packets(aeic_blob, sender=b"\xa1\xb2", number=9, parity=True)
    assert text.split() == [it.hex() for it in packets] and len(packets) > 2
    run(f"{encode} out --packets files --parity")
    Path("out/00.packet").unlink()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    for sources in "-", "out", " ".join(map(str, Path("out").iterdir())):
        run(f"{decode} {sources} back.png")
        assert np.array_equal(Image.open("back.png"), expected)
    Path("out/01.packet").unlink()
    assert "lacks its packets 0, 1" in run(f"{decode} out back.png", fails=True)
    Path("lines").mkdir()
    Path("lines/heard.txt").write_text(text)
    run(f"{decode} lines back.png")
    assert "of 2 photos" in run(f"{decode} lines out back.png", fails=True)
    assert "is for packets" in run(f"{encode} x.packet", fails=True)
    assert "only packets" in run(f"{encode} . --packets files -f", fails=True)
    assert "need --packets" in run(f"{encode} x --parity", fails=True)


@pytest.mark.parametrize("suffix", [".packet", ""])
@pytest.mark.parametrize("sender", [b"Kz", b"a1"])
def test_a_short_packet_is_not_taken_for_text(tmp_path, suffix, sender):
    blob = bytes(316) + b"ok"
    for index, packet in enumerate(tiny.to_packets(blob, sender=sender, number=65)):
        (tmp_path / f"{index}{suffix}").write_bytes(packet)
    assert packet == sender + b"A#ok" and read_photo([str(tmp_path)], False) == blob
    with pytest.raises(bp.CorruptStreamError, match="given alone"):
        read_photo([str(tmp_path), str(FOLDER / "1600.bpt")], False)


@pytest.mark.parametrize(
    "written",
    [
        lambda it: it,
        lambda it: it.hex().encode(),
        lambda it: f"\ufeff# heard at noon, café\r\n\r\n{it.hex(' ').upper()} \r\n".encode(),
        lambda it: f"{it.hex(':')}\r".encode("utf-16"),
        lambda it: f"0x{it.hex()}  # caf\xe9\n".encode("latin-1"),
    ],
)
def test_a_packet_is_read_however_it_was_saved(run, blob, written):
    Path("heard").write_bytes(written(tiny.to_packets(blob, number=1)[0]))
    assert "512 x 341" in run("tiny decode heard back.png --packets")
    Path("heard").write_text("a1b2\nhello\n")
    assert "line 2 of heard" in run("tiny decode heard other.png", fails=True)


def test_a_fitted_image_is_sent_to_its_own_command(run):
    shutil.copy(FOLDER.parent / "images/column.bpi", "picture")
    assert "use `boundpack image decode`" in run("tiny decode picture back.png", fails=True)


if __name__ == "__main__":
    FOLDER.mkdir()
    for size in SIZES:
        (FOLDER / f"{size}.bpt").write_bytes(tiny.encode(PHOTO, size))
    (FOLDER / "latents.json").write_text(json.dumps(latent_digests(tiny.Bundle()), indent=2) + "\n")
    (FOLDER / "tall.bpt").write_bytes(tiny.encode(np.rot90(PHOTO), 200))
    for name in ("157", "tall"):
        pixels = tiny.decode((FOLDER / f"{name}.bpt").read_bytes())
        Image.fromarray(pixels[::16, ::16]).save(FOLDER / f"{name}-512.png")
