// The page in Chromium: its pixels, its values and its words.
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { rgb } from "d3-color";
import { interpolateMagma, interpolateViridis } from "d3-scale-chromatic";
import { GOLDEN, launchChromium, python, ROOT, scratch, serve } from "./support.mjs";
import { settled, view, visit } from "./viewing.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const folder = scratch();
// The temperature is 280 + 0.1 * latitude + 0.01 * longitude + time's index, and missing in a corner.
const known = python(
  folder,
  `
import os, shutil, warnings, xarray as xr, zarr
from boundpack.cli import run
lat, lon = np.arange(-29.5, 30), np.arange(100.5, 220)
x = 280 + 0.1 * lat[:, None] + 0.01 * lon + np.arange(5)[:, None, None]
x = (x + np.random.default_rng(0).normal(0, 0.02, x.shape)).astype("f4")
x[:, :10, :20] = np.nan
dims, markup = ("time", "lat", "lon"), ${JSON.stringify(MARKUP)}
data = xr.Dataset(
    {"sst": (dims, x, {"units": "K", "long_name": markup}), "profile": ("lon", lon**2, {"units": markup})},
    {
        "time": ("time", np.arange(5) * 30.0, {"units": "days since 2000-01-01", "calendar": "360_day"}),
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    },
)
data.to_netcdf("sea.nc", encoding={"sst": {"_FillValue": -999}})
for name, more in {"sea.zarr": [], "small.nc": [], "shards.zarr": ["--shards", "lat=64", "--shards", "lon=128"]}.items():
    assert not run(["compress", "sea.nc", name, "-q", "--abs-error", "0.05", *"--chunks time=2 --chunks lat=32 --chunks lon=64".split(), *more])
packed = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -1000}
data.to_zarr("old.zarr", zarr_format=2, encoding={
    "sst": packed | {"compressors": bp.NumcodecsCodec(abs_error=2), "chunks": (2, 32, 64)},
    **{it: {"compressors": {"id": "zstd"}} for it in ("time", "lat", "lon")},
})
np.save("sea.npy", x)
bp.save("sea.bpk", np.ma.masked_invalid(x), abs_error=0.05)
blob = open("sea.bpk", "rb").read()
open("cut.bpk", "wb").write(blob[: len(blob) // 2])
open("words.bpk", "w").write("words")
shutil.copytree("sea.zarr", "flipped.zarr")
with open("flipped.zarr/sst/c/0/0/0", "r+b") as file:
    file.seek(300), file.write(b"flip")
wide = np.add.outer(np.arange(4096.0), np.arange(4096)).astype("f4") + np.random.default_rng(0).random((4096, 4096), "f4")
wide[:512, :512] = -999
wide[1024:2048:2, :1024] = 1500  # a mark among the values, which no mean may take in
zarr.create_array("wide.zarr", data=wide, chunks=(1024, 1024), attributes={"_FillValue": -999, "missing_value": 1500}, serializer=bp.ZarrCodec(abs_error=0.1), compressors=None)
coast = wide[:2990, :2990].copy()
coast[:512, :512], coast[2500:, :500] = 1500, -500
codec = bp.ZarrCodec(abs_error=0.01, keep=-500, overviews=True)
zarr.create_array("coast.zarr", data=coast, chunks=(1024, 1024), fill_value=1500, attributes={"_FillValue": 1500}, serializer=codec, compressors=None)
section = xr.Dataset(
    {"p": (("time", "z", "x"), 101325 + 1e-8 * np.arange(160).reshape(2, 8, 10))},
    {"time": ("time", [0, 5475], {"units": "days since 2000-01-01", "calendar": "noleap"}),
     "z": ("z", 5 + 10 * np.arange(8), {"units": "m", "positive": "down"})},
)
section.to_netcdf("section.nc")
assert not run(["compress", "section.nc", "section.bpk", "-q"])
line = np.random.default_rng(0).normal(size=3_000_000).astype("f4")
line[1_234_567] = 1000
ramp = np.add.outer(np.zeros(100), np.arange(100.0))
ramp[:30] = -9999
bp.save("ramp.bpk", ramp, abs_error=0.01)
bp.save("line.bpk", line, abs_error=0.1)
bp.save("empty.bpk", np.zeros((0, 5)))
cell = 3, 40, 90
values = {it: xr.open_dataset(it, decode_times=False).sst.values for it in ("sea.zarr", "small.nc", "shards.zarr", "old.zarr")}
values["sea.bpk"] = bp.decompress(blob).filled(np.nan)
errors = values["sea.zarr"][3].astype(float) - x[3]
print(json.dumps(dict(
    decoded={name: float(it[cell]) for name, it in values.items()}, original=float(x[cell]),
    largest=np.nanmax(abs(errors)), rmse=np.nanmean(errors**2) ** 0.5, count=int(np.isfinite(errors).sum()),
)))`,
);
const browser = await launchChromium();
const site = await serve({ "/data/": folder, "/": join(ROOT, "js/dist") });
const statically = (name) => `${site.url}/?url=data/${name}`;
const cells = (page, layer = "decoded") => page.locator(`[data-layer=${layer}] canvas.cells`);
const words = (page, selector) => page.locator(selector).first().textContent();

/** At shares of the width and the height. */
function pixel(page, x, y, layer) {
  const read = (it, [x, y]) => [
    ...it.getContext("2d").getImageData(x * it.width, y * it.height, 1, 1).data,
  ];
  return cells(page, layer).evaluate(read, [x, y]);
}

async function pointAt(page, x, y, expected) {
  const { width, height } = await cells(page).boundingBox();
  await cells(page).hover({ position: { x: x * width, y: y * height } });
  await page.locator("#readout", { hasText: expected }).waitFor();
  return words(page, "#readout");
}

function assertColour(found, map, share) {
  const { r, g, b } = rgb(map(share));
  assert(
    [r, g, b, 255].every((it, n) => Math.abs(it - found[n]) <= 4),
    `${found} is not ${[r, g, b]}`,
  );
}

async function chooseColours(page, low, high) {
  await page.fill("#lowest", `${low}`);
  await page.fill("#highest", `${high}`);
  await settled(page);
}

async function stepTo(page, index) {
  await page.locator("#sliders input").fill(`${index}`);
  await settled(page);
}

const X = 90.5 / 120;
const OPENINGS = [
  ["sea.zarr", "served", () => view(folder, "sea.zarr")],
  ["small.nc", "served", () => view(folder, "small.nc")],
  ["sea.bpk", "served", () => view(folder, "sea.bpk")],
  ...["sea.zarr", "shards.zarr", "old.zarr", "sea.bpk"].map((it) => [
    it,
    "static",
    () => statically(it),
  ]),
];
for (const [name, how, start] of OPENINGS)
  test(`${name}, ${how}: values, colours and missing cells`, async () => {
    const page = await visit(browser, await start());
    // North is up, and a bare array has its first row at the top.
    const upright = (row) => (name === "sea.bpk" ? row / 60 : 1 - row / 60);
    await stepTo(page, 3);
    const said = await pointAt(page, X, upright(40.5), "[3, 40, 90]");
    assert(Math.abs(Number.parseFloat(said) - known.decoded[name]) < 1e-4, said);
    if (name !== "sea.bpk")
      assert.match(said, / K at .*lat 10.5 degrees_north, lon 190.5 degrees_east/);
    await chooseColours(page, 284, 288);
    assertColour(
      await pixel(page, X, upright(40.5)),
      interpolateViridis,
      (known.decoded[name] - 284) / 4,
    );
    assert.equal((await pixel(page, 0.05, upright(5)))[3], 0);
    assert.match(await pointAt(page, 5.5 / 120, upright(5.5), "[3, 5, 5]"), /^missing/);
    assert.match(await words(page, "#facts"), /abs_error 0\.0[25] · ratio \d/);
    assert.deepEqual(page.faults, []);
    await page.close();
  });

test("axes, dates and the colour bar have the file's units, and its names stay text", async () => {
  const page = await visit(browser, await view(folder, "sea.zarr"));
  assert.equal(await words(page, ".across .title"), "lon (degrees_east)");
  assert.equal(await words(page, ".bar .title"), "K");
  const box = await cells(page).boundingBox();
  const tick = await page
    .locator(".axes .across .tick", { hasText: /^160$/ })
    .locator("line")
    .boundingBox();
  assert(Math.abs(tick.x - (box.x + box.width / 2)) < 2);
  await stepTo(page, 2);
  await page.locator("output", { hasText: "2000-03-01 00:00:00 [2]" }).waitFor();
  await page.selectOption("#map", "magma");
  await chooseColours(page, 0, 1);
  assertColour(await pixel(page, 0.5, 0.5), interpolateMagma, 1);
  assert((await words(page, "#facts")).includes(MARKUP));

  await page.selectOption("#across", "time");
  await settled(page);
  await page.locator(".across .tick", { hasText: "2000-02-01" }).waitFor();
  await page.locator("#sliders input").fill("90");
  assert.equal(
    Number.parseFloat(await pointAt(page, 0.7, 1 - 40.5 / 60, "[3, 40, 90]")).toFixed(4),
    known.decoded["sea.zarr"].toFixed(4),
  );
  await chooseColours(page, 284, 288);
  assertColour(
    await pixel(page, 0.7, 1 - 40.5 / 60),
    interpolateMagma,
    (known.decoded["sea.zarr"] - 284) / 4,
  );

  await page.selectOption("#variable", "profile");
  await settled(page);
  assert.equal(await words(page, ".upright .title"), MARKUP);
  assert(Math.abs(Number.parseFloat(await pointAt(page, X, 0.5, "[90]")) - 190.5 ** 2) <= 0.05);
  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual(page.faults, []);
});

test("the original is shown beside it, with the errors, on a narrow window too", async () => {
  const page = await visit(browser, await view(folder, "sea.zarr", "--original", "sea.nc"));
  await stepTo(page, 3);
  const [left, right] = await Promise.all(
    ["original", "decoded"].map((it) => cells(page, it).boundingBox()),
  );
  assert(left.y === right.y && left.x + left.width < right.x);
  const said = await pointAt(page, X, 1 - 40.5 / 60, "[3, 40, 90]");
  const error = known.decoded["sea.zarr"] - known.original;
  assert(said.includes(`error ${Number(error.toPrecision(4))} K`), said);
  const [red, , blue] = await pixel(page, X, 1 - 40.5 / 60, "error");
  assert.equal(red > blue, error > 0);
  const [largest, rmse] = [known.largest, known.rmse].map((it) => Number(it.toPrecision(4)));
  const summary = await words(page, ".histogram p");
  assert(summary.startsWith(`largest ${largest} K, RMSE ${rmse} K`), summary);
  assert(summary.includes(`${known.count.toLocaleString("en")} values`), summary);
  assert((await page.locator(".bins rect").count()) > 20);

  await page.setViewportSize({ width: 360, height: 700 });
  await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
  assert.equal(
    (await cells(page, "original").boundingBox()).x,
    (await cells(page).boundingBox()).x,
  );

  const lone = await visit(browser, await view(folder, "sea.bpk", "--original", "sea.npy"));
  assert.match(await words(lone, ".histogram p"), /^largest 0\.0[45]/);
});

test("zooming and panning fetch only what is in view", async () => {
  const page = await visit(browser, statically("wide.zarr"));
  await chooseColours(page, 0, 8192);
  assertColour(await pixel(page, 0.75, 0.5), interpolateViridis, 0.625);
  assertColour(await pixel(page, 0.24, 0.49), interpolateViridis, 0.365);
  assert.equal((await pixel(page, 0.1, 0.1))[3], 0);
  const { x, y, width, height } = await cells(page).boundingBox();
  await page.mouse.move(x + 0.9 * width, y + 0.9 * height);
  await page.mouse.wheel(0, -2500);
  await page.locator(".axes .across .tick", { hasText: /^3600$/ }).waitFor();
  await settled(page);
  site.paths.length = site.bytes = 0;
  for (let drags = 0; drags < 3; drags++) {
    await page.mouse.move(x + 0.1 * width, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + 0.9 * width, y + height / 2);
    await page.mouse.up();
  }
  await settled(page);
  assert.deepEqual([...new Set(site.paths)], ["/data/wide.zarr/c/3/3"]);
  const said = await pointAt(page, 0.5, 0.5, /\[36\d\d, 33\d\d\]/);
  const [value, row, column] = said.match(/[\d.]+/g).map(Number);
  assert(Math.abs(value - 0.5 - row - column) <= 0.61, said);
  assertColour(await pixel(page, 0.5, 0.5), interpolateViridis, value / 8192);
  await page.click("text=Whole");
  await settled(page);
  assert.equal((await pixel(page, 0.1, 0.1))[3], 0);

  site.paths.length = 0;
  await visit(browser, statically("sea.zarr"));
  const chunks = site.paths.filter((it) => it.includes("/sst/c/"));
  assert(chunks.length && chunks.every((it) => it.includes("/sst/c/0/")));
});

test("stored overviews serve up to the edges, and only the store's fill is missing", async () => {
  site.bytes = 0;
  const page = await visit(browser, statically("coast.zarr"), { width: 500, height: 600 });
  await chooseColours(page, -1000, 7000);
  const shareOf = (value) => (value + 1000) / 8000;
  assert.equal((await pixel(page, 0.1, 0.1))[3], 0);
  assertColour(await pixel(page, 0.3, 0.6), interpolateViridis, shareOf(0.9 * 2990));
  assertColour(await pixel(page, 0.1, 0.9), interpolateViridis, shareOf(-500));
  assertColour(await pixel(page, 0.999, 0.999), interpolateViridis, shareOf(2 * 2985));
  const scripts =
    statSync(join(ROOT, "js/dist/boundpack.wasm")).size * (await page.workers().length);
  assert(site.bytes - scripts < 1e6, `${site.bytes - scripts} bytes`);
  await page.close();
});

test("a picture has its own colours, beside its original", async () => {
  const path = join(GOLDEN, "images/usual.bpi");
  const [shape, colour] = python(
    folder,
    `
from PIL import Image
pixels = bp.image.decode(${JSON.stringify(path)})
print(json.dumps([pixels.shape, pixels[10, 20].tolist()]))
pixels[10, 20, 1] ^= 8
Image.fromarray(pixels).save("usual.png")`,
  );
  const page = await visit(browser, await view(folder, path, "--original", "usual.png"));
  const [x, y] = [20.5 / shape[1], 10.5 / shape[0]];
  const [red, green, blue] = colour;
  assert.deepEqual(await pixel(page, x, y), [...colour, 255]);
  assert.deepEqual(await pixel(page, x, y, "original"), [red, green ^ 8, blue, 255]);
  const said = await pointAt(page, x, y, "[10, 20]");
  assert(
    said.startsWith(colour.join(" ")) && said.includes(`error 0 ${green - (green ^ 8)} 0`),
    said,
  );
  assert.match(await words(page, ".histogram p"), /^largest 8,/);
});

test("a picture shows its alpha, and hidden colours have no error", async () => {
  python(
    folder,
    `
import sys
from PIL import Image
pixels = bp.image.decode(${JSON.stringify(join(GOLDEN, "images/usual.bpi"))})
sys.path.append(${JSON.stringify(ROOT)})
from boundpack.image.stream import Alpha, AlphaKind
from reference.image import parse
alpha = np.full(pixels.shape[:2], 255, "u1")
alpha[:, 40:] = 0
stream = parse(open(${JSON.stringify(join(GOLDEN, "images/usual.bpi"))}, "rb").read())
open("cut_out.bpi", "wb").write(stream._replace(alpha=Alpha(AlphaKind.ARRAY, [bp.compress(alpha)])).to_bytes())
pixels[:, 40:] ^= 128
pixels[10, 20, 1] ^= 4
Image.fromarray(np.dstack([pixels, alpha])).save("cut_out.png")
print(0)`,
  );
  const page = await visit(browser, await view(folder, "cut_out.bpi", "--original", "cut_out.png"));
  for (const layer of ["decoded", "original"]) {
    assert.equal((await pixel(page, 0.2, 0.5, layer))[3], 255);
    assert.equal((await pixel(page, 0.8, 0.5, layer))[3], 0);
  }
  assert.match(await pointAt(page, 60.5 / 83, 10.5 / 70, "[10, 60]"), /^\d+ \d+ \d+ 0, original/);
  assert.match(await words(page, ".histogram p"), /^largest 4,.* 8,400 values/);
});

test("a stream keeps its calendar, its depths go down, and its doubles keep their digits", async () => {
  const page = await visit(browser, await view(folder, "section.bpk"));
  assert.match(await pointAt(page, 0.95, 0.02, "[0, 0, 9]"), /^101325\.00000009 .*z 5 m/);
  await stepTo(page, 1);
  await page.locator("#readout", { hasText: /2015-01-01 00:00:00.*\[1, 0, 9\]/ }).waitFor();
  const plain = await visit(browser, statically("section.bpk"));
  await stepTo(plain, 1);
  await plain.locator("output", { hasText: "5475 days since 2000-01-01 (noleap)" }).waitFor();
});

test("a fill that nobody declared does not take the colours from the rest", async () => {
  const page = await visit(browser, statically("ramp.bpk"));
  assertColour(await pixel(page, 0.755, 0.5), interpolateViridis, 75 / 99);
  await page.close();
});

test("a long line comes in few tiles, and keeps its peak", async () => {
  site.paths.length = 0;
  const page = await visit(browser, statically("line.bpk"));
  assert(site.paths.length < 60, `${site.paths.length} requests`);
  assert.equal(await page.getAttribute("#highest", "placeholder"), "1000");
});

test("a dropped file opens", async () => {
  const page = await browser.newPage();
  await page.goto(site.url);
  const drop = async (name, bytes) => {
    const dataTransfer = await page.evaluateHandle(
      ([name, bytes]) => {
        const it = new DataTransfer();
        it.items.add(new File([Uint8Array.from(bytes)], name));
        return it;
      },
      [name, [...bytes]],
    );
    await page.dispatchEvent("body", "drop", { dataTransfer });
    await settled(page);
  };
  await drop("sea.nc", readFileSync(join(folder, "sea.nc")).subarray(0, 99));
  assert.match(await words(page, "#message"), /is netCDF or HDF5/);
  await drop(MARKUP, readFileSync(join(folder, "sea.bpk")));
  assert.equal(await words(page, "h1"), MARKUP);
  await stepTo(page, 3);
  const said = await pointAt(page, X, 40.5 / 60, "[3, 40, 90]");
  assert(Math.abs(Number.parseFloat(said) - known.decoded["sea.bpk"]) < 1e-4, said);
  assert(await page.locator("#message").isHidden());
});

for (const [start, cause] of [
  [() => statically("cut.bpk"), /cut short|size/],
  [() => statically("words.bpk"), /neither a boundpack stream/],
  [() => statically("empty.bpk"), /is empty/],
  [() => statically("none.bpk"), /status 404/],
  [() => statically("flipped.zarr"), /checksum|damaged/],
  [() => view(folder, "flipped.zarr"), /checksum|damaged|does not match/],
  [() => view(folder, "words.bpk"), /words.bpk/],
  [() => view(folder, "sea.bpk", "--original", "wide.zarr"), /the original has \(4096, 4096\)/],
])
  test(`the page names the cause: ${cause}`, async () => {
    const page = await visit(browser, await start());
    assert(await page.locator("#message").isVisible());
    assert.match(await words(page, "#message"), cause);
    await page.close();
  });
