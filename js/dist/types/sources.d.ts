import { FetchError } from "./errors.js";
export type Bytes = ArrayBufferLike | ArrayBufferView;
/** Anything that gives ranges of a stream. */
export interface RangeSource {
    /** In bytes, once it is known. */
    readonly size?: number;
    /** Fewer bytes come back only where the stream ends. */
    read(start: number, size: number, signal?: AbortSignal): Promise<Uint8Array>;
}
export type Source = string | URL | Blob | Bytes | RangeSource;
/** The server has no such file. */
export declare class NotFoundError extends FetchError {
    name: string;
}
/** Reads by HTTP range. A server that ignores ranges sends the whole file, which is then kept. */
export declare class HttpSource implements RangeSource {
    private readonly url;
    private readonly request;
    size?: number;
    private whole?;
    private version?;
    constructor(url: string | URL, request?: RequestInit);
    read(start: number, size: number, signal?: AbortSignal): Promise<Uint8Array>;
    private get;
}
export declare function isBytes(source: unknown): source is Bytes;
export declare function asBytes(bytes: Bytes): Uint8Array;
export declare function rangeSource(source: Source, request?: RequestInit): RangeSource;
/** The bytes of each range. `ranges` has a start and a size for each. */
export declare function readRanges(source: RangeSource, ranges: readonly number[], signal?: AbortSignal): Promise<Uint8Array[]>;
