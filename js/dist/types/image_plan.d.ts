import type { Core } from "./core.js";
import type { ImageCrop } from "./image.js";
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
export declare function planImage(core: Core, file: [number, number], { x, y, width, height }: ImageCrop, bufferBytes: number): ImagePlan | undefined;
