// Reads a grid's physical values, with NaN where they are missing.
import { type CompressedArray, type DecodedArray, toFloat64 } from "boundpack";
import { paste, product, sharesOf, sidesOf, stridesOf } from "./boxes.js";
import { openChunk } from "./chunks.js";
import type { Box, Grid, Meaning } from "./model.js";

const NOT_A_TIME = -(2 ** 63);

/** The bytes of each chunk that a read touched, before and after compression. */
export type Sizes = Map<string, [number, number]>;

function doublesOf(decoded: DecodedArray): Float64Array {
  const { dtype, mask } = decoded;
  let values = toFloat64(decoded);
  if (dtype.startsWith("complex")) {
    const pairs = values;
    values = values
      .slice(pairs.length / 2)
      .map((_, n) => Math.hypot(pairs[2 * n], pairs[2 * n + 1]));
  }
  if (dtype.includes("time")) values = values.map((it) => (it === NOT_A_TIME ? Number.NaN : it));
  return mask ? values.map((it, n) => (mask[n] ? Number.NaN : it)) : values;
}

function makePhysical(values: Float64Array, { scale, offset, marks, limits, wrap = 0 }: Meaning) {
  const [low, high] = [
    limits[0] ?? Number.NEGATIVE_INFINITY,
    limits[1] ?? Number.POSITIVE_INFINITY,
  ];
  for (let n = 0; n < values.length; n++) {
    const value = values[n] < 0 ? values[n] + wrap : values[n];
    let isValid = value >= low && value <= high;
    for (let mark = 0; mark < marks.length; mark++) isValid &&= value !== marks[mark];
    values[n] = isValid ? value * scale + offset : Number.NaN;
  }
  return values;
}

function noteSize(grid: Grid, place: number[], array: CompressedArray, sizes?: Sizes): void {
  const sides = place.map((at, axis) =>
    Math.min(grid.chunks[axis], grid.shape[axis] - at * grid.chunks[axis]),
  );
  if (array.size) sizes?.set(`${place}`, [product(sides) * array.cellBytes, array.size]);
}

async function readStored(grid: Grid, box: Box, sizes?: Sizes): Promise<Float64Array> {
  const { store } = grid;
  if (store.kind === "zarr") return (await import("./foreign.js")).readForeign(store.url, box);
  if (store.kind === "values") {
    const response = await fetch(`${store.url}?box=${box.flat()}`);
    if (!response.ok) throw new Error(await response.text());
    return new Float64Array(await response.arrayBuffer());
  }
  const sides = sidesOf(box);
  const shares = sharesOf(box, grid.chunks);
  let cells: Float64Array = new Float64Array(product(sides));
  const fill = (store.kind === "chunks" ? store.fill : null) ?? Number.NaN;
  await Promise.all(
    shares.map(async ({ place, inChunk, inBox }) => {
      const array = await openChunk(grid, place);
      if (!array)
        return paste(
          Float64Array.of(fill),
          sides.map(() => 0),
          cells,
          sides,
          inBox,
        );
      const own = doublesOf(await array.read(inChunk));
      if (shares.length === 1) cells = own;
      else paste(own, stridesOf(sidesOf(inBox)), cells, sides, inBox);
      noteSize(grid, place, array, sizes);
    }),
  );
  return cells;
}

/** In C order. */
export async function readBox(grid: Grid, box: Box, sizes?: Sizes): Promise<Float64Array> {
  return makePhysical(await readStored(grid, box, sizes), grid.meaning);
}

/** The means of blocks, 2^level cells long on each axis, if a stream's overview can give them. */
export async function readOverview(
  grid: Grid,
  box: Box,
  levels: number[],
  sizes: Sizes,
): Promise<Float64Array | undefined> {
  const { store, meaning, chunks } = grid;
  const level = Math.max(...levels);
  const [share, ...others] = sharesOf(box, chunks);
  if (!level || others.length || levels.some((it) => it && it !== level)) return undefined;
  if (store.kind === "values" || store.kind === "zarr") return undefined;
  // The stream would average padding, or cells outside the valid range.
  const fill = store.kind === "chunks" ? (store.fill ?? Number.NaN) : 0;
  const hidesPadding = Number.isNaN(fill) || meaning.marks.includes(fill);
  const isEnd = (stop: number, axis: number) =>
    stop === chunks[axis] || (hidesPadding && box[axis][1] === grid.shape[axis]);
  const isAligned = share.inChunk.every(
    ([start, stop], axis) =>
      !levels[axis] || !(start % 2 ** level || (stop % 2 ** level && !isEnd(stop, axis))),
  );
  if (!isAligned || meaning.wrap || meaning.limits.some((it) => it !== null)) return undefined;
  const array = await openChunk(grid, share.place);
  if (!array || array.dtype.startsWith("complex")) return undefined;
  const index = share.inChunk.map((ends, axis) =>
    ends.map((it) => Math.ceil(it / 2 ** levels[axis])),
  );
  const axes = [...levels.keys()].filter((axis) => levels[axis]);
  const { data } = await array.overview(level, { axes, index, missing: meaning.marks });
  noteSize(grid, share.place, array, sizes);
  return makePhysical(data, { ...meaning, marks: [] });
}
