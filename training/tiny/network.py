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
WIDE, NARROW, SLIM, THIN, THINNEST = 128, 48, 32, 16, 8  # channels from 16 x 16 to 256 x 256
CONTEXT = 96  # in the entropy model
PATCH, ANALYSIS_BLOCKS, SYNTHESIS_BLOCKS = SIDE // GRID, 4, 3
# The logs of the scales of the logistic distributions that the coder's tables hold.
MIN_LOG_SCALE, LOG_SCALE_STEP, SCALES = -3.25, 3 / 32, 64


def _blocks(name, channels, count):
    shape = channels, channels, 3
    return {f"{name}.{number}.{end}": shape for number in range(count) for end in ("in", "out")}


# Each convolution's outputs, inputs and side.
CONVOLUTIONS = {
    "analysis.linear": (LATENT, 3 * PATCH**2, 1),
    "analysis.in": (NARROW, 3 * 8 * 8, 3),
    **_blocks("analysis.fine", NARROW, 2),
    "analysis.down": (WIDE, NARROW, 3),
    **_blocks("analysis", WIDE, ANALYSIS_BLOCKS),
    "analysis.out": (LATENT, WIDE, 3),
    "analysis.hyper.in": (CONTEXT, LATENT, 3),
    "analysis.hyper.out": (HYPER, CONTEXT, 3),
    "entropy.hyper.in": (4 * 48, HYPER, 3),
    "entropy.hyper.out": (4 * CONTEXT, 48, 3),
    **{f"entropy.{stage}.in": (CONTEXT, LATENT, 3) for stage in range(1, STAGES)},
    **{f"entropy.{stage}.mix": (CONTEXT, CONTEXT, 3) for stage in range(STAGES)},
    **{f"entropy.{stage}.remix": (CONTEXT, CONTEXT, 1) for stage in range(STAGES)},
    **{f"entropy.{stage}.mean": (LATENT, CONTEXT, 1) for stage in range(STAGES)},
    **{f"entropy.{stage}.scale": (LATENT, CONTEXT, 1) for stage in range(STAGES)},
    "synthesis.in": (WIDE, LATENT, 3),
    **_blocks("synthesis", WIDE, SYNTHESIS_BLOCKS),
    "synthesis.up": (4 * NARROW, WIDE, 3),
    **_blocks("synthesis.fine", NARROW, 2),
    "synthesis.finer.up": (4 * SLIM, NARROW, 3),
    **_blocks("synthesis.finer", SLIM, 1),
    "synthesis.sketch": (3 * 4 * 4, SLIM, 3),
    "synthesis.finest.up": (4 * THIN, SLIM, 3),
    **_blocks("synthesis.finest", THIN, 1),
    "synthesis.last.up": (4 * THINNEST, THIN, 3),
    "synthesis.picture.up": (4 * 3, THINNEST, 3),
    "synthesis.color.in": (SLIM, LATENT, 3),
    "synthesis.color.middle": (SLIM, SLIM, 3),
    "synthesis.color.out": (1, SLIM, 1),
}
_MAX_EVIDENCE = 12  # so that its exponential is finite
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


def _residual(ops, name, x, count):
    for number in range(count):
        x = x + ops.conv(f"{name}.{number}.out", ops.silu(ops.conv(f"{name}.{number}.in", x)))
    return x


def analysis(ops, image):
    """From colours between -1 and 1 to the latent and the hyper-latent."""
    x = ops.conv("analysis.in", ops.unshuffle(image, 8)) * 2.0 + ops.dial("analysis.fine")
    x = ops.conv("analysis.down", _residual(ops, "analysis.fine", x, 2), 2)
    x = _residual(ops, "analysis", x + ops.dial("analysis.wide"), ANALYSIS_BLOCKS)
    latent = ops.conv("analysis.out", x) + ops.conv("analysis.linear", ops.unshuffle(image, PATCH))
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
    x = x + ops.conv(f"{name}.remix", ops.relu(x))
    log_scales = ops.conv(f"{name}.scale", ops.relu(x)) + ops.dial(f"{name}.log_scale")
    return ops.conv(f"{name}.mean", x), log_scales


def _doubled(ops, name, x):
    """The blur cancels what the four phases differ by, so a flat field stays flat."""
    return ops.blur(ops.shuffle(ops.conv(name, x), 2))


def trunk(ops, latent):
    """The synthesis as far as 64 x 64."""
    x = _residual(ops, "synthesis", ops.conv("synthesis.in", latent), SYNTHESIS_BLOCKS)
    x = _residual(ops, "synthesis.fine", _doubled(ops, "synthesis.up", x), 2)
    return _residual(ops, "synthesis.finer", _doubled(ops, "synthesis.finer.up", x), 1)


def picture(ops, features):
    """What a receiver shows, at 512 x 512."""
    x = _residual(ops, "synthesis.finest", _doubled(ops, "synthesis.finest.up", features), 1)
    return _doubled(ops, "synthesis.picture.up", ops.silu(_doubled(ops, "synthesis.last.up", x)))


def sketch(ops, features):
    """A cheap likeness of the picture at 256 x 256, by which a sender judges latents."""
    return ops.shuffle(ops.conv("synthesis.sketch", features), 4) * 0.25


def color_odds(ops, latent):
    """The log of the odds that the photo has any colour. One place is enough to raise them."""
    x = ops.silu(ops.conv("synthesis.color.in", latent))
    x = ops.conv("synthesis.color.out", ops.silu(ops.conv("synthesis.color.middle", x)))
    return ops.mean(((x / _MAX_EVIDENCE).tanh() * _MAX_EVIDENCE).exp()).log()
