"""`boundpack image`."""

import dataclasses
from typing import Any

import click
import numpy as np

from .. import image as codec
from .._util.atomic import atomic_file
from ..datasets.formats.files import reading
from ..datasets.outputs import check_output
from .arguments import json_option, output_options
from .messages import progress_line
from .pictures import (
    exact_format_of,
    opened_picture,
    refuse_picture_name,
    require_alpha,
    save_picture,
)
from .tables import print_json, report


@click.command(short_help="Fit a picture.")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@click.option("--psnr", type=float, help="The least that the PSNR may be, in dB.")
@click.option("--max-bytes", type=int, help="The most that OUT may take.")
@click.option("--quality", type=float, help="From 0 to 100; 60 if no bound is named.")
@click.option("--seconds", type=float, help="The time to spend. More gives a smaller file.")
@click.option("--steps", type=int, help="Instead of --seconds, for a repeatable result.")
@click.option("--device", default="cpu", help="cpu (the default) or cuda.")
@click.option("--lanes", type=int, help="More decode faster on a GPU, and cost bytes.")
@click.option("--tile-size", type=int, default=1024, help="The longest side of a tile.")
@click.option("--seed", type=int, default=0)
@json_option
@output_options
def encode(
    source: str, target: str, as_json: bool, force: bool, quiet: bool, **options: Any
) -> None:
    """Encodes any picture that Pillow reads, by custom to a name that ends in .bpi."""
    check_output([source], target, force)
    refuse_picture_name(target, ".bpi")
    with (
        opened_picture(source) as picture,
        atomic_file(target, overwrite=force) as output,
        progress_line("fitting", quiet) as show,
    ):
        output.write(blob := codec.encode(picture, progress=show, **options))
    found = codec.info(blob)
    rate = 8 * found.nbytes / (found.width * found.height)
    text = f"{target}: {found.nbytes:,} bytes, {rate:.3f} bits per pixel, {found.psnr:.2f} dB"
    fields = {"nbytes": found.nbytes, "bits_per_pixel": rate, "psnr": found.psnr}
    report(as_json, quiet, text, output=target, **fields)


def _rectangle(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if len(parts) != 4 or not all(it.strip().isdecimal() for it in parts):
        raise ValueError(f"{text!r} is not a rectangle such as 100,50,640,480")
    return tuple(map(int, parts))


@click.command(short_help="Decode a fitted picture.")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@click.option("--device", default="cpu", help="cpu (the default), cuda or wgpu.")
@click.option(
    "--crop", type=_rectangle, metavar="X,Y,WIDTH,HEIGHT", help="Decode only this rectangle."
)
@json_option
@output_options
def decode(
    source: str,
    target: str,
    device: str,
    crop: tuple[int, ...] | None,
    threads: int | None,
    as_json: bool,
    force: bool,
    quiet: bool,
) -> None:
    """Writes the format that the name of OUT says, which must be lossless, such as .png."""
    check_output([source], target, force)
    kind = exact_format_of(target)
    with reading(source):
        found = codec.info(source)
    if found.alpha_nbytes:
        require_alpha(kind)
    pixels = np.asarray(codec.decode(source, device=device, crop=crop, threads=threads))
    with atomic_file(target, overwrite=force) as file:
        save_picture(pixels[..., ::3] if found.grey else pixels, found.icc_profile, file, kind)
    height, width, _ = pixels.shape
    report(
        as_json, quiet, f"{target}: {width} x {height}", output=target, width=width, height=height
    )


def describe(source: str, as_json: bool) -> None:
    found = codec.info(source)
    fields = dataclasses.asdict(found)
    fields["icc_profile_nbytes"] = len(fields.pop("icc_profile") or b"")
    if as_json:
        print_json(fields)
        return
    for name, value in fields.items():
        click.echo(f"{name:20}{value}")


image = click.Group("image", [encode, decode], help="Encode and decode pictures.")
