"""Colour spaces of three primaries and tone curves, to and from ICC profiles (ICC.1:2010)."""

import struct
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_D50 = np.array([0.9642, 1.0, 0.8249])  # the white of a profile's XYZ
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_HEADER_BYTES, _MAX_TAGS = 128, 100
_COLORANTS, _CURVES = (b"rXYZ", b"gXYZ", b"bXYZ"), (b"rTRC", b"gTRC", b"bTRC")
_PARAMETERS = 1, 3, 4, 5, 7  # of each kind of parametric curve
_LEVELS = np.linspace(0, 1, 256)


def _fixed(numbers: ArrayLike) -> bytes:
    return np.array(np.rint(np.ravel(numbers) * 65536), ">i4").tobytes()


def _unfixed(data: bytes, start: int, count: int) -> Floats:
    return np.array(np.frombuffer(data, ">i4", count, start) / 65536, np.float64)


def parametric_curve(*parameters: float) -> bytes:
    """A power g alone; or g, a, b, c, d, for (a x + b)^g from d on and c x below."""
    return b"para" + struct.pack(">4xH2x", _PARAMETERS.index(len(parameters))) + _fixed(parameters)


def sampled_curve(light: ArrayLike) -> bytes:
    samples = np.array(np.rint(np.ravel(light) * 65535), ">u2")
    return b"curv" + struct.pack(">4xI", len(samples)) + samples.tobytes()


def light_of(curve: bytes, levels: Floats) -> Floats:
    """Both run from 0 to 1."""
    if curve.startswith(b"curv"):
        samples = np.frombuffer(curve, ">u2", int.from_bytes(curve[8:12]), 12)
        if len(samples) < 2:
            return levels ** (samples[0] / 256 if len(samples) else 1.0)
        return np.array(np.interp(levels, np.linspace(0, 1, len(samples)), samples / 65535))
    if not curve.startswith(b"para") or (kind := int.from_bytes(curve[8:10])) >= len(_PARAMETERS):
        raise ValueError("a tone curve is of an unknown kind")
    given = _unfixed(curve, 12, _PARAMETERS[kind])
    g, a, b, c, d, e, f = np.append(given, [1, 1, 0, 0, 0, 0, 0][len(given) :])
    with np.errstate(all="ignore"):
        power = np.maximum(a * levels + b, 0) ** g
    light: Floats = power + c if kind < 3 else np.where(levels >= d, power + e, c * levels + f)
    return np.clip(light, 0, 1)


def srgb_levels(light: Floats) -> Floats:
    light = np.clip(light, 0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _adaptation(white: Floats) -> Floats:
    gains = (_BRADFORD @ _D50) / (_BRADFORD @ white)
    return np.array(np.linalg.inv(_BRADFORD) @ np.diag(gains) @ _BRADFORD, np.float64)


class Space(NamedTuple):
    colorants: Floats  # the matrix from red, green and blue light to XYZ under D50
    curves: tuple[bytes, ...]  # of those three, as a profile has them
    adaptation: Floats = np.eye(3)  # which took its own white to D50

    @classmethod
    def of(cls, chromaticities: ArrayLike, curve: bytes) -> Self:
        """From x and y of white, red, green and blue."""
        x, y = np.array(chromaticities, float).reshape(4, 2).T
        points = np.array([x, y, 1 - x - y])
        if not (y[0] > 0.01 and abs(points).max() < 2 and abs(np.linalg.det(points[:, 1:])) > 1e-4):
            raise ValueError("its primaries and white span no colours")
        white, primaries = points[:, 0] / y[0], points[:, 1:]
        if (_BRADFORD @ white).min() < 0.01:
            raise ValueError("its white is no colour")
        adaptation = _adaptation(white)
        return cls(
            adaptation @ (primaries * np.linalg.solve(primaries, white)), (curve,) * 3, adaptation
        )

    @classmethod
    def parse(cls, profile: bytes) -> Self | None:
        """None for a profile of another kind, such as one of tables, and for a damaged one."""
        count = min(int.from_bytes(profile[_HEADER_BYTES:][:4]), _MAX_TAGS)
        try:
            entries = struct.iter_unpack(">4s2I", profile[_HEADER_BYTES + 4 :][: 12 * count])
            tags = {name: slice(at, at + size) for name, at, size in entries}
            if profile[20:24] != b"XYZ " or b"A2B0" in tags:
                return None
            if profile[16:20] == b"GRAY":
                space = cls(SRGB.colorants, (profile[tags[b"kTRC"]],) * 3)
            else:
                columns = [_unfixed(profile[tags[it]], 8, 3) for it in _COLORANTS]
                space = cls(np.transpose(columns), tuple(profile[tags[it]] for it in _CURVES))
            space.light(_LEVELS)
        except (KeyError, ValueError, struct.error):
            return None
        return space

    def light(self, levels: Floats) -> Floats:
        """A row for each of red, green and blue."""
        return np.array([light_of(it, levels) for it in self.curves])

    def resembles(self, other: "Space", grey: bool = False) -> bool:
        """To about a level of 8 bits, as the many profiles of one space do."""
        ours, theirs = (srgb_levels(it.light(_LEVELS)) for it in (self, other))
        same_primaries = grey or abs(self.colorants - other.colorants).max() < 0.002
        return bool(same_primaries and abs(ours - theirs).max() < 1 / 255)

    def profile(self, grey: bool) -> bytes:
        def xyz(values: Floats) -> bytes:
            return b"XYZ " + bytes(4) + _fixed(values)

        def text(words: str) -> bytes:
            data = words.encode("utf-16-be")
            return b"mluc" + struct.pack(">4x2I4s2I", 1, 12, b"enUS", len(data), 28) + data

        tags = {b"desc": text("From tags"), b"cprt": text("None"), b"wtpt": xyz(_D50)}
        tags[b"chad"] = b"sf32" + bytes(4) + _fixed(self.adaptation)
        if grey:
            tags[b"kTRC"] = self.curves[1]
        else:
            tags |= zip(_COLORANTS, map(xyz, self.colorants.T))
            tags |= zip(_CURVES, self.curves)
        start, body, table = _HEADER_BYTES + 4 + 12 * len(tags), b"", b""
        places = dict[bytes, int]()  # so that equal curves are stored once
        for name, data in tags.items():
            if data not in places:
                places[data] = start + len(body)
                body += data + bytes(-len(data) % 4)
            table += struct.pack(">4s2I", name, places[data], len(data))
        kinds = b"mntr" + (b"GRAY" if grey else b"RGB ") + b"XYZ "
        version, date = 0x04300000, (2000, 1, 1)  # fixed, so that the same picture has one stream
        header = struct.pack(">I4xI12s3H6x4s28x", start + len(body), version, kinds, *date, b"acsp")
        header = (header + _fixed(_D50)).ljust(_HEADER_BYTES, b"\0")
        return header + len(tags).to_bytes(4) + table + body


SRGB_PRIMARIES = 0.3127, 0.3290, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06
SRGB_CURVE = parametric_curve(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
SRGB = Space.of(SRGB_PRIMARIES, SRGB_CURVE)
