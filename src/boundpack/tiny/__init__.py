"""A photo in one radio packet, through pretrained networks on ONNX Runtime."""

from .api import decode, encode
from .bundle import Bundle, Received
from .install import fetch
from .packets import PACKET_BYTES, Message, Reassembler, to_packets

__all__ = [
    "PACKET_BYTES",
    "Bundle",
    "Message",
    "Reassembler",
    "Received",
    "decode",
    "encode",
    "fetch",
    "to_packets",
]
