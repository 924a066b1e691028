import { type Cells, type DType } from "./dtypes.js";
import { type AxisIndex } from "./selection.js";
import { type Bytes, type Source } from "./sources.js";
declare const MODES: readonly ["lossless", "abs_error", "range_error", "pointwise_error", "rmse", "psnr", "max_bytes"];
export interface OpenOptions {
    /** The files (.bpm) of trained models that the stream does not carry. */
    models?: readonly Bytes[];
    /** The most that one read may give; 2 GiB by default. */
    maxOutputBytes?: number;
    /** For a URL: headers, credentials and the like. */
    request?: RequestInit;
    signal?: AbortSignal;
}
export interface ReadOptions {
    signal?: AbortSignal;
}
export interface OverviewOptions extends ReadOptions {
    /** Those that shrink; all by default. */
    axes?: readonly number[];
    /** A region of the overview, in its own cells and without steps. */
    index?: readonly AxisIndex[];
    /** Values that count for nothing, as NaN and masked cells do. */
    missing?: readonly number[];
}
export interface Overview extends DecodedArray {
    data: Float64Array<ArrayBuffer>;
}
export interface DecodedArray {
    /** In C order. A complex number takes two entries, and a 16-bit float is its bits. */
    data: Cells;
    shape: number[];
    dtype: DType;
    /** Of a masked array: 1 where a cell is missing. */
    mask?: Uint8Array;
    /** Of times, as NumPy writes it: "s", "15m". */
    timeUnit?: string;
}
/** A stream whose header has been read. Any number of reads may run at once. */
export declare class CompressedArray {
    private readonly core;
    private readonly source;
    private readonly maxOutputBytes;
    readonly shape: readonly number[];
    readonly dtype: DType;
    readonly timeUnit?: string;
    readonly masked: boolean;
    /** Whether the original was. Values come back in the machine's order regardless. */
    readonly bigEndian: boolean;
    /** Whether it stores any. `overview` works without them too. */
    readonly hasOverviews: boolean;
    /** The kind of bound. */
    readonly mode: (typeof MODES)[number];
    /** As it was named, or the largest if it differs among the cells. */
    readonly bound: number;
    /** What a `range_error` or a `psnr` came to, in the array's units. */
    readonly resolvedBound: number;
    /** The absolute error that is allowed beside a pointwise one. */
    readonly floor: number;
    /** Reads that cover whole parts decode nothing twice. */
    readonly partShape: readonly number[];
    /** About the file that the array came from; empty if there is none. */
    readonly note: Uint8Array;
    private readonly stream;
    private readonly release;
    private reads;
    private closed;
    private constructor();
    static open(given: Source, options?: OpenOptions): Promise<CompressedArray>;
    /** Of one cell. */
    get cellBytes(): number;
    /** The stream's bytes, unless a server hides that. */
    get size(): number | undefined;
    /** Fetches and decodes only what the region needs: `read([3, [10, 20], null])`. */
    read(index?: readonly AxisIndex[], options?: ReadOptions): Promise<DecodedArray>;
    /**
     * A smoothed picture under no bound, in which each axis shrinks by 2^level, rounding up. It is of
     * doubles, with NaN where all of a block is missing. Kept values other than zero enter no mean, and
     * show where a block has nothing to average.
     */
    overview(level: number, options?: OverviewOptions): Promise<Overview>;
    /** Reads that have begun still finish. */
    close(): void;
    private decode;
    private decodeSlab;
}
/** Opens a stream at a URL, in a `Blob` or `File`, or in memory. Only its header is read. */
export declare function open(source: Source, options?: OpenOptions): Promise<CompressedArray>;
/** Decodes a whole stream. */
export declare function decompress(bytes: Bytes, options?: OpenOptions): Promise<DecodedArray>;
export {};
