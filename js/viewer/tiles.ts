// Cuts a plane into the tiles that are read and drawn one by one.
import type { Errors } from "./errors.js";
import type { Box, Grid } from "./model.js";

const TILE_PIXELS = 512;
const SMALL_CHUNK = 128; // cells on a side; a tile takes several smaller ones
const MOST_CELLS = 1024; // on a side, of a tile that is read in full

/** For the rows, and for the columns. */
export type Pair<T> = [T, T];

export interface Rectangle {
  ends: Pair<[number, number]>;
  /** A pixel stands for 2^level cells along each side. */
  levels: Pair<number>;
}

export interface TileRequest extends Rectangle {
  grid: Grid;
  original?: Grid;
  /** The plane's axes. The first is -1 for a line. */
  axes: Pair<number>;
  box: Box;
}

export type Layer = "decoded" | "original" | "error";

export interface Tile extends Rectangle {
  /** In pixels. */
  size: Pair<number>;
  values: Partial<Record<Layer, Float64Array>>;
  /** In the place of values, for a picture. */
  colours?: Partial<Record<Layer, Uint8ClampedArray<ArrayBuffer>>>;
  errors?: Errors;
  sizes: Map<string, [number, number]>;
}

export interface Side {
  /** The cells in view. */
  ends: [number, number];
  length: number;
  chunk: number;
  level: number;
}

/** The pieces of a side that hold its cells in view. None crosses a large chunk's edge. */
export function cuts(
  { ends, length, chunk, level }: Side,
  other: Side,
  readsAll: boolean,
): [number, number][] {
  const [start, stop] = ends;
  // What a thin plane lacks in one direction, its tiles make up in the other.
  const stretch = 2 ** Math.max(Math.floor(Math.log2(MOST_CELLS / other.length)), 0);
  const side = Math.min(
    TILE_PIXELS * 2 ** level,
    stretch * (readsAll ? MOST_CELLS : 2 * MOST_CELLS),
  );
  const least = Math.min(SMALL_CHUNK * stretch, side);
  const group = chunk < least ? chunk * Math.ceil(least / chunk) : chunk;
  const pieces: [number, number][] = [];
  for (let at = start - ((start % group) % side); at < stop; ) {
    const end = Math.min(at + side, at - (at % group) + group, length);
    pieces.push([at, end]);
    at = end;
  }
  return pieces;
}

export function sizeOf({ ends, levels }: Rectangle): Pair<number> {
  const pixels = (side: number) => Math.ceil((ends[side][1] - ends[side][0]) / 2 ** levels[side]);
  return [pixels(0), pixels(1)];
}

/** For a line: the lowest and the highest finite value under each pixel. */
export function envelope(cells: Float64Array, tile: Rectangle): Float64Array {
  const spans = new Float64Array(2 * sizeOf(tile)[1]).fill(Number.NaN);
  for (let n = 0; n < cells.length; n++) {
    const at = 2 * (n >> tile.levels[1]);
    if (!Number.isFinite(cells[n])) continue;
    if (!(spans[at] <= cells[n])) spans[at] = cells[n];
    if (!(spans[at + 1] >= cells[n])) spans[at + 1] = cells[n];
  }
  return spans;
}

/** One value for each pixel: the mean of its cells, or the one furthest from zero. */
export function shrink(
  cells: Float64Array,
  tile: Rectangle,
  isTransposed: boolean,
  keep: "mean" | "extreme",
): Float64Array {
  if (!isTransposed && !tile.levels.some(Boolean)) return cells;
  const [rows, columns] = tile.ends.map(([start, stop]) => stop - start);
  const [down, across] = isTransposed ? [1, rows] : [columns, 1];
  const [height, width] = sizeOf(tile);
  const [rowLevel, columnLevel] = tile.levels;
  const [kept, counts] = [new Float64Array(height * width), new Uint32Array(height * width)];
  for (let y = 0; y < rows; y++)
    for (let x = 0, row = (y >> rowLevel) * width; x < columns; x++) {
      const value = cells[y * down + x * across];
      const pixel = row + (x >> columnLevel);
      if (Number.isNaN(value)) continue;
      if (keep === "mean") kept[pixel] += value;
      else if (Math.abs(value) > Math.abs(kept[pixel])) kept[pixel] = value;
      counts[pixel] = keep === "mean" ? counts[pixel] + 1 : 1;
    }
  for (let pixel = 0; pixel < kept.length; pixel++) kept[pixel] /= counts[pixel];
  return kept;
}
