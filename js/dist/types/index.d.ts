export type { DecodedArray, OpenOptions, ReadOptions } from "./array.js";
export { CompressedArray, decompress, open } from "./array.js";
export type { Cells, DType } from "./dtypes.js";
export { toFloat64 } from "./dtypes.js";
export * from "./errors.js";
export type { AxisIndex } from "./selection.js";
export type { Bytes, RangeSource, Source } from "./sources.js";
export { NotFoundError } from "./sources.js";
export { registerZarrCodec, zarrCodec } from "./zarr.js";
