"""`boundpack view`."""

import errno
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from posixpath import basename
from typing import Any

import click

from .. import remote
from ..datasets.formats.signatures import identify
from ..datasets.inputs import Choice
from ..errors import Error
from ..viewer.arrays import Arrays, Json
from ..viewer.catalogue import FILE_URL, MODEL_URL, Describer
from ..wire.photos import channels_of
from . import arguments
from .decompress import model_option
from .messages import complain, describe, one_line
from .pictures import opened_picture

_STREAM, _PICTURE = "boundpack", "boundpack image"


@click.command(short_help="Look at a file in the browser, and at what its bound did.")
@click.argument("location", metavar="FILE")
@click.option(
    "--original",
    "originals",
    metavar="FILE",
    multiple=True,
    help="Show it beside FILE, with the errors; repeatable, if FILE joins several.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@arguments.input_options
@model_option
def view(
    location: str,
    originals: tuple[str, ...],
    port: int,
    no_browser: bool,
    models: tuple[str, ...],
    **options: Any,
) -> None:
    """Serves a stream, a dataset or a fitted image to your browser, which decodes what is in view.

    It listens on this machine alone, until you press Ctrl-C. The options for inputs speak of the
    original.
    """
    from ..viewer.server import HOST, Server

    kind, choice = identify(location), arguments.take_choice(options)
    for other in (*originals, *models):
        identify(other)  # which refuses a name that does not exist
    named = {MODEL_URL.format(number): it for number, it in enumerate(models)}
    named |= {FILE_URL: location} if kind in (_STREAM, _PICTURE) else {}
    name = basename(remote.shown(location).replace("\\", "/").rstrip("/"))

    def catalogue(arrays: Arrays) -> Json:
        try:
            said = _describe(Describer(location, arrays), kind, originals, choice, len(models))
        except (Error, ValueError, OSError, ImportError) as error:
            said = {"error": describe(error)}
        return {"name": name} | said

    try:
        server = Server(port, catalogue, named, describe)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise ValueError(f"port {port} is taken or barred: choose another, or none") from None
    with server, suppress(KeyboardInterrupt):
        url = f"http://{HOST}:{server.server_port}/"
        click.echo(one_line(f"{name} is at {url} until you press Ctrl-C"))
        if not no_browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.prepare(_complain_of)
        server.serve_forever()


def _complain_of(catalogue: Json) -> None:
    if fault := catalogue.get("error"):
        complain(fault)


def _describe(
    describer: Describer, kind: str | None, originals: Sequence[str], choice: Choice, models: int
) -> Json:
    if kind != _PICTURE:
        return (describer.stream if kind == _STREAM else describer.dataset)(
            originals, choice, models
        )
    if len(originals) > 1:
        raise ValueError("a picture has one original")
    if not originals:
        return describer.picture(None)
    with opened_picture(originals[0]) as picture:
        return describer.picture(*channels_of(picture)[:2])
