// Describes a lone stream or picture.
import { open } from "boundpack";
import {
  type Attributes,
  boundOf,
  coordinateOf,
  dimensionName,
  lookOf,
  meaningOf,
  parseJson,
  text,
  usualPlane,
} from "./conventions.js";
import type { Coordinate, Grid, Variable } from "./model.js";

const ZLIB = 0x78;
const RESOLVED: Record<string, string> = { range_error: "abs_error", psnr: "rmse" };

interface Noted {
  name: string;
  axes: string[];
  variable: [Attributes, unknown];
}
type Note = Partial<Noted> & { others?: (Noted & { stream: string })[] };

async function noteOf(bytes: Uint8Array): Promise<Note> {
  if (bytes[0] !== ZLIB) return {};
  const inflated = new Blob([bytes.slice()])
    .stream()
    .pipeThrough(new DecompressionStream("deflate"));
  return parseJson(await new Response(inflated).text());
}

async function gridOf(id: string, source: string | Blob | Uint8Array, given?: Attributes) {
  const array = await open(source);
  array.close();
  const note = await noteOf(array.note);
  const since = array.dtype === "datetime64" ? " since 1970-01-01" : "";
  const counted = array.timeUnit && { units: array.timeUnit + since };
  const attrs: Attributes = { ...(given ?? note.variable?.[0]), ...counted };
  const grid: Grid = {
    id,
    shape: [...array.shape],
    chunks: [...array.shape],
    store: { kind: "stream", source },
    meaning: meaningOf(array.dtype, attrs),
  };
  return { array, note, attrs, grid };
}

export async function streamVariable(source: string | Blob, name: string): Promise<Variable> {
  const { array, note, attrs, grid } = await gridOf("stream", source);
  if (!grid.shape.length) throw new Error(`${name} holds a single value, and has no axis to show`);
  if (grid.shape.includes(0))
    throw new Error(`${name} is empty: its shape is ${grid.shape.join(" × ")}`);
  const dims = grid.shape.map((_, axis) => dimensionName(note.axes?.[axis], axis));
  const coordinates: Coordinate[] = [];
  const named = [...dims, ...text(attrs.coordinates).split(/\s+/)];
  for (const other of note.others ?? []) {
    const axes = other.axes.map((it) => dims.indexOf(it));
    if (!other.stream || !named.includes(other.name) || axes.includes(-1)) continue;
    const bytes = Uint8Array.from(atob(other.stream), (letter) => letter.charCodeAt(0));
    const own = await gridOf(`other ${other.name}`, bytes, other.variable[0]);
    coordinates.push(coordinateOf(other.name, own.attrs, axes, own.grid));
  }
  const scale = Math.abs(grid.meaning.scale);
  const mode = RESOLVED[array.mode] ?? array.mode;
  const value = array.mode in RESOLVED ? array.resolvedBound : array.bound;
  const inUnits = mode === "abs_error" || mode === "rmse" ? value * scale : value;
  return {
    name: text(note.name) || name,
    ...lookOf(array.dtype, attrs),
    dims,
    plane: usualPlane(grid.shape),
    coordinates,
    grid,
    ...boundOf(mode, inUnits, array.floor * scale, attrs),
  };
}
