"""Sizes of arrays with a plain structure, beside SZ3, pcodec and shuffle with Zstandard."""

import numcodecs
import numpy as np
from pcodec import ChunkConfig, standalone
from peers import sz3
from scipy.ndimage import zoom

import boundpack as bp

RANDOM, N = np.random.default_rng(0), 1 << 18
FIELD = (280 + 20 * np.sin(np.linalg.norm(np.mgrid[:32, :128, :128], axis=0) / 15)).astype("f4")


def noise(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def spiked(count, low, high):
    x = FIELD.copy()
    x.flat[RANDOM.integers(0, x.size, count)] = RANDOM.uniform(low, high, count)
    return x


def upsampled(x, factor, order=1):
    return zoom(x, [((n - 1) * factor + 1) / n for n in x.shape], order=order)


def arrays():
    """Each with its kind, its name and an absolute bound."""
    yield "spikes", "far", spiked(60, 1e4, 1e6), 0.1
    yield "spikes", "near", spiked(60, 320, 400), 0.1
    yield "spikes", "within the range", spiked(60, 260, 300), 0.1
    yield "spikes", "one in a hundred", spiked(5000, 1e4, 1e6), 0.1
    yield "repeats", "fourth axis", np.tile(noise(8, 64, 64), (8, 1, 1, 1)), 1e-3
    yield "repeats", "rows", np.tile(noise(512), (512, 1)), 1e-3
    yield "repeats", "tiles", np.tile(noise(50, 70), (9, 8)), 1e-3
    yield "repeats", "period", np.tile(noise(1000), 260), 1e-3
    yield "repeats", "short period", np.tile(noise(7), 37_000), 1e-3
    yield "repeats", "frames", noise(6, 64, 64)[RANDOM.integers(0, 6, 64)], 1e-3
    yield "repeats", "mirrored", np.pad(noise(256, 256), [(0, 256), (0, 0)], "symmetric"), 1e-3
    gaps = np.cumsum(1 + (RANDOM.random(N) < 1e-3) * RANDOM.integers(1, 100, N))
    yield "even spacing", "timestamps", 1.7e9 + np.arange(N) * 0.1, 1e-6
    yield "even spacing", "with gaps", 1.7e9 + gaps * 0.1, 1e-6
    yield "even spacing", "linspace", np.linspace(-1, 1, N), 1e-9
    yield "even spacing", "float32", np.arange(N, dtype="f4") * np.float32(0.1), 1e-3
    yield "even spacing", "divided", np.arange(N).reshape(512, -1) / 10, 1e-9
    yield "even spacing", "integers", np.arange(N) * 60 + 10**9, 1
    track = np.cumsum(np.cumsum(RANDOM.normal(size=(N, 3)) * 1e-6, 0), 0) + np.array([0, 500, 9000])
    table = np.stack([np.arange(N) / 2, noise(N) * 100, RANDOM.integers(0, 3, N)])
    yield "unlike components", "track", track.astype("f4"), 1e-3
    yield "unlike components", "columns", table.T.copy(), 1e-2
    yield "unlike components", "rows", table, 1e-2
    yield "huge range", "noise", np.exp(10 * noise(512, 512)), 1e-3
    yield "huge range", "smooth", 10 ** (20 * upsampled(noise(33, 33), 16, 3).clip(-1.5, 1.5)), 1e-3
    yield "upsampled", "nearest", np.kron(noise(16, 25, 25), np.ones((3, 5, 5), "f4")), 1e-3
    yield "upsampled", "nearest, by 5.3", zoom(noise(100, 100), 5.3, order=0), 1e-3
    yield "upsampled", "held", np.repeat(noise(N // 20), RANDOM.integers(1, 40, N // 20)), 1e-3
    yield "upsampled", "linear, by 8", upsampled(noise(65, 65), 8), 1e-3
    yield "upsampled", "linear, by 5", upsampled(noise(101, 101), 5), 1e-3
    yield "upsampled", "linear, a line", upsampled(noise(30_000), 10), 1e-3
    yield "upsampled", "cubic", upsampled(noise(128, 128), 4, 3), 1e-3


def main():
    print("Over the best peer's size plus 160 bytes, so that 1.25 is 1.25 times it and 200 bytes.")
    print(f"{'':38}{'lossless':>9}{'lossy':>7}")
    for kind, name, x, bound in arrays():
        shuffled = numcodecs.Zstd(3).encode(numcodecs.Shuffle(x.itemsize).encode(x))
        exact = min(len(shuffled), len(standalone.simple_compress(x.ravel(), ChunkConfig())))
        lossless, lossy = bp.compress(x), bp.compress(x, abs_error=bound)
        assert bp.decompress(lossless).tobytes() == x.tobytes()
        assert abs(bp.decompress(lossy) - x.astype("f8")).max() <= bound
        best = min(exact, len(sz3(x, bound)))
        ratios = len(lossless) / (exact + 160), len(lossy) / (best + 160)
        print(f"{kind:19}{name:19}{ratios[0]:9.2f}{ratios[1]:7.2f}")


if __name__ == "__main__":
    main()
