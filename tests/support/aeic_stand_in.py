"""Small graphs with AEIC's contract, and its Gaussian tables, for want of its weights.

The latent is the picture's blocks. Each stage's means and scales depend on its number and on all
that came before, so a decoder that strays from the encoder's order derails.
"""

import numpy as np
import onnx
from scipy.special import erfc

from boundpack.tiny import manifest
from boundpack.tiny.tables import Row, Tables

LATENT, HYPER, IMAGE = "float[1,256,16,16]", "float[1,128,4,4]", "float[1,3,512,512]"
STEP = 0.25
# Written out again from the format, so that the library's own masks are tested against it.
_CHANNELS, _ROWS, _COLUMNS = np.indices((256, 16, 16))
MASKS = np.array([(2 * (_ROWS % 2) + _COLUMNS % 2) ^ it == _CHANNELS // 64 for it in (0, 3, 2, 1)])
COLOR_CHANNELS = [0, 70, 255]
_SPREAD = np.eye(256, dtype="f4")[:, COLOR_CHANNELS, None, None]
_CONSTANTS = {
    "spread": _SPREAD / np.float32(STEP),
    "collect": _SPREAD.swapaxes(0, 1) * np.float32(STEP),
    "to_hyper": np.eye(128, 256, dtype="f4")[..., None, None],
    "from_hyper": np.eye(256, 128, dtype="f4")[..., None, None],
    "used": _SPREAD.sum(axis=1),
    "by4": np.float32([1, 1, 4, 4]),
    "by32": np.float32([1, 1, 32, 32]),
    "half": np.float32(0.5),
    **{f"stage{stage}": np.float32(stage) for stage in range(4)},
    **{f"mask{stage}": it.astype("f4") for stage, it in enumerate(MASKS)},
}
_FIRST_BASE = 'wide = Resize(z_q, "", by4)\nbase0 = Conv(wide, from_hyper)\n'


def _prediction(base, stage, n=""):
    return f"""
        pooled{n} = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>({base})
        means{n} = Add(pooled{n}, {stage})
        off{n} = Sub({base}, means{n})
        far{n} = Abs(off{n})
        raised{n} = Add(far{n}, half)
        scales{n} = Mul(raised{n}, used)
    """


def _stage(n):
    return f"""{_prediction(f"base{n}", f"stage{n}", n)}
        rest{n} = Sub(y, means{n})
        whole{n} = Round(rest{n})
        yq{n} = Mul(whole{n}, mask{n})
        sc{n} = Mul(scales{n}, mask{n})
        change{n} = Add(whole{n}, means{n})
        chosen{n} = Greater(mask{n}, half)
        base{n + 1} = Where(chosen{n}, change{n}, base{n})
    """


_STAGED = ", ".join(f"{LATENT} {name}{n}" for name in ("yq", "sc") for n in range(4))
GRAPHS = {
    "sender": f"""({IMAGE} image) => ({HYPER} z_q, {_STAGED}) {{
        blocks = AveragePool<kernel_shape=[32,32], strides=[32,32]>(image)
        y = Conv(blocks, spread)
        coarse = AveragePool<kernel_shape=[4,4], strides=[4,4]>(y)
        z = Conv(coarse, to_hyper)
        z_q = Round(z)
        {_FIRST_BASE} {"".join(map(_stage, range(4)))} }}""",
    "receiver": f"""({HYPER} z_q, {LATENT} base, int32[1] stage)
        => ({LATENT} base0, {LATENT} means, {LATENT} scales) {{
        {_FIRST_BASE.replace("base0", "first")}
        number = Cast<to = 1>(stage)
        is_first = Less(number, stage0)
        base0 = Where(is_first, first, number)
        {_prediction("base", "number")} }}""",
    "synthesis": f"""({LATENT} y_hat) => ({IMAGE} image) {{
        blocks = Conv(y_hat, collect)
        image = Resize(blocks, "", by32) }}""",
}


def gaussian_row(scale):
    def below(values):
        return erfc(values * np.float32(-(2**-0.5))) / 2

    reach = int(np.ceil(scale * np.float32(6.109410204869397)))
    far = np.abs(np.arange(-reach, reach + 1, dtype="f4"))
    masses = np.append(below((0.5 - far) / scale), 0) - np.append(
        below((-0.5 - far) / scale), -2 * below((-0.5 - far[0]) / scale)
    )
    counts = np.floor(masses * 65536 + 0.5).astype(int)
    counts = counts * 65536 // counts.sum()
    counts[-1] += 65536 - counts.sum()
    for empty in np.flatnonzero(counts == 0):
        counts[np.argmin(np.where(counts > 1, counts, 1 << 20))] -= 1
        counts[empty] = 1
    return Row(-reach, [0, *counts.cumsum().tolist()])


_LOGS = np.linspace(np.log(0.11), np.log(256), 64)
# The rows' own logs are spaced in float32, from the nearer end.
_LOW, _HIGH, _AT = *_LOGS[[0, -1]].astype("f4"), np.arange(64, dtype="f4")
_GAP = (_HIGH - _LOW) / np.float32(63)
_SCALES = np.exp(np.where(_AT < 32, _LOW + _GAP * _AT, _HIGH - _GAP * (63 - _AT)), dtype="f8")
TABLES = Tables(
    2,
    [Row(-8, [*range(9), *range(65527, 65537)])] * 128,
    [gaussian_row(it) for it in _SCALES.astype("f4")],
    _LOGS[0],
    _LOGS[1] - _LOGS[0],
    float(np.float32(0.08)),
    float(np.float32(1e-5)),
)


def write(folder, **graphs):
    """`graphs` replace some of the usual ones."""
    folder.mkdir(exist_ok=True)
    paths = {role: folder / it.name for role, it in manifest.AEIC.files.items()}
    paths["tables"].write_bytes(TABLES.to_bytes())
    for role, text in (GRAPHS | graphs).items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph_ {text}')
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(it, name) for name, it in _CONSTANTS.items()
        )
        is_split = role == "synthesis"
        onnx.save(
            model, paths[role], save_as_external_data=is_split, location=paths["weights"].name
        )
    files = {role: manifest.File.of(it) for role, it in paths.items()}
    (folder / manifest.NAME).write_text(manifest.Manifest("aeic", files).to_json())
    return folder
