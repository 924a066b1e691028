"""The public names, and the direction of imports. Running this file records the names anew.

A released line of golden/public.txt may change only so that every old call still works.
"""

import ast
import dataclasses
import enum
import inspect
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import click
from support import GOLDEN

import boundpack as bp
from boundpack import cli, ir
from boundpack.adapters.chunks import Settings
from boundpack.ir import serial

RECORD = GOLDEN / "public.txt"
MODULES = ["", ".depth", ".gpu", ".hdf5", ".image", ".ir", ".pillow", ".tensor", ".tiny", ".wire"]
# Each imports only from those after it. All the other modules come last.
LAYERS = [
    *("__main__", "cli", "viewer", "advice", "archive", "datasets", "hdf5", "pillow", "adapters"),
    *("meaning", "depth", "tiny", "image", "array", "wire", "outputs"),
    *("tensor", "gpu", "memory", "ir"),
]
UNCALLED_BY_USERS = ["__annotate_func__", "__post_init__", "__replace__", "__repr__"]
NEVER_CALLED = ["Mapping", "Tensor", "Value"]  # functions make these


def signature(function):
    found = inspect.signature(function)
    bare = [it.replace(annotation=it.empty) for it in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(kind):
    if issubclass(kind, enum.Enum):
        yield from (f".{it.name}" for it in kind if it not in {*ir.Op} - {*serial.OPS})
        return
    if issubclass(kind, tuple):
        yield f" is a tuple of {', '.join(kind._fields)}; defaults {kind._field_defaults}"
    if issubclass(kind, Exception):
        yield f" derives from {', '.join(it.__name__ for it in kind.__bases__)}"
    if dataclasses.is_dataclass(kind):
        yield f" has the fields {', '.join(it.name for it in dataclasses.fields(kind))}"
    listed = {*getattr(kind, "_fields", ()), *getattr(kind, "__dataclass_fields__", ())}
    own = {name for it in kind.__mro__ if "boundpack" in it.__module__ for name in vars(it)}
    for name in sorted(own - listed):
        member = getattr(kind, name, None)
        written = callable(member) and inspect.isroutine(member)
        written = written and "boundpack" in str(inspect.getmodule(member))
        if re.fullmatch("__.*__", name):
            generated = written and not member.__code__.co_filename.endswith(".py")
            hidden = name == "__init__" and kind.__name__ in NEVER_CALLED
            if written and not generated and not hidden and name not in UNCALLED_BY_USERS:
                yield f".{name}{signature(member)}"
        elif not name.startswith("_"):
            yield f".{name}{signature(member) if written else ''}"


def options(command, path):
    yield path
    for it in command.params:
        kind = "argument" if isinstance(it, click.Argument) else "flag" if it.is_flag else "option"
        choices = "|".join(getattr(it.type, "choices", ()))
        given = isinstance(it.default, str | int | float) and it.default is not False
        words = kind, *it.opts, choices, f"(by default {it.default})" * given
        yield f"{path}: {' '.join(filter(None, words))}"
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from options(command.get_command(context, name), f"{path} {name}")


def public():
    seen = {}
    for module in (import_module(f"boundpack{it}") for it in MODULES):
        for name in [*module.__all__, *["NumcodecsCodec", "ZarrCodec"] * (module is bp)]:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(thing) and seen.setdefault(thing, path) != path:
                yield f"{path} is {seen[thing]}"
            elif inspect.isclass(thing):
                yield from (path + it for it in ("", *members(thing)))
            elif callable(thing):
                yield path + signature(thing)
            elif not inspect.ismodule(thing):
                yield f"{path} = {thing!r}"
    for it in dataclasses.fields(Settings):
        yield f"the chunk codecs take {it.name}={it.default!r}"
    yield from options(cli.command, "boundpack")


def test_names_signatures_and_flags_are_as_recorded():
    assert list(public()) == RECORD.read_text().splitlines()


def imported(node, package):
    """The full names that a statement imports, or that a call of `import_module` does."""
    if isinstance(node, ast.Import):
        return [it.name for it in node.names]
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        return [f"{module}.{it.name}" for it in node.names]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
        name = node.args[0]
        start = name.values[0] if isinstance(name, ast.JoinedStr) else name
        return [resolve_name(start.value, package)] if isinstance(start, ast.Constant) else []
    return []


def test_imports_point_one_way():
    def rank(name):
        return LAYERS.index(name) if name in LAYERS else len(LAYERS)

    root, checked = Path(bp.__file__).parent, 0
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            for name in imported(node, ".".join(["boundpack", *parts[:-1]])):
                if name.startswith("boundpack."):
                    assert rank(name.split(".")[1]) >= rank(parts[0]), f"{path}: {name}"
                    checked += 1
    assert checked > 300


WITHOUT_EXTRAS = """
import sys

sys.modules.update(dict.fromkeys(sys.argv[1:]))  # which makes importing them fail
import numpy as np
import boundpack as bp
from boundpack import cli

x, rgb = np.arange(99.0), np.zeros((9, 9, 3), "u1")
np.save("x.npy", x)
bp.save("x.bpk", x, abs_error=0.1)
assert bp.wire.read_npz(bp.wire.npz({"x": x}))["x"].tolist() == x.tolist()
for line in sys.stdin:
    try:
        exec(line)
    except (ImportError, bp.DeviceError) as error:
        print(error, file=sys.stderr)
"""
OPTIONAL = [
    *(
        "astropy",
        "cupy",
        "distributed",
        "fsspec",
        "h5py",
        "isal",
        "matplotlib",
        "netCDF4",
        "nibabel",
    ),
    *("numcodecs", "onnxruntime", "PIL", "pybase64", "tifffile", "torch", "wgpu", "xarray", "zarr"),
]
FEATURES = {
    "bp.ZarrCodec": "zarr",
    "bp.NumcodecsCodec": "zarr",
    "import boundpack.hdf5": "hdf5",
    "import boundpack.pillow": "image",
    "bp.open('memory://x.bpk')": "remote",
    "bp.decompress('x.bpk', device='wgpu')": "wgpu",
    "bp.decompress('x.bpk', device='cuda')": "cuda12",
    "bp.image.encode(rgb)": "fit",
    "bp.tiny.encode(rgb)": "tiny",
    "bp.wire.read_image(b'GIF89a')": "image",
    "bp.compress_dataset('x.npy', 'y.zarr', scheduler=object())": "dask",
    "cli.run('compare x.npy x.bpk --plot x.png'.split())": "plot",
    **{
        f"cli.run(['decompress', 'x.bpk', 'y.{ending}'])": extra
        for ending, extra in zip(
            ["zarr", "nc", "h5", "fits", "nii", "tif"],
            ["zarr", "netcdf", "hdf5", "fits", "nifti", "tiff"],
        )
    },
}


def test_each_optional_feature_names_its_extra(tmp_path):
    command, lines = [sys.executable, "-c", WITHOUT_EXTRAS, *OPTIONAL], "\n".join(FEATURES)
    done = subprocess.run(command, input=lines, cwd=tmp_path, capture_output=True, text=True)
    named = [re.findall(r"install boundpack\[(\w+)", it)[:1] for it in done.stderr.splitlines()]
    assert named == [[it] for it in FEATURES.values()], done.stderr


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in public()))
