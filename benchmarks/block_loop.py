"""Checks that the block format suits a GPU: decodes bands in WGSL and compares them with the CPU's.

    python benchmarks/block_loop.py FOLDER [--cube 512]

It covers the rANS-coded blocks only, which are the part of a stream that is hard to parallelise.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import wgpu
from fields import LEVELS, load_fields, mirrored

import boundpack as bp
from boundpack.array.band import NARROW_SPAN
from boundpack.array.boxes import cut, shape_of, start_of, whole
from boundpack.array.layer import START, STATES, LoadedLayer
from boundpack.array.reference.blocks import SCALE_WEIGHTS
from boundpack.array.stream import CodedPart, Stream
from boundpack.sources import open_source

LOOP = Path(__file__).with_suffix(".wgsl").read_text()


def shader(band, has_holes):
    """The source for one band, and the bytes of workgroup memory that it takes."""
    shape, (_, depth, height, width), anchored = band.geometry
    layout = "volume" if depth > 1 else "sheet" if height > 1 else "line"
    narrow = band.high - band.low < NARROW_SPAN
    ring = max(width + 2, 4) + 5 if layout == "volume" else 17
    edge = 3 * width * (layout == "sheet")
    constants = {
        **{name.upper(): str(name == layout).lower() for name in SCALE_WEIGHTS},
        "ANCHORED": str(anchored).lower(),
        "HOLES": str(has_holes).lower(),
        "LOW": f"i32({band.low})",
        "HIGH": f"i32({band.high})",
        "CAP": 511 if narrow else 1 << 23,
        "CELL_WORDS": 1 if narrow else 2,
        "RING": ring,
        "EDGE": edge,
        "ROW": shape[3],
        "PLANE": shape[2] * shape[3],
        "TO_EIGHTHS": f"{max(band.precision - 3, 0)}u",
        "ESCAPE_BITS": f"{min((band.high - band.low - 1).bit_length(), 31)}u",
    }
    taps = zip(band.geometry.stencil.tolist(), band.weights)
    terms = [f"{w} * (neighbour({z}, {y}, {x}, anchor).x - anchor)" for (z, y, x), w in taps if w]
    scales = [
        f"{w} * neighbour({z}, {y}, {x}, 0).y" for (z, y, x), w in SCALE_WEIGHTS[layout].items()
    ]
    lines = [
        *(f"const {name} = {value};" for name, value in constants.items()),
        f"fn weighted_sum(anchor: i32) -> i32 {{ return {' + '.join(terms) or 0}; }}",
        f"fn neighbour_scale() -> i32 {{ return {' + '.join(scales)}; }}",
    ]
    return "\n".join([*lines, LOOP]), 4 * (32 * ring + edge) * constants["CELL_WORDS"] + 136


class BandJob:
    """One band's blocks on the device, and what the CPU makes of them."""

    def __init__(self, device, loaded, number, data, index, holes):
        band = loaded.layer.bands[number]
        shape, block, _ = band.geometry
        self.expected = np.empty(shape, np.int32)
        loaded.decode(number, whole(shape), self.expected, holes=holes)
        records, initial = [], self.expected.copy()
        for box, (start, *rest) in zip(cut(whole(shape), block), index.tolist()):
            if rest[1]:
                first = np.ravel_multi_index(start_of(box), shape)
                records.append([start // 2, *rest, first, *shape_of(box)[1:]])
                initial[box] = ~initial[box]
        self.blocks, self.device = len(records), device
        source, self.workgroup_bytes = shader(band, holes is not None)
        inputs = [
            np.array(records, np.int32),
            data,
            loaded.layer.entries,
            np.zeros(4) if holes is None else holes,
        ]
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        self.buffers = [
            device.create_buffer_with_data(
                data=it.tobytes() + bytes(4 - it.nbytes % 4), usage=usage
            )
            for it in [*inputs, initial, np.zeros(1, np.uint32)]
        ]
        module = device.create_shader_module(code=source)
        self.pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
        self.bindings = device.create_bind_group(
            layout=self.pipeline.get_bind_group_layout(0),
            entries=[{"binding": n, "resource": {"buffer": b}} for n, b in enumerate(self.buffers)],
        )

    def record(self, compute):
        compute.set_pipeline(self.pipeline)
        compute.set_bind_group(0, self.bindings)
        compute.dispatch_workgroups(self.blocks)

    def is_right(self):
        cells, failures = (bytes(self.device.queue.read_buffer(it)) for it in self.buffers[-2:])
        return cells[:-4] == self.expected.tobytes() and not any(failures)


def band_jobs(device, blob):
    stream = Stream(open_source(blob))
    for entry in map(stream.part, range(stream.header.parts)):
        if not isinstance(entry, CodedPart):
            continue
        part, (data, starts), layers = entry.part, entry.payload.fetch(), {}
        for name, layer in part.layers.items():
            index = layer.index.copy()
            index[:, START], starts = starts[: len(index)], starts[len(index) :]
            layers[name] = LoadedLayer(layer, data, index), index
        holes = None
        if part.classes and not part.pyramid:
            classes = np.empty(part.classes.geometry.shape, np.int32)
            layers["classes"][0].decode(0, whole(classes.shape), classes)
            holes = np.broadcast_to(classes, part.view.shape).astype(np.uint8, "C")
        for name, (loaded, index) in layers.items():
            for number, rows in enumerate(loaded.layer.rows):
                if index[rows, STATES].any():
                    skipped = holes if name == "values" else None
                    yield BandJob(device, loaded, number, data, index[rows], skipped)


def run(device, jobs):
    """Seconds from submitting the jobs to having waited for them."""
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    for job in jobs:
        job.record(compute)
    compute.end()
    commands, start = encoder.finish(), time.perf_counter()
    device.queue.submit([commands])
    device.queue.read_buffer(jobs[-1].buffers[-1])
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cube", type=int, help="time 3-D lattices mirrored out to this length")
    arguments = parser.parse_args()
    adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    device = adapter.request_device_sync(required_limits=adapter.limits)
    print(adapter.summary)
    all_right = True
    for name, x in load_fields(arguments.folder):
        cases = [{"range_error": level} for level in LEVELS]
        if arguments.cube and x.ndim != 3:
            continue
        if arguments.cube:
            x = mirrored(x.astype("f4"), (arguments.cube,) * 3)
            cases = [case | {"effort": "fast", "part_size": x.size} for case in cases]
        for options in cases if arguments.cube else [*cases, {}]:
            jobs = list(band_jobs(device, bp.compress(x, **options)))
            seconds = statistics.median(
                run(device, jobs) for _ in range(9 if arguments.cube else 1)
            )
            right = all(job.is_right() for job in jobs)
            all_right &= right
            print(
                f"{name:22} {options.get('range_error', 'lossless'):<9} {len(jobs):3} bands, "
                f"{max(job.workgroup_bytes for job in jobs):5} B of workgroup memory, "
                + f"{4 * x.size / seconds / 1e9:5.1f} GB/s, " * bool(arguments.cube)
                + ("same as the CPU" if right else "DIFFERENT"),
                flush=True,
            )
    raise SystemExit(not all_right)


if __name__ == "__main__":
    main()
