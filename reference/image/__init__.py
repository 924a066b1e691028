"""A plain NumPy decoder, in the order of docs/image-format.md, that judges the fast ones."""

from .decoder import decode, decode_latents
from .stream import parse
from .tables import tables

__all__ = ["decode", "decode_latents", "parse", "tables"]
