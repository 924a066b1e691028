export declare const KERNELS: Record<string, string>;
