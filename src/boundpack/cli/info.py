"""`boundpack info`."""

import dataclasses
import json
import os
from typing import Any

import click

from .._util.sources import is_url
from ..array.info import Info
from ..array.info import info as read_info
from ..datasets.formats import catalogue
from ..datasets.formats.files import Files
from ..datasets.formats.loss import Loss, declared, loss_of
from ..datasets.formats.signatures import identify
from ..datasets.formats.stream import total_loss
from .image import describe as describe_image
from .messages import one_line
from .tables import bound_text, print_bound_details, print_json, print_table


def error_reached(stream: Info, scale: float = 1, total: Loss | None = None) -> str:
    """`total` is the bound against the first original, if there was loss before this stream."""
    if total:
        own = "no new error" if stream.mode == "lossless" else error_reached(stream, scale)
        return f"{own}; with the earlier loss, {total.rounded} in all"
    if stream.mode == "lossless":
        return "lossless"
    figures = [f"max error {stream.max_error * scale:.6g}", f"RMSE {stream.rmse * scale:.6g}"]
    if stream.max_pointwise_error is not None:
        figures.append(f"max pointwise error {stream.max_pointwise_error:.6g}")
    if stream.psnr is not None:
        figures.append(f"PSNR {stream.psnr:.2f} dB")
    return ", ".join(figures)


def _bound(stream: Info) -> str:
    text = "none" if stream.mode == "lossless" else f"{stream.mode} {stream.bound:.15g}"
    if stream.mode == "range_error":
        text += f" (abs_error {stream.abs_error:.6g})"
    if stream.floor:
        text += f" (floor {stream.floor:.6g})"
    return text + ", rewritable" * stream.rewritable


def _describe_dataset(source: str, as_json: bool) -> None:
    rows: dict[str, dict[str, Any]] = {}
    with Files() as files:
        dataset, _ = catalogue.read(source, files)
        for name, it in dataset.variables.items():
            known = declared(it)
            mode, bound = known[:2] if it.stored or loss_of(it) else (None, None)
            rows[name] = {
                "dtype": str(it.dtype),
                "shape": it.shape,
                "chunks": it.grain,
                "mode": mode,
                "bound": bound,
                "raw_nbytes": it.nbytes,
                "nbytes": it.stored_size and it.stored_size(files),
                "detail": known.detail(it.dims),
            }
    if as_json:
        print_json({"variables": rows, "unreadable": dataset.obstacles})
        return
    print_table(
        ("variable", "dtype", "shape", "chunks", "bound", "bytes", "stored"),
        [
            (
                *(name, it["dtype"], it["shape"], it["chunks"]),
                *(
                    bound_text(it["mode"], it["bound"]),
                    it["raw_nbytes"],
                    it["nbytes"],
                ),
            )
            for name, it in rows.items()
        ],
    )
    print_bound_details({name: it["detail"] for name, it in rows.items()})
    for path, reason in dataset.obstacles.items():
        click.echo(one_line(f"{path} cannot be read: {reason}"))


@click.command(short_help="Describe a compressed file.")
@click.argument("source", metavar="IN")
@click.option("--json", "as_json", is_flag=True, help="Print JSON. An infinite PSNR is null.")
def info(source: str, as_json: bool) -> None:
    """Describes a compressed array, dataset or image without decoding it, or names a model file."""
    kind = identify(source) if is_url(source) or os.path.exists(source) else None
    if kind in ("Zarr", "HDF5", "GRIB"):
        _describe_dataset(source, as_json)
        return
    if kind == "boundpack image":
        describe_image(source, as_json)
        return
    if kind == "boundpack model":
        from ..array.learned.model import Model

        fingerprint = Model.load(source).fingerprint
        click.echo(json.dumps({"model": fingerprint}) if as_json else f"{'model':12}{fingerprint}")
        return
    if kind is None and source.lower().endswith(".bpt"):
        raise ValueError(f"{source} is named as a packet photo: use `boundpack tiny decode`")
    stream, total = read_info(source), total_loss(source)
    if as_json:
        fields = dataclasses.asdict(stream) | {"dtype": str(stream.dtype), "ratio": stream.ratio}
        print_json(fields | (dict(zip(("mode", "bound"), total.bound)) if total else {}))
        return
    parts = ", ".join(f"{count} {kind}" for kind, count in stream.parts.items())
    models = ", ".join(f"{name} in {count} of the parts" for name, count in stream.models.items())
    rows = {
        "dtype": f"{stream.dtype}" + ", masked" * stream.masked,
        "shape": stream.shape,
        "bound": str(total) if total else _bound(stream),
        "reached": error_reached(stream, total=total),
        "size": f"{stream.nbytes:,} bytes of {stream.raw_nbytes:,}, ratio {stream.ratio:.2f}",
        "parts": f"{parts}, of shape {stream.part_shape}" if parts else "none",
        **({"model": models} if models else {}),
        **{name: f"{size:,} bytes" for name, size in stream.sections.items()},
    }
    for name, value in rows.items():
        click.echo(f"{name:12}{value}")
