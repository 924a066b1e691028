/**
 * For one axis: `null` for all of it, an index, which drops the axis, or `[start, stop, step]`,
 * which works as Python's slice does.
 */
export type AxisIndex = null | number | readonly (number | null | undefined)[];
export interface Slice {
    start: number;
    count: number;
    step: number;
}
export interface Selection {
    slices: Slice[];
    shape: number[];
}
/** Axes that the index leaves out at its end are taken whole. */
export declare function select(index: readonly AxisIndex[], shape: readonly number[]): Selection;
export declare function product(lengths: readonly number[]): number;
/** Of C order, in cells. */
export declare function stridesOf(shape: readonly number[]): number[];
