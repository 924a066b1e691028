"""Tensors that pass to other processes."""

import json
import multiprocessing
import os
import socket
import struct

import numpy as np
import pytest
from memories import WITH_DESCRIPTORS, fixture_over, numbered, read
from support import same_bits

import boundpack as bp
from boundpack import Tensor
from boundpack.tensor import handover

make = fixture_over(WITH_DESCRIPTORS)
FACTS = ["shape", "dtype", "strides", "offset", "capacity", "pitch", "format", "colorimetry"]


def facts(tensor):
    return [
        getattr(tensor, name)
        for name in (*FACTS, "quantization", "origin", "memory", "identity", "fence", "multiplane")
    ]


def variety(make):
    image = make.image(101, 51, "nv12").copy_from(numbered((77, 102), "u1"))
    image.colorimetry = bp.Colorimetry(encoding="bt709", range="limited")
    weights = make.of(numbered((6, 4), "i1"))
    weights.quantization = bp.Quantization([0.1, 0.2, 0.3, 0.4], 3, axis=1)
    apart = Tensor.from_planes(
        make.of(numbered((4, 6), "u1")), make.of(numbered((4, 6), "u1")), "nv16"
    )
    tight = make.empty((2, 2), capacity=5000).copy_from(numbered((2, 2)))
    return [image, image.crop(2, 4, 99, 47), weights[::-2, 1:], apart, tight, make.empty(0)]


def cells(tensor):
    return [read(it).tolist() for it in (tensor.planes if tensor.format else [tensor])]


def open_descriptors():
    return sorted(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("type", [socket.SOCK_STREAM, socket.SOCK_SEQPACKET])
def test_a_socket_carries_the_whole_layout(make, type):
    ours, theirs = socket.socketpair(type=type)
    with ours, theirs:
        for tensor in (sent := variety(make)):
            tensor.send(ours)
        for tensor in sent:
            for other in (Tensor.receive(theirs), Tensor.from_descriptor(*tensor.export())):
                assert (facts(other), cells(other)) == (facts(tensor), cells(tensor))
        ours.close()
        with pytest.raises(EOFError):
            Tensor.receive(theirs)


def answer(first, second, inbox, outbox):
    first[...] = 7
    outbox.put(first.aliases(second))
    for tensor in inbox.get():
        outbox.put((facts(tensor), cells(tensor)))


def test_multiprocessing_shares_the_memory(make):
    context, pool = multiprocessing.get_context("spawn"), make.of(np.zeros((2, 3), "f4"))
    inbox, outbox = context.Queue(), context.Queue()
    (child := context.Process(target=answer, args=(pool[0], pool[1], inbox, outbox))).start()
    inbox.put(sent := variety(make))
    assert outbox.get(timeout=120) and read(pool).tolist() == [[7] * 3, [0] * 3]
    for tensor in sent:
        assert outbox.get(timeout=120) == (facts(tensor), cells(tensor))
    child.join()


def filled(number):
    return Tensor.empty(4, "f4", "shared").copy_from([number] * 4)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("method", "count"), [("fork", 8), ("spawn", 2)])
def test_a_pool_s_worker_may_end_right_after_its_result(method, count):
    with multiprocessing.get_context(method).Pool(1, maxtasksperchild=1) as pool:
        results = pool.map_async(filled, range(count), 1).get(120)
    assert [(it.memory, float(it[0])) for it in results] == [("shared", n) for n in range(count)]


def put_and_end(queue, patience):
    handover.PATIENCE = patience
    queue.put(filled(7))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_sender_waits_for_its_receiver_but_not_for_ever():
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    (child := context.Process(target=put_and_end, args=(queue, 60))).start()
    child.join(0.3)
    assert float(queue.get(timeout=60)[0]) == 7
    child.join()
    (child := context.Process(target=put_and_end, args=(queue, 0.01))).start()
    child.join()
    lost = queue.get(timeout=60)
    with pytest.raises(BufferError, match="has ended"):
        lost.numpy()


def test_a_tensor_that_is_closed_before_its_queue_sends_it_says_so():
    queue = multiprocessing.get_context("spawn").Queue()
    (tensor := filled(1)).close()
    queue.put(tensor)
    with pytest.raises(BufferError, match="closed before"):
        queue.get(timeout=60).numpy()


def test_memory_without_a_descriptor_passes_only_by_value():
    tensor = Tensor.from_array(x := numbered((3, 4)))
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs, socket.socket(socket.AF_UNIX) as channel:
        ours.send(tensor)
        assert same_bits(read(other := theirs.recv()), x) and not other.aliases(tensor)
        with pytest.raises(BufferError, match=r"copy\('shared'\)"):
            tensor.send(channel)


def test_nothing_leaks(make):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        before = open_descriptors()
        for _ in range(200):
            with make.empty(1000) as tensor:
                tensor.send(ours)
            with Tensor.receive(theirs) as other, other.map() as mapped:
                mapped[...] = 1
        assert open_descriptors() == before


def test_a_message_that_lies_is_refused_and_leaks_nothing(make):
    image = make.image(10, 10, "rgb")
    text, fds = image.export()
    messages = [(b"hello, there", fds), (text[:-9].encode(), fds), (text.encode(), fds * 2)]
    for key, value in [
        ("shape", [2**40, 2**40]),
        ("strides", [6400, 3, 1]),
        ("strides", [-64, 3, 1]),
        ("offset", image.capacity - 30),
        ("room", [0, image.capacity + 1]),
        ("dtype", "O"),
        ("pitch", 30),
        ("buffer", 1),
        ("image", {"format": "rgb", "width": 11, "height": 10}),
    ]:
        changed = json.loads(text)
        changed["tensor"][key] = value
        messages.append((json.dumps(changed).encode(), fds))
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        before = open_descriptors()
        for body, passed in messages:
            head = b"" if body.startswith(b"hello") else b"\x89BPT" + struct.pack("<I", len(body))
            socket.send_fds(ours, [head + body], passed)
            with pytest.raises(bp.CorruptStreamError):
                Tensor.receive(theirs)
        assert open_descriptors() == before
    with pytest.raises(bp.UnsupportedStreamError):
        Tensor.from_descriptor(text.replace('"version": 1', '"version": 3'), fds)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_any_change_to_a_descriptor_is_refused_or_stays_inside_the_buffer(make):
    strange, accepted = [None, -1, 0, 3, 2**62, 10**30, 1.5, "", "f8", [], [1], {}, True], 0
    for tensor in variety(make)[1:3]:
        text, fds = tensor.export()
        described = json.loads(text)
        for owner, key in list(places(described)):
            for value in [*strange, owner[key]]:
                owner[key] = value
                try:
                    other = Tensor.from_descriptor(json.dumps(described), fds)
                except bp.Error:
                    continue
                accepted += 1
                if other.size < 10**6:
                    cells(other)
    assert accepted > 100
