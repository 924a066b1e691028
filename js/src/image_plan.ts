// Asks the core for the buffers and launches that decode a picture on a GPU.
import type { Core } from "./core.js";
import type { ImageCrop } from "./image.js";

const WORK_BYTES = 2 ** 28; // to take, unless one tile needs more
// Mesa's software driver ends a kernel's loops after so many, and a page cannot tell its driver.
const MOST_TRIPS = 2 ** 16 - 1;

export interface Launch {
  kernel: string;
  /** The buffer of pixels that it writes, or -1 for the status. */
  target: number;
  groups: number;
  numbers: number[];
}

/** native/core/image/gpu_plan.hpp explains these. */
export interface ImagePlan {
  words: Uint8Array<ArrayBuffer>;
  modelBytes: number;
  workBytes: number;
  /** The sizes of the buffers that hold the RGBA in turn. */
  targets: number[];
  launches: Launch[];
}

/** There is none if the picture needs a larger buffer than `bufferBytes`. */
export function planImage(
  core: Core,
  file: [number, number],
  { x, y, width, height }: ImageCrop,
  bufferBytes: number,
): ImagePlan | undefined {
  const limits = [bufferBytes, WORK_BYTES, MOST_TRIPS];
  const { results } = core.call("planImage", ...file, x, y, width, height, ...limits);
  if (!results.length) return undefined;
  let at = 0;
  const take = (count: number): number[] => {
    at += count;
    return results.slice(at - count, at);
  };
  const [address, size, modelBytes, workBytes, targetCount] = take(5);
  let words: ImagePlan["words"];
  try {
    words = core.view(address, size).slice();
  } finally {
    core.free(address);
  }
  const plan: ImagePlan = {
    words,
    modelBytes,
    workBytes,
    targets: take(targetCount),
    launches: [],
  };
  const decoder = new TextDecoder();
  while (at < results.length) {
    const [name, nameSize, target, groups, count] = take(5);
    const kernel = decoder.decode(core.view(name, nameSize));
    plan.launches.push({ kernel, target, groups, numbers: take(count) });
  }
  return plan;
}
