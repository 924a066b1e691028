import { type Bytes } from "./sources.js";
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
export declare function decodeImage(bytes: Bytes, options?: ImageOptions): Promise<DecodedImage>;
