"""Copies the tutorial's three netCDF files into a folder. Needs the `samples` extra.

python examples/sample_data.py FOLDER
"""

import argparse
import shutil
from pathlib import Path

import iris_sample_data

NAMES = ("A1B_north_america.nc", "E1_north_america.nc", "ostia_monthly.nc")

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)
for name in NAMES:
    shutil.copy2(Path(iris_sample_data.path, name), folder)
