// A histogram of errors, which tiles make apart and the page joins.

export const BINS = 128;

export interface Errors {
  /** The bins span this, a power of two, on each side of zero; or it is 0. */
  reach: number;
  bins: Float64Array;
  count: number;
  largest: number;
  sum: number;
  squares: number;
  /** Cells that are missing or infinite on one side alone. */
  unlike: number;
}

function noErrors(largest: number): Errors {
  const reach = largest && 2 ** (Math.floor(Math.log2(largest)) + 1);
  return { reach, bins: new Float64Array(BINS), count: 0, largest, sum: 0, squares: 0, unlike: 0 };
}

function binOf(error: number, reach: number): number {
  return Math.min(Math.floor(((reach && error / reach) + 1) * (BINS / 2)), BINS - 1);
}

/** The errors are NaN where a cell has none. */
export function errorsOf(decoded: Float64Array, original: Float64Array): [Float64Array, Errors] {
  const errors = new Float64Array(decoded.length);
  let [largest, unlike] = [0, 0];
  for (let n = 0; n < errors.length; n++) {
    const error = decoded[n] - original[n];
    errors[n] = Number.isFinite(error) ? error : Number.NaN;
    if (Number.isFinite(error)) largest = Math.max(largest, Math.abs(error));
    else if (!Object.is(decoded[n], original[n])) unlike++;
  }
  const all = { ...noErrors(largest), unlike };
  for (let n = 0; n < errors.length; n++) {
    const error = errors[n];
    if (Number.isNaN(error)) continue;
    all.bins[binOf(error, all.reach)]++;
    all.count++;
    all.sum += error;
    all.squares += error * error;
  }
  return [errors, all];
}

export function joinErrors(parts: readonly Errors[]): Errors {
  const all = noErrors(parts.reduce((most, it) => Math.max(most, it.largest), 0));
  for (const part of parts) {
    for (const key of ["count", "sum", "squares", "unlike"] as const) all[key] += part[key];
    part.bins.forEach((count, bin) => {
      all.bins[binOf(((2 * bin + 1) / BINS - 1) * part.reach, all.reach)] += count;
    });
  }
  return all;
}
