/** What every failure to decode is. Wrong arguments throw a `TypeError` or a `RangeError`. */
export declare class BoundpackError extends Error {
    name: string;
}
/** The stream is damaged, cut short, or none of ours. */
export declare class CorruptStreamError extends BoundpackError {
    name: string;
}
/** It needs a newer release. */
export declare class UnsupportedStreamError extends BoundpackError {
    name: string;
}
/** It needs a trained model: pass its file in `models`. */
export declare class MissingModelError extends BoundpackError {
    name: string;
}
/** It would take more memory than is allowed, or than there is. */
export declare class LimitError extends BoundpackError {
    name: string;
}
/** Its bytes could not be fetched. */
export declare class FetchError extends BoundpackError {
    name: string;
}
