"""The autoregressive network, which gives each latent its distribution."""

from ...ir import Value, clamp, select
from ..model import PEAK
from .graph import Graph, Layer
from .numbers import Number, counted

_OUTPUTS_A_TRIP = 2  # of a general kernel's loop: more would be slower to compile


def joined(contexts: list[Value], count: Number, features: list[Value]) -> list[Value]:
    """The network's inputs: the first `count` contexts, then the features, then anything."""
    if isinstance(count, int):
        return contexts + features
    inputs = contexts + features
    for length in range(1, len(contexts)):
        fits = count == length
        for place, feature in enumerate(features, length):
            inputs[place] = select(fits, feature, inputs[place])
    return inputs


def mean_and_scale(graph: Graph, inputs: list[Value]) -> list[Value]:
    hidden = [graph.k.variable(it) for it in inputs]
    for number in counted(graph.k, graph.fact("arm_depth")):
        before = [it.value for it in hidden]
        changes = _outputs(graph, graph.layer("arm", number), before)
        for variable, old, change in zip(hidden, before, changes):
            variable.value = clamp(old + change, 0, PEAK)
    out, bypass, last = (
        graph.layer("arm_out"),
        graph.layer("arm_bypass"),
        [it.value for it in hidden],
    )
    return [out.unit(n)(last) + bypass.unit(n)(inputs) for n in range(2)]


def _outputs(graph: Graph, layer: Layer, inputs: list[Value]) -> list[Value]:
    k, width = graph.k, graph.fact("contexts") + graph.fact("features")
    if isinstance(width, int):
        return [layer.unit(n)(inputs) for n in range(width)]
    # Registers take no index. So the last outputs are made first, and each trip pushes them along.
    outputs, trips = [k.variable(0) for _ in inputs], (width - 1) // _OUTPUTS_A_TRIP + 1
    with k.repeat(trips) as trip:
        first = _OUTPUTS_A_TRIP * (trips - 1 - trip)
        pushed = [layer.unit(first + n)(inputs) for n in range(_OUTPUTS_A_TRIP)]
        pushed += [it.value for it in outputs[:-_OUTPUTS_A_TRIP]]
        for variable, value in zip(outputs, pushed):
            variable.value = value
    return [it.value for it in outputs]
