"""NIfTI files that nibabel writes, and then judges."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from support import max_error

AFFINE = np.diag([1, 2, 3, 1])


def cells(shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 120, shape)


@pytest.mark.parametrize("seed", range(16))
def test_random_files_come_back(run, seed):
    rng, target = np.random.default_rng(seed), f"out.{('zarr', 'nc', 'h5', 'bpk')[seed % 4]}"
    kind = (nibabel.Nifti1Image, nibabel.Nifti2Image)[rng.integers(2)]
    header = kind.header_class(endianness=rng.choice(["<", ">"]))
    dtype = rng.choice(["u1", "i2", "u2", "i4", "f4", "f8"])
    x = cells(rng.integers(2, 7, rng.integers(3, 6)), seed)
    Path("in.nii").write_bytes(kind(x, AFFINE, header, dtype=dtype).to_bytes())
    run(f"compress in.nii {target} --abs-error {(bound := seed // 8)}")
    run(f"decompress {target} back.nii")
    before, after = (kind.from_bytes(Path(it).read_bytes()) for it in ("in.nii", "back.nii"))
    assert before.header == after.header
    assert max_error(before.get_fdata(), after.get_fdata()) <= bound


@pytest.mark.parametrize("target", ["out.zarr", "out.nc", "out.h5"])
@pytest.mark.parametrize("dtype", ["c8", [("R", "u1"), ("G", "u1"), ("B", "u1")]])
def test_cells_that_are_not_real_numbers(run, target, dtype):
    image = nibabel.Nifti1Image(cells((3, 4, 5)).astype(dtype), AFFINE)
    image.header.set_slope_inter(2, 0)
    Path("in.nii").write_bytes(data := image.to_bytes())
    run(f"compress in.nii {target}")
    run(f"decompress {target} back.nii")
    assert Path("back.nii").read_bytes() == data


@pytest.mark.filterwarnings("ignore:the bound applies to nothing")
@pytest.mark.parametrize("target", ["out.zarr", "out.bpk"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_labels_stay_exact_unless_named(run, target, dtype):
    labels = cells((9, 10, 11)).round().astype(dtype)
    image = nibabel.Nifti1Image(labels, AFFINE)
    image.header.set_intent("label")
    image.to_filename("in.nii")
    for bound in ("2", "data=2"):
        run(f"compress in.nii {target} --abs-error {bound} -f")
        run(f"decompress {target} back.nii -f")
        assert np.array_equal(nibabel.load("back.nii").get_fdata(), labels) == (bound == "2")
    assert "labels" in run("compress in.nii small.bpk --max-bytes 900", fails=True)


@pytest.mark.parametrize(
    ("shape", "along", "joined"),
    [
        ((4, 5, 6), "time", (4, 5, 6, 2)),
        ((4, 5), "time", (4, 5, 1, 2)),
        ((4, 5, 6, 3), "time", (4, 5, 6, 6)),
        ((4, 5, 6, 3), "subject", (4, 5, 6, 3, 2)),
    ],
)
def test_a_join_leaves_space_on_the_first_axes(run, shape, along, joined):
    for n in (0, 1):
        nibabel.Nifti1Image(cells(shape, n), AFFINE).to_filename(f"{n}.nii")
    run(f"compress 0.nii 1.nii out.zarr --concat-dim {along}")
    run("decompress out.zarr back.nii")
    back = nibabel.load("back.nii")
    assert back.shape == joined and np.array_equal(back.affine, AFFINE)
    for n, half in enumerate(np.split(back.get_fdata(), 2, -1)):
        assert np.array_equal(half.reshape(shape), cells(shape, n))


def test_volumes_on_other_grids_are_not_joined(run):
    for n, affine in enumerate((AFFINE, np.eye(4))):
        nibabel.Nifti1Image(cells((4, 5, 6)), affine).to_filename(f"{n}.nii")
    assert "affines" in run("compress 0.nii 1.nii out.zarr --concat-dim time", fails=True)


@pytest.mark.parametrize("flags", ["", "--abs-error 0.5"])
def test_joined_volumes_are_compared_in_their_own_order(run, flags):
    cells = np.random.default_rng(0).normal(0, 9, (2, 4, 5, 6)).astype("f4")
    for name, it in zip("ab", cells):
        nibabel.save(nibabel.Nifti1Image(it, np.eye(4)), f"{name}.nii")
    run(f"compress a.nii b.nii m.h5 --concat-dim run {flags}")
    run("decompress m.h5 out.nii.gz")
    assert nibabel.load("out.nii.gz").shape == (4, 5, 6, 2)
    run("compare a.nii b.nii out.nii.gz --concat-dim run")
    run("compare b.nii a.nii out.nii.gz --concat-dim run", fails=True)
