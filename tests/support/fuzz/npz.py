"""npz archives: a whole one, or a member that is then archived with its checksum."""

import io
import zipfile

import numpy as np

from boundpack import wire


def seeds():
    for array in np.arange(6.0).reshape(2, 3).T, np.zeros(2, "<U2,(2,)>i2"), np.array(1, "M8[s]"):
        np.save(member := io.BytesIO(), array)
        np.savez(stored := io.BytesIO(), a=array, b=array)
        np.savez_compressed(deflated := io.BytesIO(), a=array)
        yield from (it.getvalue() for it in (member, stored, deflated))


def check(data):
    if not data.startswith(b"PK"):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr("a.npy", data)
        data = file.getvalue()
    arrays = wire.read_npz(data, max_bytes=1 << 20, threads=1)
    assert not any(it.dtype.hasobject for it in arrays.values())
