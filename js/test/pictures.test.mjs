// decodeImage, in Node and in Chromium with and without WebGPU.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CorruptStreamError, DeviceError, decodeImage } from "../dist/boundpack.mjs";
import {
  GOLDEN,
  golden,
  launchChromium,
  python,
  ROOT,
  scratch,
  serve,
  sha256,
} from "./support.mjs";

const { tables: _, ...HASHES } = JSON.parse(golden("images/hashes.json"));
const QUIET = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-first-run",
];
const WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"];

const folder = scratch();
writeFileSync(join(folder, "index.html"), "<!doctype html><title>Pictures</title>");
const MADE = python(
  folder,
  `import sys, hashlib, pathlib
sys.path += [${JSON.stringify(ROOT)}, ${JSON.stringify(join(ROOT, "tests/support"))}]
from image_cases import CASES, made_up, with_layers
stream = made_up(*CASES["row"])[0]
tile = stream.tiles[0]
longer = tile._replace(counts=tile.counts + [0, 0, 40], words=np.append(tile.words, [7] * 40))
pathlib.Path("derailed.bpi").write_bytes(stream._replace(tiles=[longer]).to_bytes())
pathlib.Path("plain.bpi").write_bytes(stream._replace(profile=b"").to_bytes())
hashes = {}
for name, size, tile in (("many", (320, 330), (33, 32)), ("large_tile", (99, 99), (99, 99))):
    blob = made_up(size, tile, *CASES["tiles"][2:])[0].to_bytes()
    pathlib.Path(f"{name}.bpi").write_bytes(blob)
    hashes[name] = hashlib.sha256(bp.image.decode(blob)).hexdigest()
layered = with_layers(made_up(*CASES["tiles"])[0], 2, 9)[0].to_bytes()
pathlib.Path("layered.bpi").write_bytes(layered)
hashes["crop"] = hashlib.sha256(bp.image.decode(layered)[30:41, 35:68].tobytes()).hexdigest()
print(json.dumps(hashes))`,
);
const CROP = { x: 35, y: 30, width: 33, height: 11 };
const made = (name) => readFileSync(join(folder, name));

function assertPixels({ data, width, height, hasAlpha }, hash) {
  assert.equal(data.length, 4 * width * height);
  if (hasAlpha) return assert.equal(sha256(Uint8Array.from(data)), hash);
  assert.ok(data.every((it, n) => n % 4 < 3 || it === 255));
  assert.equal(sha256(Uint8Array.from(data.filter((_, n) => n % 4 < 3))), hash);
}

for (const [name, hash] of Object.entries(HASHES)) {
  test(`Node decodes ${name} to the recorded pixels`, async () => {
    const image = await decodeImage(golden(`images/${name}.bpi`));
    assert.ok(image.data instanceof Uint8ClampedArray);
    assert.equal(image.backend, "wasm");
    assertPixels(image, hash);
  });
}

test("a picture has its size, and its profile if there is one", async () => {
  const { width, height, iccProfile } = await decodeImage(golden("images/usual.bpi"));
  assert.deepEqual([width, height, new TextDecoder().decode(iccProfile)], [83, 70, "profile"]);
  assert.ok(!("iccProfile" in (await decodeImage(new Uint8Array(made("plain.bpi")).buffer))));
});

test("a crop is that of the whole, and must lie in it", async () => {
  const image = await decodeImage(made("layered.bpi"), { crop: CROP });
  assert.deepEqual([image.width, image.height, image.hasAlpha], [33, 11, true]);
  assertPixels(image, MADE.crop);
  const cropped = (change) => decodeImage(made("layered.bpi"), { crop: { ...CROP, ...change } });
  for (const change of [{ x: -1 }, { x: 38 }, { height: 0 }, { y: 2 ** 32 }])
    await assert.rejects(cropped(change), RangeError);
  for (const change of [{ x: 0.5 }, { y: undefined }])
    await assert.rejects(cropped(change), TypeError);
});

test("wrong arguments and an absent backend throw", async () => {
  const bytes = golden("images/row.bpi");
  await assert.rejects(decodeImage(bytes, { backend: "webgpu" }), DeviceError);
  await assert.rejects(decodeImage(bytes, { backend: "cuda" }), RangeError);
  await assert.rejects(decodeImage("row.bpi"), TypeError);
});

test("every cut and every flipped bit throws, and leaves the module usable", async () => {
  const sound = golden("images/one_pixel.bpi");
  for (let size = 0; size < sound.length; size++)
    await assert.rejects(decodeImage(sound.subarray(0, size)), CorruptStreamError);
  for (let bit = 0; bit < 8 * sound.length; bit++) {
    const damaged = Uint8Array.from(sound);
    damaged[bit >> 3] ^= 1 << (bit % 8);
    await assert.rejects(decodeImage(damaged), CorruptStreamError);
  }
  await assert.rejects(decodeImage(made("derailed.bpi")), {
    name: "CorruptStreamError",
    message: /lane/,
  });
  assertPixels(await decodeImage(sound), HASHES.one_pixel);
});

const server = await serve({
  "/dist/": join(ROOT, "js/dist"),
  "/golden/": join(GOLDEN, "images"),
  "/": folder,
});

/** A page that keeps its devices in `devices`, and whose devices claim these `limits`. */
async function openPage(browser, limits = {}) {
  const page = await browser.newPage();
  await page.goto(server.url);
  await page.evaluate((limits) => {
    globalThis.devices = [];
    if (!globalThis.GPUAdapter) return;
    const { requestDevice } = GPUAdapter.prototype;
    GPUAdapter.prototype.requestDevice = async function (descriptor) {
      const device = await requestDevice.call(this, descriptor);
      for (const [name, value] of Object.entries(limits))
        Object.defineProperty(device.limits, name, { value });
      Object.defineProperty(device, "limits", { value: device.limits });
      devices.push(device);
      return device;
    };
  }, limits);
  return page;
}

function decodeIn(page, path, options) {
  return page.evaluate(
    async ([path, options]) => {
      const { decodeImage } = await import("/dist/boundpack.mjs");
      const bytes = await (await fetch(path)).arrayBuffer();
      try {
        const { data, width, height, hasAlpha, backend } = await decodeImage(bytes, options);
        return {
          data: new Uint8Array(new ImageData(data, width, height).data),
          width,
          height,
          hasAlpha,
          backend,
        };
      } catch (error) {
        return { error: `${error.name}: ${error.message}` };
      }
    },
    [path, options],
  );
}

async function assertDecodes(page, path, hash, backend, options) {
  const image = await decodeIn(page, path, options);
  assert.equal(image.error ?? image.backend, backend);
  assertPixels(image, hash);
}

test("Chromium with WebGPU", async (t) => {
  const browser = await launchChromium(...QUIET, ...WEBGPU);
  const page = await openPage(browser);

  await t.test("decodes every golden picture, all at once", async () => {
    const named = Object.entries(HASHES);
    await Promise.all(
      named.map(([name, hash]) => assertDecodes(page, `/golden/${name}.bpi`, hash, "webgpu")),
    );
    assert.equal(await page.evaluate(() => devices.length), 1);
  });

  await t.test("decodes a crop", () =>
    assertDecodes(page, "/layered.bpi", MADE.crop, "webgpu", { crop: CROP }),
  );

  await t.test("decodes in wasm when asked to", async () => {
    for (const [name, hash] of Object.entries(HASHES))
      await assertDecodes(page, `/golden/${name}.bpi`, hash, "wasm", { backend: "wasm" });
  });

  await t.test("notices a damaged lane, and goes on", async () => {
    const { error } = await decodeIn(page, "/derailed.bpi", { backend: "webgpu" });
    assert.match(error, /^CorruptStreamError: a lane/);
    await assertDecodes(page, "/golden/row.bpi", HASHES.row, "webgpu", { backend: "webgpu" });
  });

  await t.test("reports a failed call", async () => {
    await page.evaluate(() => {
      devices[0].createBuffer = (descriptor) => {
        delete devices[0].createBuffer;
        return devices[0].createBuffer({ ...descriptor, usage: 0 });
      };
    });
    assert.match((await decodeIn(page, "/golden/row.bpi")).error, /^DeviceError: WebGPU failed/);
  });

  await t.test("opens another device after losing one", async () => {
    await page.evaluate(async () => {
      devices[0].destroy();
      await devices[0].lost;
    });
    await assertDecodes(page, "/golden/row.bpi", HASHES.row, "webgpu");
    assert.equal(await page.evaluate(() => devices.length), 2);
  });

  await t.test("keeps within low limits, and leaves to wasm what cannot", async () => {
    // So the pixels take two buffers, the tiles many batches, and a launch several dispatches.
    const small = await openPage(browser, {
      maxBufferSize: 400_000,
      maxComputeWorkgroupsPerDimension: 3,
    });
    await assertDecodes(small, "/many.bpi", MADE.many, "webgpu");
    await assertDecodes(small, "/large_tile.bpi", MADE.large_tile, "wasm");
    const { error } = await decodeIn(small, "/large_tile.bpi", { backend: "webgpu" });
    assert.match(error, /^DeviceError: the picture's tiles are too large/);
  });
});

test("Chromium without WebGPU decodes in wasm, and says so", async () => {
  const page = await openPage(await launchChromium(...QUIET, "--disable-gpu"));
  await assertDecodes(page, "/golden/usual.bpi", HASHES.usual, "wasm");
  const { error } = await decodeIn(page, "/golden/usual.bpi", { backend: "webgpu" });
  assert.match(error, /^DeviceError: there is no WebGPU/);
});
