declare const ARRAYS: {
    float16: Uint16ArrayConstructor;
    float32: Float32ArrayConstructor;
    float64: Float64ArrayConstructor;
    int8: Int8ArrayConstructor;
    int16: Int16ArrayConstructor;
    int32: Int32ArrayConstructor;
    int64: BigInt64ArrayConstructor;
    uint8: Uint8ArrayConstructor;
    uint16: Uint16ArrayConstructor;
    uint32: Uint32ArrayConstructor;
    uint64: BigUint64ArrayConstructor;
    bool: Uint8ArrayConstructor;
    bfloat16: Uint16ArrayConstructor;
    complex64: Float32ArrayConstructor;
    complex128: Float64ArrayConstructor;
    datetime64: BigInt64ArrayConstructor;
    timedelta64: BigInt64ArrayConstructor;
};
export type DType = keyof typeof ARRAYS;
export type Cells = Float32Array<ArrayBuffer> | Float64Array<ArrayBuffer> | Int8Array<ArrayBuffer> | Int16Array<ArrayBuffer> | Int32Array<ArrayBuffer> | BigInt64Array<ArrayBuffer> | Uint8Array<ArrayBuffer> | Uint16Array<ArrayBuffer> | Uint32Array<ArrayBuffer> | BigUint64Array<ArrayBuffer>;
export declare const DTYPES: DType[];
export declare function cellBytes(dtype: DType): number;
export declare function cellsIn(buffer: ArrayBuffer, dtype: DType): Cells;
export declare function timeUnit(base: number, count: number): string | undefined;
/** The values as doubles, whatever their type. Long integers are rounded. */
export declare function toFloat64({ data, dtype }: {
    data: Cells;
    dtype: DType;
}): Float64Array;
export {};
