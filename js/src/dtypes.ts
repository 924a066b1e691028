// The types of cells, under NumPy's names.

// In the order of bpk_dtype. JavaScript has no array of 16-bit floats everywhere, so they are bits.
const ARRAYS = {
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  bfloat16: Uint16Array,
  complex64: Float32Array,
  complex128: Float64Array,
  datetime64: BigInt64Array,
  timedelta64: BigInt64Array,
};
const TIME_BASES = ["", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];

export type DType = keyof typeof ARRAYS;
export type Cells =
  | Float32Array<ArrayBuffer>
  | Float64Array<ArrayBuffer>
  | Int8Array<ArrayBuffer>
  | Int16Array<ArrayBuffer>
  | Int32Array<ArrayBuffer>
  | BigInt64Array<ArrayBuffer>
  | Uint8Array<ArrayBuffer>
  | Uint16Array<ArrayBuffer>
  | Uint32Array<ArrayBuffer>
  | BigUint64Array<ArrayBuffer>;

export const DTYPES = Object.keys(ARRAYS) as DType[];

export function cellBytes(dtype: DType): number {
  return ARRAYS[dtype].BYTES_PER_ELEMENT * (dtype.startsWith("complex") ? 2 : 1);
}

export function cellsIn(buffer: ArrayBuffer, dtype: DType): Cells {
  return new ARRAYS[dtype](buffer);
}

export function timeUnit(base: number, count: number): string | undefined {
  return base ? `${count > 1 ? count : ""}${TIME_BASES[base]}` : undefined;
}

function fromHalf(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = bits & 1023;
  const special = fraction ? Number.NaN : Number.POSITIVE_INFINITY;
  const size =
    exponent === 31 ? special : (fraction + (exponent && 1024)) * 2 ** ((exponent || 1) - 25);
  return bits >> 15 ? -size : size;
}

/** The values as doubles, whatever their type. Long integers are rounded. */
export function toFloat64({ data, dtype }: { data: Cells; dtype: DType }): Float64Array {
  if (dtype === "float16") return Float64Array.from(data as Uint16Array, fromHalf);
  if (dtype === "bfloat16") {
    const widened = Uint32Array.from(data as Uint16Array, (bits) => bits << 16);
    return new Float64Array(new Float32Array(widened.buffer));
  }
  if (data instanceof BigInt64Array || data instanceof BigUint64Array)
    return Float64Array.from<bigint>(data, Number);
  return new Float64Array(data);
}
