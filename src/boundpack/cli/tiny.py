"""`boundpack tiny`."""

import sys
from pathlib import Path
from typing import Any

import click

from .. import remote
from .. import tiny as codec
from .._util.atomic import atomic_file, atomic_path
from ..datasets.outputs import check_output
from ..tiny.family import LONGER_SIDE
from .arguments import json_option, output_options
from .messages import progress_line
from .packet_files import SUFFIX, read_photo
from .pictures import format_of, opened_picture, refuse_picture_name, save_picture
from .tables import report

_bundle_option = click.option("--bundle", help="aeic, or a folder; by default the built-in one.")


def _key(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a key in hex, such as a1b2") from None


@click.command(short_help="Make a photo small enough for a radio.")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@click.option("--max-bytes", type=int, default=157, help="157 by default. A packet holds 158.")
@click.option("--packets", type=click.Choice(["hex", "files"]), help="As lines, or in a folder.")
@click.option("--parity", is_flag=True, help="Add a packet that makes up for any one lost.")
@click.option("--sender", type=_key, default="0000", help="Its public key, in hex.")
@click.option("--number", type=int, help="The photo's, from 0 to 255; by default a random one.")
@_bundle_option
@json_option
@output_options
def encode(
    source: str,
    target: str,
    packets: str | None,
    parity: bool,
    sender: bytes,
    number: int | None,
    as_json: bool,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Encodes any picture that Pillow reads. OUT may be - for standard output."""
    if not packets and (parity or number is not None or any(sender)):
        raise click.UsageError("--parity, --sender and --number need --packets")
    if as_json and target == "-":
        raise click.UsageError("--json needs standard output, so name a file as OUT")
    if packets != "files" and target.lower().endswith(SUFFIX):
        raise ValueError(f"{SUFFIX} is for packets: choose another name, or use --packets files")
    if packets == "files":
        _require_packet_folder(target)
    if target != "-":
        check_output([source], target, force)
        refuse_picture_name(target, ".bpt")
    with opened_picture(source) as picture, progress_line("encoding", quiet) as show:
        picture.draft(None, (LONGER_SIDE,) * 2)  # a large JPEG then loads at a fraction of its size
        blob = codec.encode(picture, progress=show, **options)
    made = codec.to_packets(blob, sender=sender, number=number, parity=parity) if packets else []
    data = "".join(f"{it.hex()}\n" for it in made).encode() if packets else blob
    if packets == "files":
        with atomic_path(target, folder=True, overwrite=force) as draft:
            for index, packet in enumerate(made):
                Path(draft, f"{index:02}{SUFFIX}").write_bytes(packet)
            _require_packet_folder(target)  # again, since other files may have come
    elif target == "-":
        sys.stdout.buffer.write(data)
    else:
        with atomic_file(target, overwrite=force) as file:
            file.write(data)
    if target != "-":
        within = f" in {len(made)} packet{'s' * (len(made) > 1)}" * bool(made)
        text = f"{target}: {len(blob):,} bytes{within}"
        report(as_json, quiet, text, output=target, nbytes=len(blob), packets=len(made))


def _require_packet_folder(target: str) -> None:
    if remote.is_url(target := remote.as_path(target)):
        is_fit = remote.state_of(target) in ("absent", "unfinished")
    else:
        inside = Path(target).iterdir() if Path(target).is_dir() else ()
        is_fit = target != "-" and all(it.suffix == SUFFIX and it.is_file() for it in inside)
    if not is_fit:
        raise ValueError(f"{target} must be a new folder, or one that holds only packets")


@click.command(short_help="Decode a photo, or its packets.")
@click.argument("sources", metavar="IN...", nargs=-1, required=True)
@click.argument("target", metavar="OUT")
@click.option("--packets", is_flag=True, help=f"A lone binary IN is a packet, though no {SUFFIX}.")
@_bundle_option
@json_option
@output_options
def decode(
    sources: list[str],
    target: str,
    packets: bool,
    as_json: bool,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Takes a photo, packets in hex, or packet files or their folder. IN may be -."""
    check_output([it for it in sources if it != "-"], target, force)
    kind, blob = format_of(target), read_photo(sources, packets, options["bundle"])
    with progress_line("decoding", quiet) as show:
        pixels = codec.decode(blob, progress=show, **options)
    with atomic_file(target, overwrite=force) as file:
        save_picture(pixels, None, file, kind)
    height, width = pixels.shape[:2]
    text = f"{target}: {width} x {height}"
    report(as_json, quiet, text, output=target, width=width, height=height)


@click.command(short_help="Install MeshCore's AEIC bundle.")
@click.argument("name", type=click.Choice(["aeic"]))
@click.argument("source", required=False)
@click.option("--folder", help="Where to put it; by default where --bundle aeic looks.")
@click.option("--send-only", is_flag=True, help="Take 68 MB, not 1 GB.")
@click.option("-q", "--quiet", is_flag=True, help="Print only errors.")
@json_option
def fetch(name: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Takes it from Hugging Face, or from SOURCE, a folder or URL, and verifies its hashes."""
    with progress_line("fetching", quiet) as show:
        folder = codec.fetch(name, progress=show, **options)
    report(as_json, quiet, f"{folder}: installed and verified", output=str(folder))


tiny = click.Group("tiny", [encode, decode, fetch], help="Send a photo in a radio packet.")
