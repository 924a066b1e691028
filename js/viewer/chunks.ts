// Opens the streams that hold a grid, and keeps the latest open.
import {
  type CompressedArray,
  HttpSource,
  NotFoundError,
  open,
  type RangeSource,
  type Source,
} from "boundpack";
import { product, stridesOf } from "./boxes.js";
import type { Grid, Shards } from "./model.js";

const KEPT = 256;
const TAIL_BYTES = 2 ** 16;
const TAIL_SHARE = 1 / 20; // the most that an overview takes
const ABSENT = 2n ** 64n - 1n;

const kept = new Map<string, Promise<unknown>>();

/** A stream that drops out is not closed, since a read may be about to use it. */
function cached<T>(key: string, make: () => Promise<T>): Promise<T> {
  const found = (kept.get(key) as Promise<T> | undefined) ?? make();
  found.catch(() => kept.delete(key));
  kept.delete(key);
  kept.set(key, found);
  if (kept.size > KEPT) kept.delete(kept.keys().next().value as string);
  return found;
}

async function bytesAt(url: string): Promise<ArrayBuffer> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave status ${response.status}`);
  return response.arrayBuffer();
}

async function indexOf(file: HttpSource, { counts, indexFirst, checksumBytes }: Shards) {
  const size = 16 * product(counts) + checksumBytes;
  await file.read(0, 1); // which tells the file's size
  if (file.size === undefined) throw new Error("the server must expose the header Content-Range");
  const bytes = await file.read(indexFirst ? 0 : Math.max(file.size - size, 0), size);
  if (bytes.length < size) throw new Error("a shard is cut short");
  return new DataView(bytes.buffer, bytes.byteOffset, size);
}

/** A chunk ends with its overview. Fetched whole, that takes one request and not two or three. */
function withTail(source: RangeSource): RangeSource {
  let tail: { start: number; bytes: Uint8Array } | undefined;
  return {
    get size() {
      return source.size;
    },
    async read(start, count) {
      const { size = Number.NaN } = source;
      if (!(size - start <= Math.min(TAIL_BYTES, TAIL_SHARE * size)))
        return source.read(start, count);
      if (!tail || start < tail.start)
        tail = { start, bytes: await source.read(start, size - start) };
      return tail.bytes.subarray(start - tail.start, start - tail.start + count);
    },
  };
}

async function sourceOf({ store }: Grid, place: number[]): Promise<Source | undefined> {
  if (store.kind === "stream") return store.source;
  if (store.kind !== "chunks") throw new Error("these values are in no stream");
  const { url, separator, shards } = store;
  if (!shards) return withTail(new HttpSource(url + place.join(separator)));
  const name = url + place.map((at, axis) => Math.floor(at / shards.counts[axis])).join(separator);
  const [file, index] = await cached(name, async () => {
    const source = new HttpSource(name);
    return [source, await indexOf(source, shards)] as const;
  });
  const strides = stridesOf(shards.counts);
  const entry = place.reduce(
    (sum, at, axis) => sum + (at % shards.counts[axis]) * strides[axis],
    0,
  );
  if (index.getBigUint64(16 * entry, true) === ABSENT) return undefined;
  const [first, size] = [0, 8].map((at) => Number(index.getBigUint64(16 * entry + at, true)));
  return withTail({
    size,
    read: (start, count) => file.read(first + start, Math.min(count, size - start)),
  });
}

/** Undefined for a chunk that was never written. */
export function openChunk(grid: Grid, place: number[]): Promise<CompressedArray | undefined> {
  return cached(`${grid.id} ${place}`, async () => {
    const models = await Promise.all(
      (grid.models ?? []).map((it) => cached(it, () => bytesAt(it))),
    );
    try {
      const source = await sourceOf(grid, place);
      const array = source === undefined ? source : await open(source, { models });
      if (array && `${array.shape}` !== `${grid.chunks}`)
        throw new Error(`a chunk of shape ${grid.chunks} holds ${array.shape}`);
      return array;
    } catch (error) {
      if (error instanceof NotFoundError && grid.store.kind === "chunks") return undefined;
      throw error;
    }
  });
}
