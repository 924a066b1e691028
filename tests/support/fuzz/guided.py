"""Runs one target under libFuzzer for tests/parsers/fuzz, or with no arguments lists them."""

import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["boundpack"]):
    import boundpack as bp

    from . import TARGETS, target

    if len(sys.argv) == 1:
        sys.exit(print(*TARGETS))
    name, folder, seconds, *more = sys.argv[1:]
    chosen = target(name)
    (corpus := Path(folder)).mkdir(exist_ok=True)
    for number, seed in enumerate(chosen.seeds()):
        (corpus / f"seed{number}").write_bytes(seed)
        chosen.check(seed)  # which loads the modules that it needs


def attempt(data):
    with suppress(bp.Error):
        chosen.check(data)


warnings.simplefilter("error")
limits = ["-timeout=20", "-malloc_limit_mb=512", "-rss_limit_mb=4096", f"-max_total_time={seconds}"]
atheris.Setup([name, *limits, f"-artifact_prefix={folder}-", *(more or [folder])], attempt)
atheris.Fuzz()
