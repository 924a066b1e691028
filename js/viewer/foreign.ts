// Zarr arrays with other codecs, such as coordinates. It is loaded only if there are any.
import { registerZarrCodec } from "boundpack";
import { decompress } from "fzstd";
import * as zarr from "zarrita";
import { paste, product, sidesOf } from "./boxes.js";
import type { Box } from "./model.js";

// zarrita's own codecs for these would be several times the size of this page.
const registry = zarr.registry as Map<string, () => Promise<unknown>>;
for (const prefix of ["", "numcodecs."]) {
  for (const name of ["blosc", "lz4"]) registry.delete(prefix + name);
  registry.set(`${prefix}zstd`, async () => ({
    fromConfig: () => ({
      kind: "bytes_to_bytes",
      decode: (bytes: Uint8Array) => decompress(bytes),
    }),
  }));
}
registerZarrCodec(registry);

const arrays = new Map<string, Promise<zarr.Array<zarr.DataType>>>();

export async function readForeign(url: string, box: Box): Promise<Float64Array> {
  const opened: Promise<zarr.Array<zarr.DataType>> =
    arrays.get(url) ?? zarr.open(new zarr.FetchStore(url), { kind: "array" });
  arrays.set(url, opened);
  const array = await opened;
  const slices = box.map(([start, stop]) => zarr.slice(start, stop));
  const { data, stride } = box.length ? await zarr.get(array, slices) : await array.getChunk([]);
  const sides = sidesOf(box);
  const cells = new Float64Array(product(sides));
  const values = Float64Array.from(data as Iterable<unknown>, Number);
  paste(
    values,
    stride,
    cells,
    sides,
    sides.map((side) => [0, side]),
  );
  return cells;
}
