export interface Outcome {
    needsBytes: boolean;
    results: number[];
}
/** One instance of the module. native/wasm/ has its functions. */
export declare class Core {
    private readonly memory;
    private readonly functions;
    constructor(instance: WebAssembly.Instance);
    /** Calls a function that returns a status, and throws if that is a failure. */
    call(name: string, ...numbers: number[]): Outcome;
    /** It is valid only until the next call or allocation. */
    view(address: number, size: number): Uint8Array<ArrayBuffer>;
    allocate(size: number): number;
    free(address: number): void;
}
/** Memory of the module's that is given back together. */
export declare class Arena {
    private readonly core;
    private addresses;
    constructor(core: Core);
    allocate(size: number): number;
    /** One after another. */
    copy(...pieces: ArrayBufferView[]): [address: number, size: number];
    copyAll(pieces: readonly ArrayBufferView[]): [address: number, size: number];
    free(): void;
}
export declare function loadCore(): Promise<Core>;
