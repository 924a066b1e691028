// Describes a Zarr store on a web server, from its consolidated metadata.
import {
  type Attributes,
  boundOf,
  coordinateOf,
  defaultFill,
  dimensionName,
  lookOf,
  meaningOf,
  parseJson,
  text,
  usualPlane,
} from "./conventions.js";
import type { Coordinate, Grid, Store, Variable } from "./model.js";

interface Codec {
  name: string;
  configuration?: Record<string, unknown>;
}

/** An array of either version. */
interface Node {
  shape: number[];
  chunks: number[];
  dtype: string;
  dims: string[];
  attrs: Attributes;
  /** What marks a missing cell beside the attributes. */
  fills: unknown[];
  /** Absent if it has another codec. */
  settings?: Record<string, unknown>;
  store: Store;
}

interface Version3 {
  node_type: string;
  shape: number[];
  data_type: unknown;
  fill_value: unknown;
  chunk_grid: { configuration: { chunk_shape: number[] } };
  chunk_key_encoding: Codec;
  codecs: Codec[];
  attributes?: Attributes;
  dimension_names?: (string | null)[];
  consolidated_metadata?: { metadata: Record<string, Version3> } | null;
}

interface Version2 {
  shape: number[];
  chunks: number[];
  dtype: unknown;
  order: string;
  fill_value: unknown;
  compressor: { id: string } | null;
  filters: unknown[] | null;
  dimension_separator?: string;
}

const FOREIGN = "not compressed by boundpack";
const KINDS: Record<string, string> = { f: "float", i: "int", u: "uint", c: "complex", b: "bool" };

function fromVersion3(url: string, it: Version3): Node {
  const outer = it.chunk_grid.configuration.chunk_shape;
  const sharding =
    it.codecs[0].name === "sharding_indexed" ? it.codecs[0].configuration : undefined;
  const codecs = (sharding?.codecs as Codec[] | undefined) ?? it.codecs;
  const chunks = (sharding?.chunk_shape as number[] | undefined) ?? outer;
  const isDefault = it.chunk_key_encoding.name === "default";
  const separator = text(it.chunk_key_encoding.configuration?.separator) || (isDefault ? "/" : ".");
  const shards = sharding && {
    counts: outer.map((length, axis) => length / chunks[axis]),
    indexFirst: sharding.index_location === "start",
    checksumBytes: 4 * ((sharding.index_codecs as Codec[]).length - 1),
  };
  const isAlone = it.codecs.length === 1 && codecs.length === 1 && codecs[0].name === "boundpack";
  const ours = codecs.find(({ name }) => name === "boundpack");
  const first = isDefault ? `${url}c${separator}` : url;
  return {
    shape: it.shape,
    chunks,
    dtype: text(it.data_type),
    dims: it.shape.map((_, axis) => text(it.dimension_names?.[axis])),
    attrs: it.attributes ?? {},
    fills: it.fill_value === defaultFill(text(it.data_type)) ? [it.fill_value] : [],
    settings: ours && (ours.configuration ?? {}),
    store:
      isAlone && it.shape.length
        ? { kind: "chunks", url: first, separator, fill: Number(it.fill_value), shards }
        : { kind: "zarr", url },
  };
}

function fromVersion2(url: string, it: Version2, attrs: Attributes = {}): Node {
  const [, kind = "", size] = /^[<>|]([fiucb])(\d+)$/.exec(text(it.dtype)) ?? [];
  const isOurs = it.compressor?.id === "boundpack";
  const separator = it.dimension_separator ?? ".";
  const isAlone = isOurs && it.order === "C" && !it.filters?.length && it.shape.length;
  return {
    shape: it.shape,
    chunks: it.chunks,
    dtype: kind && `${KINDS[kind]}${8 * Number(size)}`,
    dims: it.shape.map((_, axis) => text((attrs._ARRAY_DIMENSIONS as unknown[])?.[axis])),
    attrs,
    fills: [it.fill_value],
    settings: isOurs ? { ...it.compressor } : undefined,
    store: isAlone
      ? { kind: "chunks", url, separator, fill: Number(it.fill_value) }
      : { kind: "zarr", url },
  };
}

async function documentAt<T>(url: string): Promise<T | undefined> {
  const response = await fetch(url);
  // S3 says 403 of a missing key to anyone who may not list the bucket.
  if (response.status === 404 || response.status === 403) return undefined;
  if (!response.ok) throw new Error(`${url} gave status ${response.status}`);
  try {
    return parseJson(await response.text());
  } catch (error) {
    throw new Error(`${url} is damaged: ${(error as Error).message}`);
  }
}

/** By path; undefined if there is no store. */
async function nodesAt(root: string, name: string): Promise<[string, Node][] | undefined> {
  const at = (path: string) => `${root}${path.split("/").map(encodeURIComponent).join("/")}/`;
  const unlisted = new Error(
    "the store has no consolidated metadata to list its arrays: give the URL of one of them",
  );
  const top = await documentAt<Version3>(`${root}zarr.json`);
  if (top?.node_type === "array") return [[name, fromVersion3(root, top)]];
  if (top) {
    if (!top.consolidated_metadata) throw unlisted;
    return Object.entries(top.consolidated_metadata.metadata)
      .filter(([, it]) => it.node_type === "array")
      .map(([path, it]) => [path, fromVersion3(at(path), it)]);
  }
  const all = await documentAt<{ metadata: Record<string, Version2 & Attributes> }>(
    `${root}.zmetadata`,
  );
  const paths = Object.keys(all?.metadata ?? {}).flatMap(
    (key) => /^(.+)\/\.zarray$/.exec(key)?.[1] ?? [],
  );
  if (all && paths.length)
    return paths.map((path) => [
      path,
      fromVersion2(at(path), all.metadata[`${path}/.zarray`], all.metadata[`${path}/.zattrs`]),
    ]);
  const lone = await documentAt<Version2>(`${root}.zarray`);
  if (lone) return [[name, fromVersion2(root, lone, await documentAt(`${root}.zattrs`))]];
  if (await documentAt(`${root}.zgroup`)) throw unlisted;
  return undefined;
}

function gridOf(id: string, { shape, chunks, store, dtype, attrs, fills }: Node): Grid {
  return { id, shape, chunks, store, meaning: meaningOf(dtype, attrs, ...fills) };
}

function variableOf(path: string, node: Node, nodes: Map<string, Node>): Variable {
  const { attrs, dims, settings = {} } = node;
  const unbounded = node.settings ? "lossless" : FOREIGN;
  const group = path.slice(0, path.lastIndexOf("/") + 1);
  const coordinates: Coordinate[] = [];
  for (const name of new Set([...dims, ...text(attrs.coordinates).split(/\s+/)])) {
    const other = nodes.get(group + name) ?? nodes.get(name);
    const axes = other?.dims.map((it) => dims.indexOf(it)) ?? [];
    if (!other || other === node || axes.some((it, own) => node.shape[it] !== other.shape[own]))
      continue;
    coordinates.push(coordinateOf(name, other.attrs, axes, gridOf(group + name, other)));
  }
  const grid = gridOf(path, node);
  const scale = settings.physical ? 1 : Math.abs(grid.meaning.scale);
  const mode = ["pointwise_error", "rmse", "abs_error"].find((it) => settings[it]) ?? unbounded;
  const isShare = mode === "pointwise_error";
  const floor = isShare ? Number(settings.abs_error ?? 0) * scale : 0;
  return {
    name: path,
    ...lookOf(node.dtype, attrs),
    dims: dims.map(dimensionName),
    plane: usualPlane(node.shape),
    coordinates,
    grid,
    ...boundOf(mode, Number(settings[mode]) * (isShare ? 1 : scale), floor, attrs),
  };
}

/** Those with more axes and a bound come first. Undefined if there is no store at the URL. */
export async function zarrVariables(url: string, name: string): Promise<Variable[] | undefined> {
  const found = await nodesAt(url.replace(/\/?$/, "/"), name);
  const nodes = new Map(found?.filter(([, it]) => /^(float|u?int|complex|bool)/.test(it.dtype)));
  const rank = (it: Variable) =>
    100 * Number(!["lossless", FOREIGN].includes(it.bound)) + it.grid.shape.length;
  return (
    found &&
    [...nodes]
      .filter(([, node]) => node.shape.length && !node.shape.includes(0))
      .map(([path, node]) => variableOf(path, node, nodes))
      .sort((a, b) => rank(b) - rank(a))
  );
}
