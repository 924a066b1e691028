"""Renders the general kernels of fitted images into src/image_kernels.ts.

python js/write_kernels.py
"""

from pathlib import Path

from boundpack.image.kernels.catalogue import NAMES, general_kernel
from boundpack.ir.wgsl import Wgsl

TARGET = Path(__file__).parent / "src/image_kernels.ts"


def text() -> str:
    entries = "".join(f"  {name}: `{Wgsl(general_kernel(name)).source()}`,\n" for name in NAMES)
    return (
        "// Written by js/write_kernels.py, from the graphs in src/boundpack/image/kernels/.\n"
        f"export const KERNELS: Record<string, string> = {{\n{entries}}};\n"
    )


if __name__ == "__main__":
    TARGET.write_text(text())
