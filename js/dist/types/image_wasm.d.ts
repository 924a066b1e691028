import type { Arena, Core } from "./core.js";
import type { DecodedImage } from "./image.js";
type Description = Omit<DecodedImage, "data" | "backend">;
type Span = [address: number, size: number];
export declare function describe(core: Core, arena: Arena, file: Span): Description;
export declare function decodeInWasm(core: Core, arena: Arena, file: Span, { width, height }: Description): DecodedImage["data"];
export {};
