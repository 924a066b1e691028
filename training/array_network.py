"""Trains the network that effort="best" ships with.

    pip install netCDF4 iris-sample-data==2.5.2
    python training/array_network.py OUT.bpm

Its examples come from the encoder, so the shipped file comes out to the bit only at commit a1cd6c8.

The real fields are the Met Office's Iris sample data, under the UK Open Government Licence. None of
the fields that the benchmarks measure is among them, nor any other from the same source file.
"""

import argparse
import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import iris_sample_data
import netCDF4
import numpy as np
from synthetic import synthetic_field

from boundpack._util.progress import Progress
from boundpack.array.learned import network
from boundpack.array.learned.descent import UNIT, random_words
from boundpack.array.learned.model import BAND_KINDS, Model, model_bytes
from boundpack.array.learned.train import SPREAD, Collector
from boundpack.array.options import Options
from boundpack.ir import serial

VARIABLES = {
    "A1B_north_america.nc": ["air_temperature"],
    "SOI_Darwin.nc": ["SOI_Darwin"],
    "hybrid_height.nc": ["air_potential_temperature", "surface_altitude"],
    "orca2_votemper.nc": ["votemper"],
    "ostia_monthly.nc": ["surface_temperature"],
    "space_weather.nc": ["Ne"],
    "toa_brightness_stereographic.nc": ["data"],
}
SYNTHETIC_FIELDS = 126
GAINS = (200, 1400)  # of the lanes' corrections; not trained, and half or double does about as well


def arrays() -> Iterator[np.ndarray]:
    for name, variables in VARIABLES.items():
        with netCDF4.Dataset(Path(iris_sample_data.path, name)) as dataset:
            for variable in variables:
                x = dataset[variable][...].astype(np.float32).filled(np.nan).squeeze()
                # Real fields are few, so each also counts in other arrangements.
                yield from (x, x.T, -x[::-1])
                if x.ndim == 3:
                    yield from (x[len(x) // 2], x[: len(x) // 3 * 3].reshape(-1, 3, *x.shape[1:]))
    yield from map(synthetic_field, range(SYNTHETIC_FIELDS))


def first_parameters() -> np.ndarray:
    """Random hidden layers, under a mixture of a narrow and a wide component."""
    layers = []
    for number, (inputs, units) in enumerate(pairwise(network.WIDTHS)):
        uniform = random_words(number, units * (inputs + 1)) / 2**63 - 1
        layers.append(uniform.reshape(units, -1) * math.sqrt(3 / inputs))
        layers[-1][:, 0] = 0.1
    layers[-1] *= 0.1
    layers[-1][:, 0] = 0, 1.3, 0, 0, 1.5
    weights = np.rint(UNIT * np.concatenate([layer.ravel() for layer in layers]))
    return np.tile(np.concatenate([weights, GAINS]).astype(np.int64), (BAND_KINDS, 1))


def trained_parameters() -> np.ndarray:
    collector = Collector(seed=0, max_examples=6_000_000)
    for x in arrays():
        for bound in SPREAD:
            collector.add(x, Options.parse(range_error=bound, effort="best"))
    return collector.fit(first_parameters(), Progress(), max_steps=60_000, rate=0.005, pull=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    out, program = parser.parse_args().out, network.network_program()
    Model(model_bytes(serial.to_bytes(program), trained_parameters())).save(out)


if __name__ == "__main__":
    main()
