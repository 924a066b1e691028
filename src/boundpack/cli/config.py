"""`boundpack config`."""

import os
import re
from pathlib import Path
from typing import Any

import click

from .. import _native
from ..adapters.chunks import Settings
from ..adapters.hdf5_parameters import FILTER_ID, pack
from . import arguments
from .tables import print_json


def _as_word(path: Path) -> str:
    """For make, CMake or a shell's `eval`, with spaces escaped as pkg-config does."""
    return re.sub(r"""([\s"'\\])""", r"\\\1", path.as_posix())


def places() -> dict[str, str]:
    package = Path(_native.__file__).parent
    lib, include = package / "lib", package / "include"
    rpath = "" if os.name == "nt" else f" -Wl,-rpath,{_as_word(lib)}"
    return {
        "plugin_dir": str(lib / "hdf5" / "plugin"),
        "cflags": f"-I{_as_word(include)}",
        "libs": f"-L{_as_word(lib)}{rpath} -lboundpack",
        "fortran": str(include / "boundpack.f90"),
        "js": str(package / "web" / "boundpack.mjs"),
    }


@click.command(short_help="Tell other programs where the library and the plugin are.")
@click.option("--plugin-dir", is_flag=True, help="The folder for HDF5_PLUGIN_PATH.")
@click.option("--cflags", is_flag=True, help="A C compiler's flags.")
@click.option("--libs", is_flag=True, help="A linker's flags.")
@click.option("--fortran", is_flag=True, help="The source of the Fortran module.")
@click.option("--js", is_flag=True, help="The JavaScript module, for browsers and Node.")
@click.option("--nccopy", is_flag=True, help="The filter, as nccopy's -F takes it.")
@click.option("--h5repack", is_flag=True, help="The filter, as h5repack's -f takes it.")
@click.option("--abs-error", type=float, help="The filter's bound, in stored units; else lossless.")
@click.option("--keep", type=arguments.number, multiple=True, help="A value to keep; repeatable.")
@arguments.json_option
def config(abs_error: float | None, keep: tuple[float, ...], as_json: bool, **asked: Any) -> None:
    """Prints what is asked for on one line, or else everything."""
    words = ",".join(map(str, packed := pack(Settings(abs_error=abs_error, keep=keep))))
    said = places() | {
        "nccopy": f"{FILTER_ID},{words}",
        "h5repack": f"UD={FILTER_ID},0,{len(packed)},{words}",
    }
    chosen = {name: text for name, text in said.items() if asked[name]}
    if as_json:
        print_json(chosen or said)
    elif chosen:
        click.echo(" ".join(chosen.values()))
    else:
        for name, text in said.items():
            click.echo(f"--{name.replace('_', '-'):12}{text}")
