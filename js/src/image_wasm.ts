// What the core does for a picture, without the GPU's kernels.
import type { Arena, Core } from "./core.js";
import type { DecodedImage, ImageCrop } from "./image.js";

type Description = Omit<DecodedImage, "data" | "backend">;
type Span = [address: number, size: number];

export function describe(core: Core, arena: Arena, file: Span): Description {
  const [width, height, profileSize, alphaSize] = core.call("describeImage", ...file).results;
  const plain = { width, height, hasAlpha: alphaSize > 0 };
  if (!profileSize) return plain;
  const profile = arena.allocate(profileSize);
  core.call("copyProfile", ...file, profile, profileSize);
  return { ...plain, iccProfile: core.view(profile, profileSize).slice() };
}

export function decodeInWasm(
  core: Core,
  arena: Arena,
  file: Span,
  { x, y, width, height }: ImageCrop,
): DecodedImage["data"] {
  const size = 4 * width * height;
  const pixels = arena.allocate(size);
  core.call("decodeImage", ...file, pixels, x, y, width, height);
  return new Uint8ClampedArray(core.view(pixels, size).slice().buffer);
}
