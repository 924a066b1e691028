// Finds out what a file holds: from `boundpack view`, at a URL, or dropped on the page.
import { HttpSource } from "boundpack";
import type { Catalogue, Grid, Served, Variable } from "./model.js";
import { pictureVariable } from "./picture.js";
import { streamVariable } from "./stream-catalogue.js";
import { zarrVariables } from "./zarr-catalogue.js";

async function fileVariable(source: string | Blob, name: string): Promise<Variable> {
  const head =
    typeof source === "string"
      ? await new HttpSource(source).read(0, 4)
      : new Uint8Array(await source.slice(0, 4).arrayBuffer());
  const magic = String.fromCharCode(...head);
  if (magic === "\x89BPK") return streamVariable(source, name);
  if (magic === "\x89BPI") return pictureVariable(source, name);
  if (magic === "\x89HDF" || magic.startsWith("CDF"))
    throw new Error(`${name} is netCDF or HDF5, which only the command "boundpack view" can open`);
  throw new Error(`${name} is neither a boundpack stream (.bpk) nor a fitted image (.bpi)`);
}

export async function fromFile(file: File): Promise<Catalogue> {
  return { name: file.name, variables: [await fileVariable(file, file.name)] };
}

export async function fromUrl(given: string): Promise<Catalogue> {
  const url = new URL(given, location.href);
  const name = decodeURIComponent(url.pathname.split("/").findLast(Boolean) ?? url.host);
  const mayBeStore = !/\.bp[ik]$/.test(url.pathname) && !url.search;
  const variables = mayBeStore ? await zarrVariables(url.href, name) : undefined;
  return { name, variables: variables ?? [await fileVariable(url.href, name)] };
}

export async function fromServer(): Promise<Catalogue> {
  const served: Served = await (await fetch("catalogue.json")).json();
  const { name, error, file, variables = [] } = served;
  if (error) throw new Error(error);
  if (!file) return { name, variables };
  const own = await fileVariable(file.url, name);
  const grid: Grid = { ...own.grid, models: file.models };
  const coordinates = file.coordinates.length ? file.coordinates : own.coordinates;
  return { name, variables: [{ ...own, grid, coordinates, original: file.original }] };
}
