// The package gives the bits that the native decoder does, and survives damage.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as bp from "boundpack";
import { GOLDEN, golden, python, ROOT, scratch, sha256 } from "./support.mjs";

const expected = python(
  scratch(),
  `
import hashlib, pathlib, zipfile
root, found = pathlib.Path(${JSON.stringify(GOLDEN)}), []
zipfile.ZipFile(root / "crafted/grids.zip").extractall("grids")
def digest(x):
    x = np.asarray(x)
    return hashlib.sha256(x.astype(x.dtype.newbyteorder("=")).tobytes()).hexdigest()
for path in sorted([*root.glob("**/*.bpk"), *pathlib.Path("grids").resolve().iterdir()]):
    if path.parent.name not in ("refused", "outside"):
        x = bp.decompress(path)
        index = [[n - 1, n // 4, -2] if axis % 2 else [n // 3, None, 1] for axis, n in enumerate(x.shape)]
        part = x[(*(slice(*it) for it in index), ...)]
        found.append(dict(
            path=str(path), shape=x.shape, dtype=x.dtype.name, data=digest(x), index=index,
            mask=digest(np.ma.getmaskarray(x)) if np.ma.isMA(x) else None, part=digest(part),
        ))
print(json.dumps(found))`,
);

test("every golden stream gives the same bits, whole and in part", async () => {
  assert(expected.length > 150);
  for (const { path, shape, dtype, data, mask, index, part } of expected) {
    const bytes = readFileSync(path);
    const whole = await bp.decompress(bytes);
    const name = whole.dtype + (whole.timeUnit ? `[${whole.timeUnit}]` : "");
    assert.deepEqual([whole.shape, name, sha256(whole.data)], [shape, dtype, data], path);
    assert.equal(whole.mask ? sha256(whole.mask) : null, mask, path);
    const array = await bp.open(new Blob([bytes]));
    assert.equal(sha256((await array.read(index)).data), part, path);
    array.close();
  }
});

test("a stream with an outside model needs it", async () => {
  const bytes = golden("outside/stream.bpk");
  await assert.rejects(bp.decompress(bytes), bp.MissingModelError);
  const { data } = await bp.decompress(bytes, { models: [golden("outside/model.bpm")] });
  assert.equal(sha256(data), sha256(golden("outside/values.npy").subarray(-data.byteLength)));
});

test("the streams that every reader must refuse are refused", async () => {
  for (const [name, [kind, message]] of Object.entries(JSON.parse(golden("refused/errors.json")))) {
    const error = await bp.decompress(golden(`refused/${name}.bpk`)).catch((it) => it);
    assert(error instanceof bp.BoundpackError, name);
    // Those that claim a huge shape meet the limit on the result first.
    if (!(name.startsWith("shape_") && error instanceof bp.LimitError))
      assert(error.name === kind && error.message.includes(message), `${name}: ${error}`);
  }
});

test("damage throws, and leaves the module as it was", async () => {
  for (const name of ["wavelet_coast", "overlays_masked", "network_line", "stored"]) {
    const bytes = golden(`${name}.bpk`);
    const sound = sha256((await bp.decompress(bytes)).data);
    for (let at = 0; at < bytes.length; at += 1 + (at >> 5)) {
      const changed = Uint8Array.from(bytes);
      changed[at] ^= 1 << (at % 8);
      await assert.rejects(bp.decompress(changed), bp.BoundpackError);
      await assert.rejects(bp.decompress(bytes.subarray(0, at)), bp.CorruptStreamError);
    }
    assert.equal(sha256((await bp.decompress(bytes)).data), sound);
  }
});

test("thousands of failures use up neither the stack nor the memory", async () => {
  const bytes = golden("refused/block_end.bpk");
  const used = async (rounds) => {
    for (let n = 0; n < rounds; n++) await assert.rejects(bp.decompress(bytes), /does not end/);
    return process.memoryUsage().external - process.memoryUsage().arrayBuffers;
  };
  const before = await used(10);
  assert((await used(5000)) - before < 2 ** 20);
});

test("16-bit floats and long integers become doubles", async () => {
  for (const name of ["half_patterns", "bfloat16_lossless", "long_integers"]) {
    const values = python(
      GOLDEN,
      `print(json.dumps([repr(float(it)) for it in bp.decompress("${name}.bpk").ravel()]))`,
    ).map((it) => Number(it.replace("inf", "Infinity")));
    assert.deepEqual([...bp.toFloat64(await bp.decompress(golden(`${name}.bpk`)))], values);
  }
});

test("wrong arguments name their fault", async () => {
  await assert.rejects(bp.decompress("x.bpk"), TypeError);
  await assert.rejects(bp.open(7), TypeError);
  const bytes = golden("lattice_sheet.bpk");
  await assert.rejects(bp.decompress(bytes, { maxOutputBytes: 100 }), bp.LimitError);
  const array = await bp.open(bytes);
  await assert.rejects(array.read([array.shape[0]]), /outside an axis/);
  await assert.rejects(array.read([0.5]), /must be an integer/);
  await assert.rejects(array.read([[0, 4, 0]]), /step cannot be zero/);
  await assert.rejects(array.read([0, 0, 0]), /has 2 axes/);
  const begun = array.read([-1]);
  array.close();
  assert.deepEqual((await begun).shape, [array.shape[1]]);
  await assert.rejects(array.read(), /closed/);
});

test("the package is under 400 kB, gzipped", () => {
  const size = (name) => gzipSync(readFileSync(join(ROOT, "js/dist", name))).length;
  assert(size("boundpack.mjs") + size("boundpack.wasm") < 400_000);
});
