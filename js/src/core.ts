// Loads the WebAssembly module, and passes bytes and numbers to its functions.
import {
  CorruptStreamError,
  FetchError,
  LimitError,
  MissingModelError,
  UnsupportedStreamError,
} from "./errors.js";

// By bpk_status.
const NEED_BYTES = 1;
const ERRORS: Record<number, new (message: string) => Error> = {
  2: CorruptStreamError,
  3: UnsupportedStreamError,
  4: MissingModelError,
  5: LimitError,
  6: RangeError,
  7: LimitError,
};
const MESSAGE_BYTES = 512;
const MOST_BYTES = 2 ** 32 - 2 ** 24;

type Functions = Record<string, (...numbers: number[]) => number>;

export interface Outcome {
  needsBytes: boolean;
  results: number[];
}

/** One instance of the module. native/wasm/ has its functions. */
export class Core {
  private readonly memory: WebAssembly.Memory;
  private readonly functions: Functions;

  constructor(instance: WebAssembly.Instance) {
    this.memory = instance.exports.memory as WebAssembly.Memory;
    this.functions = instance.exports as Functions;
    this.functions._initialize();
  }

  /** Calls a function that returns a status, and throws if that is a failure. */
  call(name: string, ...numbers: number[]): Outcome {
    const status = this.functions[name](...numbers) ?? 0;
    if (status > NEED_BYTES) {
      const text = this.view(this.functions.message(), MESSAGE_BYTES);
      throw new ERRORS[status](new TextDecoder().decode(text.subarray(0, text.indexOf(0))));
    }
    const place = this.functions.results() >>> 0;
    const results = new Float64Array(this.memory.buffer, place, this.functions.resultCount());
    return { needsBytes: status === NEED_BYTES, results: Array.from(results) };
  }

  /** It is valid only until the next call or allocation. */
  view(address: number, size: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.memory.buffer, address >>> 0, size);
  }

  allocate(size: number): number {
    const address = size < MOST_BYTES && this.functions.malloc(size + 1) >>> 0;
    if (!address) throw new LimitError(`WebAssembly has no room for ${size} more bytes`);
    return address;
  }

  free(address: number): void {
    this.functions.free(address);
  }
}

/** Memory of the module's that is given back together. */
export class Arena {
  private addresses: number[] = [];

  constructor(private readonly core: Core) {}

  allocate(size: number): number {
    const address = this.core.allocate(size);
    this.addresses.push(address);
    return address;
  }

  /** One after another. */
  copy(...pieces: ArrayBufferView[]): [address: number, size: number] {
    return this.copyAll(pieces);
  }

  copyAll(pieces: readonly ArrayBufferView[]): [address: number, size: number] {
    const total = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
    const address = this.allocate(total);
    let at = address;
    for (const { buffer, byteOffset, byteLength } of pieces) {
      this.core.view(at, byteLength).set(new Uint8Array(buffer, byteOffset, byteLength));
      at += byteLength;
    }
    return [address, total];
  }

  free(): void {
    for (const address of this.addresses.splice(0)) this.core.free(address);
  }
}

async function moduleBytes(): Promise<BufferSource> {
  const url = new URL("boundpack.wasm", import.meta.url);
  if (url.protocol === "file:") return process.getBuiltinModule("node:fs/promises").readFile(url);
  const response = await fetch(url);
  if (!response.ok) throw new FetchError(`${url} gave status ${response.status}`);
  return response.arrayBuffer();
}

async function instantiate(): Promise<Core> {
  const module = await WebAssembly.compile(await moduleBytes());
  // The C library imports a few system calls, which the decoder has no use for.
  const imports: Record<string, Functions> = {};
  for (const { module: from, name } of WebAssembly.Module.imports(module))
    imports[from] = { ...imports[from], [name]: () => 0 };
  return new Core(await WebAssembly.instantiate(module, imports));
}

let loading: Promise<Core> | undefined;

export function loadCore(): Promise<Core> {
  loading ??= instantiate().catch((error: unknown) => {
    loading = undefined; // the network may come back
    throw error;
  });
  return loading;
}
