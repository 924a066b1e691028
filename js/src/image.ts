// Decodes fitted images (.bpi), on WebGPU or in WebAssembly.
import { Arena, loadCore } from "./core.js";
import { DeviceError, openGpu } from "./image_gpu.js";
import { planImage } from "./image_plan.js";
import { decodeInWasm, describe } from "./image_wasm.js";
import { asBytes, type Bytes, isBytes } from "./sources.js";

export type ImageBackend = "webgpu" | "wasm";

export interface ImageOptions {
  /** By default WebGPU, unless there is none or its buffers are too small for the picture. */
  backend?: ImageBackend;
}

export interface DecodedImage {
  /** RGBA, row after row, as `ImageData` takes it. Every backend gives the same bytes. */
  data: Uint8ClampedArray<ArrayBuffer>;
  width: number;
  height: number;
  /** The one that ran. */
  backend: ImageBackend;
  /** Says what colours the pixels stand for. Without one, they are sRGB. */
  iccProfile?: Uint8Array<ArrayBuffer>;
}

export async function decodeImage(bytes: Bytes, options: ImageOptions = {}): Promise<DecodedImage> {
  const { backend } = options;
  if (backend !== undefined && backend !== "webgpu" && backend !== "wasm")
    throw new RangeError(`backend must be "webgpu" or "wasm", not ${JSON.stringify(backend)}`);
  if (!isBytes(bytes)) throw new TypeError("a picture must be an ArrayBuffer or a view of one");
  const core = await loadCore();
  const arena = new Arena(core);
  try {
    const file = arena.copy(asBytes(bytes));
    const description = describe(core, arena, file);
    const gpu = backend === "wasm" ? undefined : await openGpu();
    const plan = gpu && planImage(core, file, gpu.bufferBytes);
    if (gpu && plan) return { data: await gpu.run(plan), ...description, backend: "webgpu" };
    if (backend === "webgpu") {
      const cause = gpu
        ? "the picture's tiles are too large for this GPU"
        : "there is no WebGPU here";
      throw new DeviceError(`${cause}: decode with the backend "wasm"`);
    }
    return { data: decodeInWasm(core, arena, file, description), ...description, backend: "wasm" };
  } finally {
    arena.free();
  }
}
