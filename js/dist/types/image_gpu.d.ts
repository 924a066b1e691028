import { BoundpackError } from "./errors.js";
import type { ImagePlan } from "./image_plan.js";
/** WebGPU is absent, or has failed. */
export declare class DeviceError extends BoundpackError {
    name: string;
}
export declare class Gpu {
    private readonly device;
    readonly bufferBytes: number;
    private readonly layout;
    private readonly pipelines;
    constructor(device: GPUDevice);
    /** Gives the RGBA. */
    run(plan: ImagePlan): Promise<Uint8ClampedArray<ArrayBuffer>>;
    private compiled;
    /** Each kernel is compiled when a picture first needs it. */
    private pipeline;
    /** WebGPU throws nothing when a call fails. `work` must not wait, or its scopes would mix. */
    private checked;
    /** Gives buffers to map: a copy of the status, and one of each target. */
    private submit;
}
/** One device serves all pictures. There is none where the runtime offers no adapter. */
export declare function openGpu(): Promise<Gpu | undefined>;
