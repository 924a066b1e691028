"""Makes a bundle of trained weights: three ONNX graphs, the tables and the manifest.

python training/tiny/export.py weights.npz refined-1.2.npz src/boundpack/tiny/default
"""

import argparse
import math
from functools import partial
from pathlib import Path

import network
import numpy as np
import onnx
from builder import Builder, Value, gradients

from boundpack.tiny import manifest
from boundpack.tiny.own import Own
from boundpack.tiny.stages import stage_masks
from boundpack.tiny.tables import PROBABILITY_BITS, Row, Tables

UNIT = Own.unit  # of every integer activation
PEAK, HALF_RANGE = (1 << 15) - 1, 1 << 30  # the most that an input of a layer, and a sum, can be
MAX_SYMBOL = 1023
MASKS = stage_masks(Own.latent)[:, np.newaxis]
_FULL_NOISE_AT = 1 / 3  # a symbol nearer to zero gets less, or noise would wake the unused ones
_CORNER = 8  # pixels
# The logs of the odds of colour: below the first a picture is grey, and above the second untouched.
_GREY_BELOW, _COLORED_ABOVE = 0, 1
_GREY_SPREAD = 2.5 / 127.5  # the most by which the channels of a grey photo differ
_MARGIN = 0.01  # of those odds, far more than devices differ by
_AIMED_ODDS = -1.5  # to which descent takes a grey photo
_TINT_PRICE = 0.02  # in bits, over the root of the error's price


def dial_table(weights, name):
    """A row for each rate."""
    rates = np.linspace(-1, 1, network.RATES)[:, np.newaxis]
    table = weights[f"{name}.level"] + weights[f"{name}.slope"] * rates
    return table.reshape(network.RATES, -1, 1, 1)


def whole_matrix(weights, name):
    """An entropy layer in integers, and what divides each row's sum. No sum can overflow."""
    matrix, biases = weights[name].astype(float), weights[f"{name}.biases"] * float(UNIT)
    reach = np.abs(matrix).sum(axis=1) * PEAK + np.abs(biases) + 1
    # Rounding adds at most a half to each weight.
    room = HALF_RANGE - matrix.shape[1] * PEAK
    divisors = 2.0 ** np.floor(np.log2(room / reach)).clip(0, 14)
    whole, offsets = np.rint(matrix * divisors[:, None]), np.rint((biases + 0.5) * divisors)
    if (np.abs(whole).sum(axis=1) * PEAK + np.abs(offsets) >= HALF_RANGE).any():
        raise OverflowError(f"the weights of {name} are too large")
    return (
        whole.astype(np.int16),
        offsets[:, None].astype(np.int32),
        divisors[:, None].astype(np.int32),
    )


def rounded_kernels(matrix, name):
    """Keeps the sum of each kernel, since most of what a kernel sees is smooth."""
    outputs, inputs, side = network.CONVOLUTIONS[name]
    whole = np.rint(taps := matrix.reshape(outputs, side * side, inputs))
    owed = np.rint((taps - whole).sum(axis=1, keepdims=True))
    ranks = ((whole - taps) * np.sign(owed)).argsort(axis=1).argsort(axis=1)
    return (whole + np.sign(owed) * (ranks < np.abs(owed))).reshape(matrix.shape)


class Floats:
    relu, silu = staticmethod(Value.relu), staticmethod(Value.silu)
    shuffle, unshuffle = staticmethod(Value.shuffle), staticmethod(Value.unshuffle)
    blur = staticmethod(Value.blur)

    def __init__(self, builder, weights):
        self._builder, self._weights = builder, weights

    def _of_rate(self, table):
        return self._builder.constant(table).op("Gather", self._builder.inputs["rate"])

    def dial(self, name):
        return self._of_rate(dial_table(self._weights, name).astype(np.float32))

    def mean(self, x):
        return x.total() / network.GRID**2

    def whole_step(self, name):
        steps = np.rint(UNIT * np.exp(dial_table(self._weights, name))).clip(1, PEAK)
        return self._of_rate(steps.astype(np.int32))

    def step(self, name):
        return self.whole_step(name).cast("float32") / UNIT

    def _matrix(self, name):
        if name.startswith("entropy"):
            whole, _, divisors = whole_matrix(self._weights, name)
        else:  # a byte each, to keep the bundle small
            divisors = 127 / np.abs(self._weights[name]).max(axis=1, keepdims=True)
            whole = rounded_kernels(self._weights[name] * divisors, name).astype(np.int8)
        return self._builder.constant(whole).cast("float32") / divisors.astype(np.float32)

    def conv(self, name, x, stride=1):
        outputs, inputs, side = network.CONVOLUTIONS[name]
        matrix, pads = self._matrix(name).reshape(outputs, side * side, inputs), [side // 2] * 4

        def back(gradient):
            turned = matrix.op("Gather", np.arange(side * side)[::-1].copy(), axis=1)
            kernel = turned.op("Transpose", perm=[2, 0, 1]).reshape(inputs, outputs, side, side)
            return gradient.op("Conv", kernel, pads=pads)

        kernel = matrix.op("Transpose", perm=[0, 2, 1]).reshape(outputs, inputs, side, side)
        biases = self._weights[f"{name}.biases"]
        return x.op("Conv", kernel, biases, pads=pads, strides=[stride] * 2, back=[back])


class Integers(Floats):
    """For the entropy model. Every operation is on int32, and every division of a positive."""

    def relu(self, x):
        return x.clip(0, PEAK)

    def shuffle(self, x, factor):
        channels, side = self._shape
        split = x.reshape(channels // factor**2, factor, factor, side, side)
        return split.op("Transpose", perm=[0, 3, 1, 4, 2]).reshape(1, -1, *[side * factor] * 2)

    def dial(self, name):
        return self._of_rate(np.rint(dial_table(self._weights, name) * UNIT).astype(np.int32))

    def conv(self, name, x):
        outputs, inputs, reach = network.CONVOLUTIONS[name]
        side = {"entropy.hyper.in": 1, "entropy.hyper.out": 2}.get(name, 4) * network.HYPER_GRID
        padded = x.clip(-PEAK, PEAK).op("Pad", np.array([0, 0, reach // 2, reach // 2] * 2))
        windows = [
            padded.op("Slice", np.array(at), np.array(at) + side, np.array([2, 3]))
            for at in np.ndindex(reach, reach)
        ]
        columns = self._builder.joined(*windows, axis=1).reshape(inputs * reach**2, -1)
        whole, offsets, divisors = whole_matrix(self._weights, name)
        sums = self._builder.constant(whole).cast("int32").op("MatMul", columns)
        quotients = (sums + (offsets + HALF_RANGE)) / divisors - HALF_RANGE // divisors
        self._shape = outputs, side
        return quotients.clip(-PEAK, PEAK).reshape(1, outputs, side, side)

    def features(self, hyper):
        scaled = hyper.clip(-PEAK, PEAK) * self.whole_step("hyper_log_step")
        return network.hyper_features(self, scaled)

    def prediction(self, stage, features, known):
        means, log_scales = network.prediction(self, stage, features, known)
        step = round(network.LOG_SCALE_STEP * UNIT)
        above = log_scales - (round(network.MIN_LOG_SCALE * UNIT) - step // 2)
        return means, above.clip(0, step * network.SCALES - 1) / step


def with_mended_corners(image):
    """The layers' padding of zeros shows there, so they fade to what lies further in."""
    inside = image.op("Slice", np.array([_CORNER] * 2), np.array([-_CORNER] * 2), np.array([2, 3]))
    filled = inside.op("Pad", np.array([0, 0, _CORNER, _CORNER] * 2), mode="edge")
    places = np.arange(2 * network.SIDE, dtype=np.float32)
    nearness = 1 - np.minimum(places, places[::-1]) / _CORNER
    share = (image.builder.constant(nearness) + nearness[:, np.newaxis]).clip(0, 1)
    return (filled - image) * share + image


def with_color(image, odds):
    """Where the odds are low, all three channels are one number."""
    share = ((odds - _GREY_BELOW) / (_COLORED_ABOVE - _GREY_BELOW)).clip(0, 1)
    return (image - (grey := image.grey())) * share + grey


def synthesis_graph(weights):
    builder = Builder(Own.contracts["synthesis"])
    ops, latent = Floats(builder, weights), builder.inputs["y_hat"]
    image = with_mended_corners(network.picture(ops, network.trunk(ops, latent)))
    return builder.model({"image": with_color(image, network.color_odds(ops, latent))})


def receiver_graph(weights):
    builder = Builder(Own.contracts["receiver"])
    ops, given = Integers(builder, weights), builder.inputs
    features = ops.features(given["z_q"])

    def predict(stage):
        means, rows = ops.prediction(stage, features, given["base"])
        steps = ops.whole_step("log_step").op("Expand", np.array([1, *Own.latent]))
        return {"means": means, "rows": rows, "steps": steps}

    stages = [partial(predict, it) for it in range(network.STAGES)]
    return builder.model(builder.switch(given["stage"], stages))


def analyse(builder, weights):
    """The latents, in steps."""
    ops = Floats(builder, weights)
    latent, hyper = network.analysis(ops, builder.inputs["image"])
    return {"y_out": latent / ops.step("log_step"), "z_out": hyper / ops.step("hyper_log_step")}


def is_grey(image):
    """1 or 0."""
    spread = image.op("ReduceMax", axes=[1]) - image.op("ReduceMin", axes=[1])
    return spread.op("ReduceMax").reshape(1).op("Less", _GREY_SPREAD).cast("float32")


def mean_squared(errors):
    """In colours from 0 to 1."""
    return (errors * errors).total() / (4 * 3 * network.SIDE**2)


def soft_symbols(values, noise, softness):
    shaken = values + noise * (values.op("Abs") / _FULL_NOISE_AT).clip(0, 1)
    middles = shaken.op("Floor") + 0.5
    edge = (softness.op("Reciprocal") * 0.5).tanh() * 2
    return ((shaken - middles) / softness).tanh() / edge + middles


def nats_of(symbols, log_scales):
    """Along a line between the two nearest integers' costs, so that no fraction comes free."""
    above = (log_scales - network.MIN_LOG_SCALE).relu() + network.MIN_LOG_SCALE
    sharpness, distances = (above * -1).exp(), symbols.abs()
    lower = distances.op("Floor")

    def tails(at):
        return (sharpness * (at - 0.5)).softplus() + (sharpness * (at * -1 - 0.5)).softplus()

    near, spread = tails(lower), ((sharpness * -1).exp() * -1 + 1).log()
    return (near + (tails(lower + 1) - near) * (distances - lower) - spread).total()


def descend(builder, weights):
    """The gradients of bits + price * error, with rounding made soft."""
    ops, given = Floats(builder, weights), builder.inputs
    y, z = (Value(builder, it, "float32", varies=True) for it in "yz")
    hyper, step = soft_symbols(z, given["z_noise"], given["softness"]), ops.step("log_step")
    features = network.hyper_features(ops, hyper * ops.step("hyper_log_step"))
    known = symbols = log_scales = builder.constant(0, "float32")
    for stage, mask in enumerate(MASKS.astype(np.float32)):
        means, scales = network.prediction(ops, stage, features, known)
        own = soft_symbols(y - means / step, given["y_noise"], given["softness"])
        known += (means + own * step) * mask
        symbols, log_scales = symbols + own * mask, log_scales + scales * mask
    nats = nats_of(symbols, log_scales) + nats_of(hyper, ops.dial("hyper_log_scale"))
    bits, sketch = nats / math.log(2), network.sketch(ops, network.trunk(ops, known))
    error = mean_squared(sketch - given["image"])
    tint = (network.color_odds(ops, known) - _AIMED_ODDS).relu()
    tint_bits = tint * (is_grey(given["image"]) * given["price"].op("Sqrt") * _TINT_PRICE)
    seeds = {bits + tint_bits: builder.constant(1, "float32"), error: given["price"]}
    return dict(zip(("y_out", "z_out"), gradients(seeds, [y, z])), bits=bits, error=error)


def settle(builder, weights):
    """The symbols and rows that a receiver will have. `softness` widens the interval of zero."""
    ops, given = Integers(builder, weights), builder.inputs

    def whole(values):
        shrunk = values - values.op("Sign") * values.op("Abs").op("Min", given["softness"])
        return shrunk.op("Round").clip(-MAX_SYMBOL, MAX_SYMBOL).cast("int32")

    hyper, step = whole(given["z"]), ops.whole_step("log_step")
    features, known = ops.features(hyper), builder.constant(0, "int32")
    symbols = rows = known
    for stage, mask in enumerate(MASKS.astype(np.int32)):
        means, own_rows = ops.prediction(stage, features, known)
        own = whole(given["y"] - means.cast("float32") / step.cast("float32"))
        known += (means + own * step) * mask
        symbols, rows = symbols + own * mask, rows + own_rows * mask
    floats, latent = Floats(builder, weights), known.cast("float32") / UNIT
    odds = network.color_odds(floats, latent)
    sketch = with_color(network.sketch(floats, network.trunk(floats, latent)), odds)
    tint = (odds - (_GREY_BELOW - _MARGIN)) * is_grey(given["image"])
    error = tint.op("Greater", 0).op("Where", math.inf, mean_squared(sketch - given["image"]))
    return {
        "y_out": symbols.cast("float32"),
        "z_out": hyper.cast("float32"),
        "rows": rows,
        "error": error,
    }


def sender_graph(weights):
    builder = Builder(Own.contracts["sender"])
    tasks = [partial(it, builder, weights) for it in (analyse, descend, settle)]
    return builder.model(builder.switch(builder.inputs["task"], tasks))


def logistic_row(log_scale):
    scale, total = math.exp(max(log_scale, network.MIN_LOG_SCALE)), 1 << PROBABILITY_BITS
    reach = max(math.ceil(9 * scale), 1)
    below = 1 / (1 + np.exp(-(np.arange(-reach, reach + 2) - 0.5) / scale))
    counts = np.rint(np.append(np.diff(below), 2 * below[0]) * total).clip(1).astype(int)
    counts[reach] += total - counts.sum()
    return Row(-reach, [0, *counts.cumsum().tolist()])


def tables_of(weights):
    least, step = network.MIN_LOG_SCALE, network.LOG_SCALE_STEP
    hyper = list(map(logistic_row, dial_table(weights, "hyper_log_scale").ravel()))
    latent = [logistic_row(least + step * it) for it in range(network.SCALES)]
    return Tables(Own.streams, hyper, latent, least, step)


def export(weights, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (paths := {"tables": folder / "tables.bin"})["tables"].write_bytes(
        tables_of(weights).to_bytes()
    )
    makers = {"sender": sender_graph, "receiver": receiver_graph, "synthesis": synthesis_graph}
    for role, make in makers.items():
        onnx.checker.check_model(model := make(weights), full_check=True)
        onnx.save(model, paths.setdefault(role, folder / f"{role}.onnx"))
    files = {role: manifest.File.of(it) for role, it in paths.items()}
    (folder / manifest.NAME).write_text(manifest.Manifest("boundpack", files).to_json())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights", nargs="+", help="Later files override earlier ones.")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    weights = {name: it for path in arguments.weights for name, it in np.load(path).items()}
    export(weights, arguments.folder)
