// What the core does for a picture, without the GPU's kernels.
import type { Arena, Core } from "./core.js";
import type { DecodedImage } from "./image.js";

type Description = Omit<DecodedImage, "data" | "backend">;
type Span = [address: number, size: number];

export function describe(core: Core, arena: Arena, file: Span): Description {
  const [width, height, profileSize] = core.call("describeImage", ...file).results;
  if (!profileSize) return { width, height };
  const profile = arena.allocate(profileSize);
  core.call("copyProfile", ...file, profile, profileSize);
  return { width, height, iccProfile: core.view(profile, profileSize).slice() };
}

export function decodeInWasm(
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
