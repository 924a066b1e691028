"""Checks an installed wheel, with nothing but its own dependencies."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import boundpack as bp

x = np.sin(np.arange(60_000).reshape(200, 300) / 50)
assert 0 < abs(bp.decompress(bp.compress(x, abs_error=0.01)) - x).max() <= 0.01

places = json.loads(
    subprocess.check_output([sys.executable, "-m", "boundpack", "config", "--json"])
)
assert Path(places["fortran"]).with_suffix(".h").is_file()
(plugin,) = Path(places["plugin_dir"]).iterdir()
assert ctypes.CDLL(str(plugin)).H5PLget_plugin_type() == 0
