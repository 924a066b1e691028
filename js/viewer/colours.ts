// Colour maps, and tiles drawn through them.
import { rgb } from "d3-color";
import {
  interpolateCividis,
  interpolateGreys,
  interpolateMagma,
  interpolateRdBu,
  interpolateViridis,
} from "d3-scale-chromatic";
import type { Layer, Tile } from "./tiles.js";

export const COLOUR_MAPS = {
  viridis: interpolateViridis,
  magma: interpolateMagma,
  cividis: interpolateCividis,
  grey: (share: number) => interpolateGreys(1 - share),
  "blue to red": (share: number) => interpolateRdBu(1 - share),
};
const SHADES = 256;
const SAMPLED = 20000;
const CLIPPED = 0.001; // of the values, at each end, so that a few spikes do not wash the rest out
const FAR = 8; // times the range of the other values

export interface Colouring {
  map: keyof typeof COLOUR_MAPS;
  range: [number, number];
}

const tables = new Map<string, Uint8ClampedArray<ArrayBuffer>>();

/** Red, green, blue and alpha for each shade. */
export function shadesOf(map: Colouring["map"]): Uint8ClampedArray<ArrayBuffer> {
  const shade = (_: unknown, n: number) => {
    const { r, g, b } = rgb(COLOUR_MAPS[map]((n + 0.5) / SHADES));
    return [r, g, b, 255];
  };
  const table =
    tables.get(map) ?? new Uint8ClampedArray(Array.from({ length: SHADES }, shade).flat());
  tables.set(map, table);
  return table;
}

/** A fill that nobody declared would leave one colour for all the rest. */
function withoutFarEnds(sorted: Float64Array): Float64Array {
  const [lowest, highest] = [sorted[0], sorted[sorted.length - 1]];
  const [first, stop] = [sorted.lastIndexOf(lowest) + 1, sorted.indexOf(highest)];
  const reach = FAR * (sorted[stop - 1] - sorted[first]);
  if (!(first < stop && reach > 0)) return sorted;
  return sorted.subarray(
    sorted[first] - lowest > reach ? first : 0,
    highest - sorted[stop - 1] > reach ? stop : sorted.length,
  );
}

/** Undefined if no value is finite. */
export function rangeOf(tiles: readonly Tile[], isWhole: boolean): [number, number] | undefined {
  const layers = tiles.flatMap((it) => it.values.decoded ?? []);
  const step = isWhole
    ? 1
    : Math.floor(layers.reduce((sum, it) => sum + it.length, 0) / SAMPLED) | 1;
  const sample: number[] = [];
  for (const values of isWhole ? [] : layers)
    for (let n = 0; n < values.length; n += step)
      if (Number.isFinite(values[n])) sample.push(values[n]);
  const sorted = withoutFarEnds(Float64Array.from(sample).sort());
  const skipped = Math.floor(CLIPPED * sorted.length);
  const [low, high] = [sorted[skipped], sorted[sorted.length - 1 - skipped]];
  if (low < high) return [low, high];
  let [least, most] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const values of layers)
    for (let n = 0; n < values.length; n++) {
      if (!Number.isFinite(values[n])) continue;
      if (values[n] < least) least = values[n];
      if (values[n] > most) most = values[n];
    }
  if (least !== most) return least < most ? [least, most] : undefined;
  return [least - (Math.abs(least) || 1) / 2, most + (Math.abs(most) || 1) / 2];
}

const painted = new WeakMap<object, { how: string; canvas: OffscreenCanvas }>();

/** Missing cells are transparent. */
export function imageOf(tile: Tile, layer: Layer, { map, range }: Colouring): OffscreenCanvas {
  const [height, width] = tile.size;
  const [colours, values = new Float64Array()] = [tile.colours?.[layer], tile.values[layer]];
  const how = colours ? "" : `${map} ${range}`;
  const known = painted.get(colours ?? values);
  if (known?.how === how) return known.canvas;
  const image = colours ? new ImageData(colours, width, height) : new ImageData(width, height);
  const [pixels, shades] = [image.data, shadesOf(map)].map((it) => new Uint32Array(it.buffer));
  const [low, scale] = [range[0], SHADES / (range[1] - range[0])];
  for (let n = 0; n < values.length; n++) {
    const shade = Math.min(Math.max((values[n] - low) * scale, 0), SHADES - 1);
    if (!Number.isNaN(shade)) pixels[n] = shades[shade | 0];
  }
  const canvas = known?.canvas ?? new OffscreenCanvas(width, height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  painted.set(colours ?? values, { how, canvas });
  return canvas;
}
