// Regions by HTTP range, and stores through zarrita.
import assert from "node:assert/strict";
import { readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as bp from "boundpack";
import * as zarr from "zarrita";
import { python, scratch, serve, sha256 } from "./support.mjs";

const folder = scratch();
const expected = python(
  folder,
  `
import hashlib, numcodecs, zarr
digest = lambda x: hashlib.sha256(np.ascontiguousarray(x, x.dtype.newbyteorder("="))).hexdigest()
x = np.random.default_rng(0).normal(size=(40, 300, 400)).astype("f4")
bp.save("noise.bpk", x, abs_error=0.01, part_size=1 << 21)
bp.save("large.bpk", np.add.outer(np.arange(5000.0), np.arange(2100) ** 0.5), abs_error=0.1, effort="fast", part_size=1 << 20)
new = dict(serializer=bp.ZarrCodec(abs_error=0.01), compressors=None)
old = dict(compressors=bp.NumcodecsCodec(abs_error=0.01), zarr_format=2)
small = x[:7, :30, :50]
stores = {
    "plain": (small, new),
    "shards": (small, new | dict(shards=(8, 32, 32))),
    "transposed": (small, new | dict(filters=zarr.codecs.TransposeCodec(order=(2, 0, 1)))),
    "integers": ((small * 99).astype("i8"), new),
    "old": (small, old),
    "fortran": (small, old | dict(order="F")),
    "big_endian": (small.astype(">f8"), old),
}
print(json.dumps(dict(
    box=digest(bp.open("noise.bpk")[17, 100:140, 390:]),
    overview=bp.open("noise.bpk").overview(3).ravel().tolist(),
    plane=bp.open("noise.bpk").overview(2, axes=(1, 2))[17, 5:9].ravel().tolist(),
    large=digest(bp.open("large.bpk")[3:]),
    stores={
        name: digest(zarr.create_array(name, data=it, chunks=(4, 16, 32), **how)[1:, 5:])
        for name, (it, how) in stores.items()
    },
)))`,
);
const BOX = [17, [100, 140], [-10]];
const size = readFileSync(join(folder, "noise.bpk")).length;

test("a region fetches little of its stream", async () => {
  const server = await serve({ "/": folder });
  const array = await bp.open(`${server.url}/noise.bpk`);
  assert.deepEqual([array.mode, array.bound, array.size], ["abs_error", 0.01, size]);
  const [first, second] = await Promise.all([array.read(BOX), array.read(BOX)]);
  assert.deepEqual(first.shape, [40, 10]);
  assert.deepEqual([sha256(first.data), sha256(second.data)], [expected.box, expected.box]);
  assert(server.bytes < 0.1 * size, `${server.bytes} of ${size}`);
});

test("a server without ranges sends the stream once", async () => {
  const server = await serve({ "/": folder }, { ranges: false });
  const array = await bp.open(new URL(`${server.url}/noise.bpk`));
  assert.equal(sha256((await array.read(BOX)).data), expected.box);
  assert.equal(server.bytes, size);
});

test("a large read goes by slabs, to the same bits", async () => {
  const array = await bp.open(readFileSync(join(folder, "large.bpk")));
  assert.equal(sha256((await array.read([[3]])).data), expected.large);
});

test("a missing file, a short reply, a replaced file and an abort all throw", async () => {
  const server = await serve({ "/": folder });
  await assert.rejects(bp.open(`${server.url}/none.bpk`), bp.NotFoundError);
  const short = await serve({ "/": folder }, { tamper: (bytes) => bytes.subarray(1) });
  await assert.rejects(bp.open(`${short.url}/noise.bpk`), /other bytes than were asked for/);
  const array = await bp.open(`${server.url}/noise.bpk`);
  await assert.rejects(array.read(BOX, { signal: AbortSignal.abort() }), { name: "AbortError" });
  utimesSync(join(folder, "noise.bpk"), 1, 1);
  await assert.rejects(array.read(BOX), /was replaced/);
});

bp.registerZarrCodec(zarr.registry);
for (const [name, digest] of Object.entries(expected.stores))
  test(`zarrita reads what zarr-python does: ${name}`, async () => {
    const server = await serve({ "/": folder });
    const array = await zarr.open(new zarr.FetchStore(`${server.url}/${name}`), { kind: "array" });
    const { data, shape, stride } = await zarr.get(array, [
      zarr.slice(1, 7),
      zarr.slice(5, 30),
      null,
    ]);
    const inOrder = data.map((_, n) => {
      const [z, y, x] = [
        Math.floor(n / shape[2] / shape[1]),
        Math.floor(n / shape[2]) % shape[1],
        n % shape[2],
      ];
      return data[z * stride[0] + y * stride[1] + x * stride[2]];
    });
    assert.equal(sha256(inOrder), digest);
  });

test("an overview is Python's, whole and by region", async () => {
  const array = await bp.open(readFileSync(join(folder, "noise.bpk")));
  const whole = await array.overview(3);
  assert.deepEqual(whole.shape, [5, 38, 50]);
  assert.deepEqual([...Float32Array.from(whole.data)], expected.overview);
  const plane = await array.overview(2, { axes: [-2, -1], index: [17, [5, 9]] });
  assert.deepEqual([...Float32Array.from(plane.data)], expected.plane);
  const row = (await array.read([0, 0, [0, 2]])).data;
  const rest = await array.overview(1, { axes: [2], index: [0, 0, 0], missing: [row[0]] });
  assert.deepEqual([...rest.data], [row[1]]);
  await assert.rejects(array.overview(-1), RangeError);
  await assert.rejects(array.overview(1, { axes: [3] }), RangeError);
});

test("a source may give an ArrayBuffer, and a request may have its own signal", async () => {
  const { buffer } = Uint8Array.from(readFileSync(join(folder, "noise.bpk")));
  const array = await bp.open({ read: async (start, size) => buffer.slice(start, start + size) });
  assert.equal(sha256((await array.read(BOX)).data), expected.box);
  const server = await serve({ "/": folder });
  const request = { signal: AbortSignal.abort() };
  await assert.rejects(bp.open(`${server.url}/noise.bpk`, { request }), { name: "AbortError" });
  await assert.rejects(bp.open("noise.bpk"), /openAsBlob/);
});
