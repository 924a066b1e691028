"""Integer programs: typed graphs that give the same bits in NumPy, in CUDA and in WGSL."""

from .build import Builder, Value, bit_length, clamp, maximum, minimum, select, trace
from .graph import Input, Node, Op, Program, ProgramError, Table, Type
from .interpret import interpret
from .render import render
from .verify import Limits, Proof, verify

__all__ = [
    "Builder",
    "Input",
    "Limits",
    "Node",
    "Op",
    "Program",
    "ProgramError",
    "Proof",
    "Table",
    "Type",
    "Value",
    "bit_length",
    "clamp",
    "interpret",
    "maximum",
    "minimum",
    "render",
    "select",
    "trace",
    "verify",
]
