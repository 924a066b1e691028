"""How the built-in bundle's pictures look: smooth where the photo is, and grey if it is."""

import shutil

import numpy as np
import onnx
import pytest
from PIL import Image
from skimage import data
from support import GOLDEN

from boundpack import tiny
from boundpack.tiny import manifest
from boundpack.tiny.search import Search

CAMERA = data.camera()


@pytest.fixture(scope="module")
def own():
    with tiny.Bundle(threads=1) as bundle:
        yield bundle


def spread(pixels):
    return np.ptp(pixels, axis=2).max()


def rms(x):
    return np.sqrt(np.mean(np.square(x, dtype=float)))


def weave(pixels):
    """What repeats from each latent's 32 x 32 pixels to the next's, apart from a slope."""
    tile = pixels[32:-32, 32:-32].reshape(14, 32, 14, 32, 3).mean(axis=(0, 2))
    return max(rms(np.diff(tile, 2, axis)) for axis in (0, 1))


def test_a_smooth_photo_comes_back_without_a_pattern(own):
    y, x, channel = np.ogrid[:512, :512, :3]
    photo = (128 + 100 * np.cos(x / 70 + channel) * np.sin(y / 50 - 2 * channel)).astype("u1")
    decoded = own.decode(own.encode(photo))
    assert weave(decoded) < 0.1 and rms(decoded - photo.astype(float)) < 12


def test_a_flat_colour_is_flat_into_the_corners(own):
    color = 30, 60, 200
    decoded = own.decode(own.encode(np.full((9, 9, 3), color, "u1"), 400))
    assert weave(decoded) < 0.1 and np.abs(decoded - color).max() < 18


@pytest.mark.parametrize(
    ("photo", "size", "most_error"),
    [
        (CAMERA, 1600, 13),
        (np.dstack([CAMERA.clip(0, 253) + it for it in (0, 2, 1)]), 100, 22),
    ],
    ids=["one channel", "three that nearly agree"],
)
def test_a_grey_photo_comes_back_grey(own, photo, size, most_error):
    decoded = own.synthesize(own.receive(own.encode(photo, size)).latent, (300, 400))
    expected = np.array(Image.fromarray(CAMERA).resize((400, 300), Image.LANCZOS), float)
    assert spread(decoded) == 0 and rms(decoded[..., 0] - expected) < most_error


def test_a_grey_photo_from_a_sender_that_ignored_tint_comes_back_grey(own):
    assert spread(own.decode((GOLDEN / "tiny/grey.bpt").read_bytes())) == 0


def test_a_sender_keeps_no_stream_that_would_tint_a_grey_photo(own, monkeypatch):
    """The search starts from a red photo's latents, and may only shrink them."""
    guess, red = Search._guess, np.array([0.6, -0.6, -0.6], "f4")[:, None, None]

    def red_guess(self):
        image, self._image = self._image, red
        found, self._image = guess(self), image
        return found

    monkeypatch.setattr(Search, "_guess", red_guess)
    monkeypatch.setattr(Search, "_descend", lambda self, latents: 100)
    assert spread(own.decode(own.encode(np.full((9, 9, 3), (100, 100, 110), "u1")))) > 100
    assert spread(own.decode(own.encode(np.full((9, 9), 100, "u1")))) == 0


def test_a_bundle_that_tints_every_stream_says_so(own, monkeypatch):
    run = Search._run
    monkeypatch.setattr(Search, "_run", lambda *a, **k: run(*a, **k) | {"error": np.inf})
    with pytest.raises(ValueError, match="cannot keep a grey photo grey"):
        own.encode(CAMERA, 1)


def test_one_spot_of_colour_is_kept(own):
    photo = np.dstack([CAMERA] * 3)
    photo[60:110, 380:430] = 200, 30, 30
    red, green, blue = own.decode(own.encode(photo))[85, 405]
    assert red > 150 and max(green, blue) < 80


def test_a_bundle_whose_synthesis_has_256_pixels_decodes(own, tmp_path):
    folder = shutil.copytree(own.folder, tmp_path / "bundle")
    graph = """<ir_version: 8, opset_import: ["" : 17]>
        blocks (float[1,48,16,16] y_hat) => (float[1,3,256,256] image)
        <int64[3] first = {0, 0, 0}, float[4] by16 = {1, 1, 16, 16}> {
            three = Gather<axis = 1>(y_hat, first)
            image = Resize(three, "", by16) }"""
    onnx.save(onnx.parser.parse_model(graph), path := folder / "synthesis.onnx")
    files = manifest.manifest_in(folder).files | {"synthesis": manifest.File.of(path)}
    (folder / manifest.NAME).write_text(manifest.Manifest("boundpack", files).to_json())
    decoded = tiny.Bundle(folder).synthesize(np.full((48, 16, 16), 0.6), (341, 512))
    assert decoded.shape == (341, 512, 3) and (decoded == 204).all()
