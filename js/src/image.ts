// Decodes fitted images (.bpi), on WebGPU or in WebAssembly.
import { Arena, type Core, loadCore } from "./core.js";
import { DeviceError, openGpu } from "./image_gpu.js";
import { planImage } from "./image_plan.js";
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

type Description = Omit<DecodedImage, "data" | "backend">;
type Span = [address: number, size: number];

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

function describe(core: Core, arena: Arena, file: Span): Description {
  const [width, height, profileSize] = core.call("describeImage", ...file).results;
  if (!profileSize) return { width, height };
  const profile = arena.allocate(profileSize);
  core.call("copyProfile", ...file, profile, profileSize);
  return { width, height, iccProfile: core.view(profile, profileSize).slice() };
}

function decodeInWasm(
  core: Core,
  arena: Arena,
  file: Span,
  { width, height }: Description,
): DecodedImage["data"] {
  const size = 4 * width * height;
  const pixels = arena.allocate(size);
  core.call("decodeImage", ...file, pixels, width, height);
  return new Uint8ClampedArray(core.view(pixels, size).slice().buffer);
}
