// Turns a caller's index into a slice for each axis.

/**
 * For one axis: `null` for all of it, an index, which drops the axis, or `[start, stop, step]`,
 * which works as Python's slice does.
 */
export type AxisIndex = null | number | readonly (number | null | undefined)[];

export interface Slice {
  start: number;
  count: number;
  step: number;
}

export interface Selection {
  slices: Slice[];
  shape: number[];
}

function integer(value: unknown): number {
  if (!Number.isSafeInteger(value))
    throw new TypeError(`an index must be an integer, not ${value}`);
  return value as number;
}

function sliceOf(index: AxisIndex, length: number): Slice {
  if (index === null) return { start: 0, count: length, step: 1 };
  if (!Array.isArray(index)) {
    const place = integer(index);
    if (place < -length || place >= length)
      throw new RangeError(`index ${place} is outside an axis of length ${length}`);
    return { start: place < 0 ? place + length : place, count: 1, step: 1 };
  }
  const step = integer(index[2] ?? 1);
  if (!step) throw new RangeError("a step cannot be zero");
  const [least, most] = step > 0 ? [0, length] : [-1, length - 1];
  const end = (given: unknown, otherwise: number) => {
    if (given == null) return otherwise;
    const place = integer(given);
    return Math.min(Math.max(place < 0 ? place + length : place, least), most);
  };
  const start = end(index[0], step > 0 ? least : most);
  const count = Math.max(Math.ceil((end(index[1], step > 0 ? most : least) - start) / step), 0);
  return { start: count && start, count, step };
}

/** Axes that the index leaves out at its end are taken whole. */
export function select(index: readonly AxisIndex[], shape: readonly number[]): Selection {
  if (!Array.isArray(index)) throw new TypeError("an index is a list, with an entry for each axis");
  if (index.length > shape.length)
    throw new RangeError(`the array has ${shape.length} axes, not ${index.length}`);
  const slices = shape.map((length, axis) => sliceOf(index[axis] ?? null, length));
  const kept = slices.filter((_, axis) => typeof index[axis] !== "number");
  return { slices, shape: kept.map((it) => it.count) };
}

export function product(lengths: readonly number[]): number {
  return lengths.reduce((all, length) => all * length, 1);
}

/** Of C order, in cells. */
export function stridesOf(shape: readonly number[]): number[] {
  return shape.map((_, axis) => product(shape.slice(axis + 1)));
}
