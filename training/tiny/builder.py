"""Writes ONNX graphs from ordinary arithmetic, and their gradients in reverse mode."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 17, 8
TYPES = {"float32": TensorProto.FLOAT, "int32": TensorProto.INT32}


class Value:
    """`parents` pairs each varying input with what takes this value's gradient to that input's."""

    def __init__(self, builder, name, dtype, parents=(), varies=False):
        self.builder, self.name, self.dtype = builder, name, dtype
        self.parents = [(it, back) for it, back in parents if getattr(it, "varies", False)]
        self.varies, self.number = varies or bool(self.parents), next(builder.numbers)

    def op(self, kind, *others, back=(), dtype=None, **attributes):
        """Plain numbers and arrays among `others` become constants."""
        builder, inputs = self.builder, [self, *others]
        names = [
            it.name if isinstance(it, Value) else builder.constant(it, self.dtype).name
            for it in inputs
        ]
        name = f"v{next(builder.numbers)}"
        builder.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return Value(builder, name, dtype or self.dtype, zip(inputs, back))

    def __add__(self, other):
        return self.op("Add", other, back=[lambda it: it] * 2)

    def __sub__(self, other):
        return self.op("Sub", other, back=[lambda it: it, lambda it: it * -1])

    def __mul__(self, other):
        return self.op("Mul", other, back=[lambda it: it * other, lambda it: it * self])

    def __truediv__(self, other):
        """`other` must not vary."""
        return self.op("Div", other, back=[lambda it: it / other])

    def cast(self, dtype):
        return self.op("Cast", dtype=dtype, to=TYPES[dtype])

    def reshape(self, *shape):
        return self.op("Reshape", np.array(shape))

    def clip(self, least, most):
        return self.op("Clip", least, most)

    def total(self):
        return self.op("ReduceSum", back=[lambda it: it]).op(
            "Reshape", np.array([1]), back=[lambda it: it]
        )

    def exp(self):
        result = self.op("Exp", back=[lambda it: it * result])
        return result

    def log(self):
        return self.op("Log", back=[lambda it: it / self])

    def abs(self):
        return self.op("Abs", back=[lambda it: it * self.op("Sign")])

    def relu(self):
        result = self.op("Relu", back=[lambda it: it * result.op("Sign")])
        return result

    def softplus(self):
        return self.op("Softplus", back=[lambda it: it * self.op("Sigmoid")])

    def tanh(self):
        result = self.op("Tanh", back=[lambda it: it - it * result * result])
        return result

    def silu(self):
        gate = self.op("Sigmoid")
        result = self.op("Mul", gate, back=[lambda it: it * (gate + result - result * gate)])
        return result

    def blur(self):
        """By 1, 2, 1 along each axis, with the edges repeated. That is its own transpose."""
        wider = self.op("AveragePool", kernel_shape=[2, 2], pads=[1] * 4)
        name = wider.op("AveragePool", kernel_shape=[2, 2]).name
        return Value(self.builder, name, self.dtype, [(self, Value.blur)])

    def grey(self):
        """The mean of the channels. Its gradient must have one channel too."""
        return self.op("ReduceMean", axes=[1], back=[lambda it: it / 3])

    def shuffle(self, factor):
        """Channels are ordered as in PyTorch, which SpaceToDepth does not offer."""
        return self.op(
            "DepthToSpace", blocksize=factor, mode="CRD", back=[lambda it: it.unshuffle(factor)]
        )

    def unshuffle(self, factor):
        sizes = self.op("Shape", dtype="int64", start=2) / factor
        split = self.builder.joined(
            [1, -1],
            sizes.op("Gather", np.array([0])),
            [factor],
            sizes.op("Gather", np.array([1])),
            [factor],
        )
        moved = self.op("Reshape", split).op("Transpose", perm=[0, 1, 3, 5, 2, 4])
        return moved.op("Reshape", self.builder.joined([1, -1], sizes))


def gradients(seeds, wanted):
    """`seeds` pairs each value that is summed into the loss with its weight."""
    found = dict(seeds)
    while waiting := [it for it in found if it.parents]:
        gradient = found.pop(value := max(waiting, key=lambda it: it.number))
        for parent, back in value.parents:
            found[parent] = found[parent] + back(gradient) if parent in found else back(gradient)
    return [found[it] for it in wanted]


class Builder:
    def __init__(self, contract):
        self.numbers, self.nodes, self._contract, self._constants = (
            itertools.count(),
            [],
            contract,
            {},
        )
        self.inputs = {name: Value(self, name, it.dtype) for name, it in contract.inputs.items()}

    def constant(self, value, dtype=None):
        """An array keeps its own type. Equal constants are stored once."""
        array = value if isinstance(value, np.ndarray) else np.array(value, dtype)
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"c{next(self.numbers)}")
        return Value(self, self._constants[key].name, array.dtype.name)

    def joined(self, *parts, axis=0):
        first, *rest = (it if isinstance(it, Value) else self.constant(it, "int64") for it in parts)
        return first.op("Concat", *rest, axis=axis)

    def _ports(self, ports, names):
        return [
            helper.make_tensor_value_info(name, TYPES[it.dtype], it.shape)
            for name, it in zip(names, ports.values(), strict=True)
        ]

    def switch(self, selector, branches):
        """Runs the branch that `selector` counts to. Each gives a dict of some of the outputs."""
        ports = self._contract.outputs
        if len(branches) == 1:
            found = branches[0]()
            zeros = {name: self.constant(np.zeros(1, it.dtype)) for name, it in ports.items()}
            return {
                n: found.get(n) or zeros[n].op("Expand", np.array(it.shape))
                for n, it in ports.items()
            }

        def graph_of(own):
            outer, self.nodes = self.nodes, []
            names = [it.op("Identity").name for it in self.switch(selector - 1, own).values()]
            graph, self.nodes = (
                helper.make_graph(self.nodes, "branch", [], self._ports(ports, names)),
                outer,
            )
            return graph

        names = [f"v{next(self.numbers)}" for _ in ports]
        graphs = {"then_branch": graph_of(branches[:1]), "else_branch": graph_of(branches[1:])}
        self.nodes.append(helper.make_node("If", [selector.op("Equal", 0).name], names, **graphs))
        return {key: Value(self, name, it.dtype) for name, (key, it) in zip(names, ports.items())}

    def model(self, outputs):
        inputs, ports = self._contract
        nodes = self.nodes + [
            helper.make_node("Identity", [outputs[it].name], [it]) for it in ports
        ]
        graph = helper.make_graph(
            nodes,
            "tiny",
            self._ports(inputs, inputs),
            self._ports(ports, ports),
            self._constants.values(),
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
