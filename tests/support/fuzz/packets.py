"""Radio packets, as a mesh would deliver them."""

from boundpack import tiny
from boundpack.errors import expect
from boundpack.tiny.packets import BODY_BYTES, MAX_PACKETS

from . import SEPARATOR


def seeds():
    for size in (1, 158, 400):
        packets = tiny.to_packets(bytes(it % 251 for it in range(size)), number=7, parity=True)
        yield from map(SEPARATOR.join, (packets, packets[:0:-1], packets * 2))


def check(data):
    radio, messages = tiny.Reassembler(own=b"me", patience=9, capacity=2), []
    for now, packet in enumerate(data.split(SEPARATOR)):
        messages += filter(None, [radio.add(packet, now=now)])
        assert len(radio.missing) <= 2 and all(radio.missing.values())
    assert all(0 < len(it.blob) <= BODY_BYTES * MAX_PACKETS for it in messages)
    expect(messages, "no photo is whole")
