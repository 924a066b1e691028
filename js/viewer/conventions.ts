// Reads attributes by the CF conventions, for files that no server describes.
import type { Coordinate, Grid, Meaning } from "./model.js";

export type Attributes = Record<string, unknown>;

const SHORT = 4; // an axis of no more cells holds components, such as colours
const NETCDF_FILL = 9.969209968386869e36;

/** Python writes NaN and the infinities bare. */
export function parseJson<T>(text: string): T {
  const quoted = (word: string) => (word.startsWith('"') ? word : `"${word}"`);
  return JSON.parse(text.replace(/"(?:\\.|[^"\\])*"|-?Infinity|NaN/g, quoted));
}

export function text(value: unknown): string {
  return typeof value === "string" ? value.trim() : "";
}

function numbers(value: unknown): number[] {
  return [value ?? []].flat().map((it) => {
    // xarray writes a float's fill value as its eight bytes.
    if (typeof it !== "string" || !/^[\w+/]{11}=$/.test(it)) return Number(it);
    const bytes = Uint8Array.from(atob(it), (letter) => letter.charCodeAt(0));
    return new DataView(bytes.buffer).getFloat64(0, true);
  });
}

/** `fills` are further marks of missing cells. */
export function meaningOf(dtype: string, attrs: Attributes, ...fills: unknown[]): Meaning {
  const bits = attrs._Unsigned === "true" ? /^int(\d+)/.exec(dtype)?.[1] : undefined;
  const wrap = bits ? 2 ** Number(bits) : 0;
  const stored = (value: unknown) =>
    numbers(value).map((it) => (dtype === "float32" ? Math.fround(it) : it < 0 ? it + wrap : it));
  const range = stored(attrs.valid_range);
  const marks = [attrs._FillValue, attrs.missing_value, NETCDF_FILL, ...fills].flatMap(stored);
  return {
    scale: numbers(attrs.scale_factor)[0] ?? 1,
    offset: numbers(attrs.add_offset)[0] ?? 0,
    marks: marks.filter(Number.isFinite),
    limits: [
      range[0] ?? stored(attrs.valid_min)[0] ?? null,
      range[1] ?? stored(attrs.valid_max)[0] ?? null,
    ],
    wrap,
  };
}

/** netCDF's mark of cells that were never written. */
export function defaultFill(dtype: string): number | undefined {
  const [, unsigned, bits] = /^(u?)int(16|32)$/.exec(dtype) ?? [];
  if (!bits) return undefined;
  return unsigned ? 2 ** Number(bits) - 1 : 1 - 2 ** (Number(bits) - 1);
}

export function dimensionName(name: unknown, axis: number): string {
  return text(name) && !text(name).startsWith("phony_dim_") ? text(name) : `axis ${axis}`;
}

export function coordinateOf(
  name: string,
  attrs: Attributes,
  axes: number[],
  grid: Grid,
): Coordinate {
  const calendar = text(attrs.calendar);
  const units = text(attrs.units) + (calendar && ` (${calendar})`);
  return { name, units, positive: text(attrs.positive), axes, grid };
}

/** What a variable's attributes say of how to show it. */
export function lookOf(dtype: string, attrs: Attributes) {
  const title = dtype.startsWith("complex")
    ? "magnitude"
    : text(attrs.long_name ?? attrs.standard_name);
  return { title, units: text(attrs.units), rises: "fits_hdu" in attrs };
}

/** The last two long axes. */
export function usualPlane(shape: readonly number[]): number[] {
  const longer = (least: number) => [...shape.keys()].filter((axis) => shape[axis] > least);
  return (longer(SHORT).length > 1 ? longer(SHORT) : longer(1)).slice(-2);
}

export interface Bound {
  bound: string;
  limit?: number;
}

/** A file that lost something before its own codec did says the total in an attribute. */
export function boundOf(mode: string, value: number, floor: number, attrs: Attributes): Bound {
  const recorded = /\(([^(),]*)[^()]*\)$/.exec(text(attrs.boundpack_error))?.[1];
  const shown = (it: number) => Number(it.toPrecision(6));
  if (recorded) return { bound: recorded };
  if (!value) return { bound: mode };
  const bound = `${mode} ${shown(value)}${floor ? ` or abs_error ${shown(floor)}` : ""}`;
  return mode === "abs_error" ? { bound, limit: value } : { bound };
}
