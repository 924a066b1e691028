// The codec for zarrita, for Zarr 3 and Zarr 2.
import { open } from "./array.js";
import { cellBytes } from "./dtypes.js";
import { BoundpackError, CorruptStreamError } from "./errors.js";
import { product, stridesOf } from "./selection.js";

const FORTRAN = 0x46; // "F", before the stream of a Zarr 2 chunk in that order

interface ChunkMetadata {
  dataType: string;
  shape: number[];
  codecs?: { name: string }[];
}

function inFortranOrder(bytes: Uint8Array, shape: readonly number[], width: number): Uint8Array {
  const result = new Uint8Array(bytes.length);
  const strides = stridesOf(shape);
  const index = shape.map(() => 0);
  for (let to = 0, from = 0; to < bytes.length; to += width) {
    for (let byte = 0; byte < width; byte++) result[to + byte] = bytes[from * width + byte];
    for (let axis = 0; axis < shape.length; axis++) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

/** In Zarr 2, a codec gives the chunk's memory, in its own order of axes and of bytes. */
async function decodeMemory(chunk: Uint8Array): Promise<Uint8Array> {
  const isFortran = chunk[0] === FORTRAN;
  const array = await open(chunk.subarray(Number(isFortran)));
  const { data, shape, dtype } = await array.read().finally(() => array.close());
  const bytes = new Uint8Array(data.buffer);
  if (array.bigEndian)
    for (let at = 0; at < bytes.length; at += data.BYTES_PER_ELEMENT)
      bytes.subarray(at, at + data.BYTES_PER_ELEMENT).reverse();
  return isFortran ? inFortranOrder(bytes, shape, cellBytes(dtype)) : bytes;
}

async function decodeChunk(chunk: Uint8Array, { dataType, shape }: ChunkMetadata) {
  const array = await open(chunk);
  try {
    // A transposition before the codec changes the shape, and zarrita undoes that afterwards.
    if (array.dtype !== dataType || product(array.shape) !== product(shape))
      throw new CorruptStreamError(
        `a chunk of shape ${shape} and type ${dataType} holds ${array.shape} and ${array.dtype}`,
      );
    const { data } = await array.read();
    const { Float16Array } = globalThis as {
      Float16Array?: new (buffer: ArrayBufferLike) => object;
    };
    const cells = dataType === "float16" && Float16Array ? new Float16Array(data.buffer) : data;
    return { data: cells, shape, stride: stridesOf(shape) };
  } finally {
    array.close();
  }
}

/** What zarrita's registry holds for a codec. It only reads. */
export const zarrCodec = {
  fromConfig(_configuration: unknown, metadata: ChunkMetadata) {
    const encode = (): never => {
      throw new BoundpackError("the JavaScript package only decodes");
    };
    if (metadata.codecs?.some((it) => it.name === "numcodecs.boundpack"))
      return { kind: "bytes_to_bytes", encode, decode: decodeMemory };
    return {
      kind: "array_to_bytes",
      encode,
      decode: (chunk: Uint8Array) => decodeChunk(chunk, metadata),
    };
  },
};

/** Lets zarrita read boundpack's stores: `registerZarrCodec(zarr.registry)`. */
export function registerZarrCodec(registry: Map<string, () => Promise<unknown>>): void {
  for (const name of ["boundpack", "numcodecs.boundpack"])
    registry.set(name, async () => zarrCodec);
}
