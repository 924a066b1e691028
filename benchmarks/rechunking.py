"""Time and memory to turn maps into time series and back, at 100 MB and at 1 GB.

python benchmarks/rechunking.py [FOLDER]     # needs 4 GB of disk there
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import netCDF4
import numpy as np

PLANE = (192, 288)
STEPS = {"100 MB": 452, "1 GB": 4520}


def write_maps(path: str, steps: int) -> None:
    """Deflated, a time step to a chunk, as models write them."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[: PLANE[0], : PLANE[1]]
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(*it) for it in zip(("time", "y", "x"), (None, *PLANE))]
        maps = file.createVariable("v", "f4", dims, zlib=True, complevel=1, chunksizes=(1, *PLANE))
        for step in range(steps):
            maps[step] = np.sin(x / 20 + step / 9) * np.cos(y / 15) + rng.normal(0, 0.02, PLANE)


def measure(*words: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes of a command."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "boundpack", *words, "--quiet", "--force"])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    results: dict[str, list[tuple[float, float, float]]] = {}
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as folder:
        os.chdir(folder)
        for steps in STEPS.values():
            write_maps("maps.nc", steps)
            jobs = {
                "maps to series": f"compress maps.nc s.zarr --abs-error 0.01 --chunks time={steps}",
                "series to maps": "compress s.zarr m.zarr --chunks time=1",
                "series to npy": "decompress s.zarr out.npy",
            }
            for name, line in jobs.items():
                results.setdefault(name, []).append(measure(*line.split()))
    for name, (small, large) in results.items():
        print(
            f"{name}: {small[0]:.1f} s, then {large[0]:.1f} s: {large[0] / small[0]:.1f} times "
            f"({large[1] / small[1]:.1f} in CPU time); {small[2]:.0f} MB, then {large[2]:.0f} MB"
        )


if __name__ == "__main__":
    main()
