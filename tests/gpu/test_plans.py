"""The core's plan for a box, from which the GPUs work."""

import gc
import io

import numpy as np
import pytest
from support import GOLDEN, series

import boundpack as bp
from boundpack import _native
from boundpack._util.binary import checksums
from boundpack._util.sources import open_source
from boundpack.array.stream import Stream


def planned(blob, start, stop, whole_payload=False):
    stream = Stream(open_source(blob))
    return _native.BoxPlan(stream.native, stream.part(0), start, stop, whole_payload)


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_a_plan_lists_the_bytes_that_the_cpu_reads_with_their_checksums(effort):
    blob = bp.compress(
        series((40, 90, 130)), abs_error=0.01, block_shape=(8, 16, 32), effort=effort
    )
    stream = Stream(open_source(blob))
    assert _native.outline_part(stream.part(0))[1] == [1, 2, 3]
    plan = planned(blob, (0, 30, 3, 100), (1, 32, 8, 108))
    with bp.open(io.BytesIO(blob)) as array:
        array[0, 0, 0]
        before = array.bytes_read
        array[30:32, 3:8, 100:108]
        assert array.bytes_read - before == sum(stop - start for start, stop, _ in plan.ranges)
    buffer = bytearray(plan.buffer_size)
    for start, stop, place in plan.ranges:
        assert place % 4 == start % 4
        buffer[place : place + stop - start] = blob[start:stop]
    assert 0 < len(buffer) == plan.buffer_size < len(blob)
    for start, words, checksum in plan.groups.tolist():
        assert checksums(buffer, [2 * start, 2 * (start + words)]) == [checksum]


def test_a_plan_s_records_outlive_it_and_are_not_copied():
    plan = planned((GOLDEN / "lattice_sheet.bpk").read_bytes(), (0, 0, 5, 6), (1, 1, 7, 9))
    bands = plan.bands
    assert np.shares_memory(bands, plan.bands) and not bands.flags.writeable
    del plan
    gc.collect()
    assert bands["extent"].tolist() == [[1, 1, 2, 3]]


@pytest.mark.parametrize(("start", "stop"), [(-1, 5), (5, 5), (0, 232), (2**62, 2**63 - 1)])
def test_a_box_outside_its_part_is_refused(start, stop):
    with pytest.raises(ValueError, match="not within its part"):
        planned((GOLDEN / "stored.bpk").read_bytes(), (0, 0, 0, start), (1, 1, 1, stop))
