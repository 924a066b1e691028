// Decodes fitted images (.bpi), on WebGPU or in WebAssembly.
import { Arena, loadCore } from "./core.js";
import { DeviceError, openGpu } from "./image_gpu.js";
import { planImage } from "./image_plan.js";
import { decodeInWasm, describe } from "./image_wasm.js";
import { asBytes, type Bytes, isBytes } from "./sources.js";

export type ImageBackend = "webgpu" | "wasm";

/** In pixels, from the top left. */
export interface ImageCrop {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface ImageOptions {
  /** By default WebGPU, unless there is none or its buffers are too small for the picture. */
  backend?: ImageBackend;
  /** Gives this rectangle, and decodes no tile outside it. */
  crop?: ImageCrop;
}

export interface DecodedImage {
  /** RGBA, row after row, as `ImageData` takes it. Every backend gives the same bytes. */
  data: Uint8ClampedArray<ArrayBuffer>;
  width: number;
  height: number;
  /** Without it, the fourth channel is all 255. */
  hasAlpha: boolean;
  /** The one that ran. */
  backend: ImageBackend;
  /** Says what colours the pixels stand for. Without one, they are sRGB. */
  iccProfile?: Uint8Array<ArrayBuffer>;
}

function checkCrop({ x, y, width, height }: ImageCrop, whole: { width: number; height: number }) {
  if (![x, y, width, height].every(Number.isInteger))
    throw new TypeError("a crop has whole numbers for x, y, width and height");
  if (Math.min(x, y, width - 1, height - 1, whole.width - x - width, whole.height - y - height) < 0)
    throw new RangeError(
      `the crop of ${width} x ${height} at (${x}, ${y}) is empty, or not all in ${whole.width} x ${whole.height}`,
    );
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
    const whole = describe(core, arena, file);
    const { x, y, width, height } = options.crop ?? { x: 0, y: 0, ...whole };
    const [crop, description] = [
      { x, y, width, height },
      { ...whole, width, height },
    ];
    checkCrop(crop, whole);
    const gpu = backend === "wasm" ? undefined : await openGpu();
    const plan = gpu && planImage(core, file, crop, gpu.bufferBytes);
    if (gpu && plan) return { data: await gpu.run(plan), ...description, backend: "webgpu" };
    if (backend === "webgpu") {
      const cause = gpu
        ? "the picture's tiles are too large for this GPU"
        : "there is no WebGPU here";
      throw new DeviceError(`${cause}: decode with the backend "wasm"`);
    }
    return { data: decodeInWasm(core, arena, file, crop), ...description, backend: "wasm" };
  } finally {
    arena.free();
  }
}
