"""Archives 2,000 netCDF files of 1 MB: killed on the way, on two jobs, and beside a larger tree.

python benchmarks/archiving.py [FOLDER] [--only CHECK]     # needs 4 GB of disk there
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import psutil

SHAPE = (10, 96, 128)
RECIPE = (
    '[[rule]]\nmatch = "PREC*"\npointwise_error = 0.02\n[[rule]]\nmatch = "*"\nrange_error = 1e-3'
)
JOBS = 2


def write_tree(count: int) -> None:
    """In two halves, which separate runs can take."""
    rng, (t, y, x) = np.random.default_rng(0), np.indices(SHAPE, sparse=True)
    for number in range(count):
        path = Path(f"src/{number % 2}/{number // 200}/{number}.nc")
        path.parent.mkdir(parents=True, exist_ok=True)
        waves = np.sin(x / 9 + t / 5 + number) * np.cos(y / 7) + rng.normal(0, 0.02, SHAPE)
        with netCDF4.Dataset(path, "w") as file:
            for name, length in zip(dims := ("time", "lat", "lon"), SHAPE):
                file.createDimension(name, length)
                file.createVariable(name, "f8", [name])[:] = np.arange(length)
            file.createVariable("TS", "f4", dims)[:] = 280 + 20 * waves
            file.createVariable("PRECT", "f4", dims)[:] = 1e-7 * np.maximum(waves, 0) ** 3


def start(*words: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "boundpack", *words, "--json", "--quiet"]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def archive(source: str, target: str, jobs: int = JOBS) -> "subprocess.Popen[bytes]":
    return start("archive", source, target, "--recipe=r.toml", f"--jobs={jobs}", "--threads=1")


def result(process: "subprocess.Popen[bytes]") -> dict:
    said = process.communicate()[0]
    if process.returncode:
        sys.exit(f"{process.args} failed")
    return json.loads(said)


def timed(*processes: "subprocess.Popen[bytes]") -> tuple[float, float, float]:
    """Seconds, and the peak megabytes of the first run's own process and of its largest worker."""
    began, own, worker = time.perf_counter(), 0, 0
    first = psutil.Process(processes[0].pid)
    while any(it.poll() is None for it in processes):
        try:
            own = max(own, first.memory_info().rss)
            worker = max([worker, *(it.memory_info().rss for it in first.children())])
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.25)
    seconds = time.perf_counter() - began
    for it in processes:
        result(it)
    return seconds, own / 1e6, worker / 1e6


def outputs() -> dict[str, int]:
    """When each was written."""
    return {str(it): it.stat().st_ctime_ns for it in Path("killed").glob("[01]/*/*.nc")}


def killed_thrice(count: int) -> None:
    written: set[tuple[str, int]] = set()
    for quarter in (1, 2, 3):
        process = archive("src", "killed")
        while len(outputs()) < quarter * count // 4:
            time.sleep(0.3)
        process.kill()
        process.communicate()
        time.sleep(0.5)
        written |= outputs().items()
    last = result(archive("src", "killed"))
    redone = len(written | outputs().items()) - count
    print(f"killed three times: {redone} outputs written twice, of at most {3 * JOBS} in hand")
    began, verified = time.perf_counter(), result(start("verify", "killed"))
    print(f"verified {verified['files']:,} of {count:,} in {time.perf_counter() - began:.1f} s")
    print(f"{last['source_nbytes']:,} -> {last['nbytes']:,} bytes")


def many_small_files(count: int) -> None:
    for number in range(count):
        path = Path(f"small{count}/{number // 1000}/{number}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(number))
    report(f"{count:,} text files", timed(archive(f"small{count}", f"copies{count}")))


def report(what: str, figures: tuple[float, float, float]) -> None:
    print("{}: {:.1f} s; {:.0f} MB, and {:.0f} MB in a worker".format(what, *figures))


def two_jobs(count: int) -> None:
    apart = timed(archive("src/0", "half0", 1), archive("src/1", "half1", 1))
    report("two separate runs", apart)
    report(f"two jobs, {count:,} files", together := timed(archive("src", "whole")))
    print(f"two jobs have {apart[0] / together[0]:.2f} of the speed of two separate runs")
    report("a second run", timed(archive("src", "whole")))


def memory(count: int) -> None:
    report(f"{min(count // 2, 100)} files", timed(archive("src/0/0", "part")))
    many_small_files(5 * count)
    many_small_files(25 * count)


CHECKS = {"kills": killed_thrice, "jobs": two_jobs, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--only", choices=CHECKS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as folder:
        os.chdir(folder)
        Path("r.toml").write_text(RECIPE)
        write_tree(given.files)
        for name in [given.only] if given.only else CHECKS:
            CHECKS[name](given.files)


if __name__ == "__main__":
    main()
