"""The packet codec's networks, written once over a set of operations.

PyTorch's operations train them. ONNX's write them out: in floats, with their gradient, and in
integers. A weight is a matrix with a row for each output channel.
"""

import math

from boundpack.tiny.own import Own
from boundpack.tiny.search import PRICES
from boundpack.tiny.stages import STAGES

SIDE, RATES = Own.side, Own.rates
(LATENT, GRID, _), (HYPER, HYPER_GRID, _) = Own.latent, Own.hyper
WIDE, NARROW, CONTEXT = 96, 48, 64  # channels at 16 x 16, at 32 x 32, and in the entropy model
# The logs of the scales of the logistic distributions that the coder's tables hold.
LEAST_LOG_SCALE, LOG_SCALE_STEP, SCALES = -3.25, 3 / 32, 64


def _block(name, channels):
    return {f"{name}.in": (channels, channels, 3), f"{name}.out": (channels, channels, 3)}


# Each convolution's outputs, inputs and side.
CONVOLUTIONS = {
    "analysis.linear": (LATENT, 3 * 8 * 8, 1),
    "analysis.in": (NARROW, 48, 3),
    **_block("analysis.fine", NARROW),
    "analysis.down": (WIDE, NARROW, 3),
    **_block("analysis.0", WIDE),
    **_block("analysis.1", WIDE),
    "analysis.out": (LATENT, WIDE, 3),
    "analysis.hyper.in": (CONTEXT, LATENT, 3),
    "analysis.hyper.out": (HYPER, CONTEXT, 3),
    "entropy.hyper.in": (4 * 32, HYPER, 3),
    "entropy.hyper.out": (4 * CONTEXT, 32, 3),
    **{f"entropy.{stage}.in": (CONTEXT, LATENT, 3) for stage in range(1, STAGES)},
    **{f"entropy.{stage}.mix": (CONTEXT, CONTEXT, 3) for stage in range(STAGES)},
    **{f"entropy.{stage}.mean": (LATENT, CONTEXT, 1) for stage in range(STAGES)},
    **{f"entropy.{stage}.scale": (LATENT, CONTEXT, 1) for stage in range(STAGES)},
    "synthesis.linear": (3 * 8 * 8, LATENT, 1),
    "synthesis.in": (WIDE, LATENT, 3),
    **_block("synthesis.0", WIDE),
    **_block("synthesis.1", WIDE),
    **_block("synthesis.2", WIDE),
    "synthesis.up": (4 * NARROW, WIDE, 3),
    **_block("synthesis.fine.0", NARROW),
    **_block("synthesis.fine.1", NARROW),
    "synthesis.out": (48, NARROW, 3),
}
_FINER = math.log(PRICES[-1] / PRICES[0]) / 4  # the fall of a step's log, from the middle rate
# Vectors that depend on the rate: their channels, and their first value and slope. The rate runs
# from -1 to 1.
DIALS = {
    "analysis.fine": (NARROW, 0, 0),
    "analysis.wide": (WIDE, 0, 0),
    "analysis.log_gain": (LATENT, 0, 0),
    "analysis.hyper.log_gain": (HYPER, 0, 0),
    # One for all channels. Given its own, a channel switches itself off early, and for good.
    "log_step": (1, -0.9, -_FINER),
    "hyper_log_step": (1, -0.7, -_FINER / 2),
    "hyper_log_scale": (HYPER, -0.5, _FINER / 2),
    **{f"entropy.{stage}.bias": (CONTEXT, 0, 0) for stage in range(STAGES)},
    **{f"entropy.{stage}.log_scale": (LATENT, -0.5, _FINER) for stage in range(STAGES)},
}


def _residual(ops, name, x):
    return x + ops.conv(f"{name}.out", ops.silu(ops.conv(f"{name}.in", x)))


def analysis(ops, image):
    """From colours between -1 and 1 to the latent and the hyper-latent."""
    x = ops.conv("analysis.in", ops.unshuffle(image * 2.0, 4)) + ops.dial("analysis.fine")
    x = ops.conv("analysis.down", _residual(ops, "analysis.fine", x), 2) + ops.dial("analysis.wide")
    latent = ops.conv("analysis.out", _residual(ops, "analysis.1", _residual(ops, "analysis.0", x)))
    latent = latent + ops.conv("analysis.linear", ops.unshuffle(image, 8))
    hyper = ops.conv("analysis.hyper.out", ops.silu(ops.conv("analysis.hyper.in", latent, 2)), 2)
    return (
        latent * ops.dial("analysis.log_gain").exp(),
        hyper * ops.dial("analysis.hyper.log_gain").exp(),
    )


def hyper_features(ops, hyper):
    x = ops.shuffle(ops.conv("entropy.hyper.in", hyper), 2)
    return ops.shuffle(ops.conv("entropy.hyper.out", ops.relu(x)), 2)


def prediction(ops, stage, features, known):
    """The means, and the logs of the scales in steps. `known` is zero where it is not yet known."""
    name = f"entropy.{stage}"
    x = features + ops.dial(f"{name}.bias")
    if stage:
        x = x + ops.conv(f"{name}.in", known)
    x = x + ops.conv(f"{name}.mix", ops.relu(x))
    log_scales = ops.conv(f"{name}.scale", ops.relu(x)) + ops.dial(f"{name}.log_scale")
    return ops.conv(f"{name}.mean", x), log_scales


def synthesis(ops, latent):
    x = ops.conv("synthesis.in", latent)
    for number in range(3):
        x = _residual(ops, f"synthesis.{number}", x)
    x = ops.shuffle(ops.conv("synthesis.up", x), 2)
    for number in range(2):
        x = _residual(ops, f"synthesis.fine.{number}", x)
    linear = ops.shuffle(ops.conv("synthesis.linear", latent), 8)
    return linear + ops.shuffle(ops.conv("synthesis.out", x), 4) * 0.5
