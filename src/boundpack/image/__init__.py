"""The fitted image codec, for pictures that are encoded once and viewed many times."""

from .api import ImageInfo, PreparedImage, decode, encode, info, prepare

__all__ = ["ImageInfo", "PreparedImage", "decode", "encode", "info", "prepare"]
