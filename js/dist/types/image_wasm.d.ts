import type { Arena, Core } from "./core.js";
import type { DecodedImage, ImageCrop } from "./image.js";
type Description = Omit<DecodedImage, "data" | "backend">;
type Span = [address: number, size: number];
export declare function describe(core: Core, arena: Arena, file: Span): Description;
export declare function decodeInWasm(core: Core, arena: Arena, file: Span, { x, y, width, height }: ImageCrop): DecodedImage["data"];
export {};
