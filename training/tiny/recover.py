"""Reads a bundle's weights back from its sender graph, so that refine.py can start from them.

python training/tiny/recover.py src/boundpack/tiny/default weights.npz

The result has all that streams depend on, and the synthesis as far as 32 x 32.
"""

import argparse
from pathlib import Path

import network
import numpy as np
import onnx
from export import whole_matrix
from onnx import numpy_helper
from scipy.optimize import linprog

from boundpack.tiny.own import Own

_FIRST_LEFT_OUT = "synthesis.finer.up"


class _Order:
    """Runs the networks on nothing, to learn in what order a graph has their weights."""

    def __init__(self):
        self.convolutions, self.dials = [], []
        network.analysis(self, self)
        network.hyper_features(self, self)
        for stage in range(network.STAGES):
            network.prediction(self, stage, self, self)
        self.dial("hyper_log_scale")
        network.trunk(self, self)
        del self.convolutions[self.convolutions.index(_FIRST_LEFT_OUT) :]

    def conv(self, name, *_):
        self.convolutions.append(name)
        return self

    def dial(self, name):
        self.dials.append(name)
        return self

    def _itself(self, *_):
        return self

    __add__ = __mul__ = exp = relu = silu = blur = shuffle = unshuffle = _itself


def _nodes(graph):
    for node in graph.node:
        yield node
        for it in sorted(node.attribute, key=lambda it: it.name != "then_branch"):
            yield from _nodes(it.g)


def _line_through(steps, rates):
    """The level and slope whose steps round to these, with the most room to spare."""
    low, high = (np.log((steps + it) / Own.unit) for it in (-0.5, 0.5))
    limits = [[sign, sign * rate, 1] for sign in (1, -1) for rate in rates]
    return linprog([0, 0, -1], limits, [*high, *-low], bounds=(None, None)).x[:2, np.newaxis]


def recovered(folder):
    graph, order = onnx.load(folder / "sender.onnx").graph, _Order()
    constants = {it.name: numpy_helper.to_array(it) for it in graph.initializer}
    nodes, weights = list(_nodes(graph)), {}
    makers = {name: it for it in nodes for name in it.output}
    forward = [it for it in nodes if it.op_type == "Conv" and len(it.input) == 3]
    for name, node in zip(order.convolutions, forward):
        weights[f"{name}.biases"], node = constants[node.input[2]], makers[node.input[1]]
        while node.op_type != "Div":
            node = makers[node.input[0]]
        whole, divisors = constants[makers[node.input[0]].input[0]], constants[node.input[1]]
        weights[name] = whole / divisors
        if name.startswith("entropy"):
            # Rounding can take a row past the sum at which its divisor changes. This takes it back.
            drift = np.sign(whole_matrix(weights, name)[2] - divisors)
            weights[name] += drift * np.sign(whole) / (4 * divisors)

    rates = np.linspace(-1, 1, network.RATES)
    tables = [constants[it.input[0]][..., 0, 0] for it in nodes if it.input[1:] == ["rate"]]
    floats, steps = ([it for it in tables if it.dtype.kind == kind] for kind in "fi")
    for name, table in zip(order.dials, floats):
        weights[f"{name}.slope"], weights[f"{name}.level"] = np.polyfit(rates, table, 1)
    for name, table in zip(("log_step", "hyper_log_step"), steps):
        weights[f"{name}.level"], weights[f"{name}.slope"] = _line_through(table.ravel(), rates)
    return {name: it.astype(np.float32) for name, it in weights.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("weights")
    arguments = parser.parse_args()
    np.savez(arguments.weights, **recovered(arguments.folder))
