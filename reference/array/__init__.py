"""A slow decoder, written for reading beside docs/format.md, that judges the fast ones.

It shares no code with them, but for the IR's reader and interpreter, and uses integers only. It
verifies checksums and how blocks end, but takes the format's limits on trust, so it is not for
streams from strangers.
"""

from .stream import decode, stored_overviews

__all__ = ["decode", "stored_overviews"]
