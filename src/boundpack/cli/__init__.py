"""The `boundpack` command."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

import click

from .. import __version__
from ..errors import Error
from .advise import advise
from .archive import archive, restore
from .compare import compare
from .compress import compress
from .config import config
from .decompress import decompress
from .devices import devices
from .image import image
from .info import info
from .messages import describe, warn
from .tiny import tiny
from .train import train
from .verify import verify
from .view import view

# Slurm, PBS, LSF and Grid Engine warn of a job's end with one of these.
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM", "SIGQUIT")


@click.group(
    commands=[
        *(advise, archive, verify, restore, compress, decompress, compare, view),
        *(info, config, train, devices, image, tiny),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="boundpack")
def command() -> None:
    """Compresses numerical arrays under a bound that always holds."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. Whatever the user can put right gets one line."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            status: int | None = command(arguments, "boundpack", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.Abort:
        click.echo("boundpack: interrupted", err=True)
        return 130
    except (
        click.ClickException,
        Error,
        ValueError,
        TypeError,
        OSError,
        ImportError,
        MemoryError,
    ) as error:
        click.echo(f"boundpack: {describe(error)}", err=True)
        return getattr(error, "exit_code", 1)
    return status or 0


def main() -> None:
    # Unwinding removes a half-written output; the default handler would leave it behind.
    for name in _ENDING_SIGNALS:
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    # Zarr goes on with a call's other chunks after the call has raised. asyncio would log each one
    # that fails too, and an orderly exit would print a traceback for each one left undone.
    logging.getLogger("asyncio").disabled = True
    try:
        status = run()
    except KeyboardInterrupt:
        status = 130
    except SystemExit as stop:
        status = int(stop.code or 0)
    if status and "zarr" in sys.modules:
        os._exit(status)
    sys.exit(status)
