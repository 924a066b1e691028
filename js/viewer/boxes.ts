// Boxes of cells, and grids of chunks.
import type { Box } from "./model.js";

export function sidesOf(box: Box): number[] {
  return box.map(([start, stop]) => stop - start);
}

export function product(lengths: readonly number[]): number {
  return lengths.reduce((all, length) => all * length, 1);
}

/** Of C order. */
export function stridesOf(shape: readonly number[]): number[] {
  return shape.map((_, axis) => product(shape.slice(axis + 1)));
}

/** Each place in a box, in C order. */
export function* placesIn(box: Box): Generator<number[]> {
  if (!box.length) return yield [];
  for (let at = box[0][0]; at < box[0][1]; at++)
    for (const rest of placesIn(box.slice(1))) yield [at, ...rest];
}

export interface Share {
  /** The chunk's number along each axis. */
  place: number[];
  /** The same cells, counted from the chunk's first and from the box's. */
  inChunk: Box;
  inBox: Box;
}

export function sharesOf(box: Box, chunks: readonly number[]): Share[] {
  const touched: Box = box.map(([start, stop], axis) => [
    Math.floor(start / chunks[axis]),
    Math.ceil(stop / chunks[axis]),
  ]);
  return Array.from(placesIn(touched), (place) => {
    const from = (origin: (axis: number) => number): Box =>
      box.map(([start, stop], axis) => [
        Math.max(start, place[axis] * chunks[axis]) - origin(axis),
        Math.min(stop, (place[axis] + 1) * chunks[axis]) - origin(axis),
      ]);
    return {
      place,
      inChunk: from((axis) => place[axis] * chunks[axis]),
      inBox: from((axis) => box[axis][0]),
    };
  });
}

/** Copies cells, which have those strides, into a box of an array in C order. */
export function paste(
  cells: Float64Array,
  strides: readonly number[],
  into: Float64Array,
  shape: readonly number[],
  box: Box,
): void {
  const outer = stridesOf(shape);
  const [first, stop] = box.at(-1) ?? [0, 1];
  const step = strides.at(-1) ?? 0;
  for (const place of placesIn(box.slice(0, -1))) {
    let from = place.reduce((sum, at, axis) => sum + (at - box[axis][0]) * strides[axis], 0);
    const row = place.reduce((sum, at, axis) => sum + at * outer[axis], 0);
    for (let x = first; x < stop; x++, from += step) into[row + x] = cells[from];
  }
}
