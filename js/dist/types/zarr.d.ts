interface ChunkMetadata {
    dataType: string;
    shape: number[];
    codecs?: {
        name: string;
    }[];
}
/** In Zarr 2, a codec gives the chunk's memory, in its own order of axes and of bytes. */
declare function decodeMemory(chunk: Uint8Array): Promise<Uint8Array>;
/** What zarrita's registry holds for a codec. It only reads. */
export declare const zarrCodec: {
    fromConfig(_configuration: unknown, metadata: ChunkMetadata): {
        kind: string;
        encode: () => never;
        decode: typeof decodeMemory;
    } | {
        kind: string;
        encode: () => never;
        decode: (chunk: Uint8Array) => Promise<{
            data: object;
            shape: number[];
            stride: number[];
        }>;
    };
};
/** Lets zarrita read boundpack's stores: `registerZarrCodec(zarr.registry)`. */
export declare function registerZarrCodec(registry: Map<string, () => Promise<unknown>>): void;
export {};
