"""`boundpack info`."""

import dataclasses
import json
import math
import os
from pathlib import Path

import click

from ..array.info import Info
from ..array.info import info as read_info
from ..formats import identify


def error_reached(stream: Info) -> str:
    if stream.mode == "lossless":
        return "lossless"
    figures = [f"max error {stream.max_error:.6g}", f"RMSE {stream.rmse:.6g}"]
    if stream.max_pointwise_error is not None:
        figures.append(f"max pointwise error {stream.max_pointwise_error:.6g}")
    if stream.psnr is not None:
        figures.append(f"PSNR {stream.psnr:.2f} dB")
    return ", ".join(figures)


def _bound(stream: Info) -> str:
    text = "none" if stream.mode == "lossless" else f"{stream.mode} {stream.bound:.15g}"
    if stream.mode == "range_error":
        text += f" (abs_error {stream.abs_error:.6g})"
    return text + ", rewritable" * stream.rewritable


@click.command(short_help="Describe a stream.")
@click.argument("source", metavar="IN")
@click.option("--json", "as_json", is_flag=True, help="Print JSON. An infinite PSNR is null.")
def info(source: str, as_json: bool) -> None:
    """Describes a compressed file or URL without decoding it, or names a model file."""
    if os.path.isfile(source) and identify(Path(source)) == "boundpack model":
        from ..array.learned.model import Model

        fingerprint = Model.load(source).fingerprint
        click.echo(json.dumps({"model": fingerprint}) if as_json else f"{'model':12}{fingerprint}")
        return
    stream = read_info(source)
    if as_json:
        fields = dataclasses.asdict(stream) | {"dtype": str(stream.dtype), "ratio": stream.ratio}
        click.echo(json.dumps({k: None if v == math.inf else v for k, v in fields.items()}))
        return
    parts = ", ".join(f"{count} {kind}" for kind, count in stream.parts.items())
    models = ", ".join(f"{name} in {count} of the parts" for name, count in stream.models.items())
    rows = {
        "dtype": f"{stream.dtype}" + ", masked" * stream.masked,
        "shape": stream.shape,
        "bound": _bound(stream),
        "reached": error_reached(stream),
        "size": f"{stream.nbytes:,} bytes of {stream.raw_nbytes:,}, ratio {stream.ratio:.2f}",
        "parts": f"{parts}, of shape {stream.part_shape}" if parts else "none",
        **({"model": models} if models else {}),
        **{name: f"{size:,} bytes" for name, size in stream.sections.items()},
    }
    for name, value in rows.items():
        click.echo(f"{name:12}{value}")
