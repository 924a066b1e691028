/** What every failure to decode is. Wrong arguments throw a `TypeError` or a `RangeError`. */
export class BoundpackError extends Error {
  override name = "BoundpackError";
}

/** The stream is damaged, cut short, or none of ours. */
export class CorruptStreamError extends BoundpackError {
  override name = "CorruptStreamError";
}

/** It needs a newer release. */
export class UnsupportedStreamError extends BoundpackError {
  override name = "UnsupportedStreamError";
}

/** It needs a trained model: pass its file in `models`. */
export class MissingModelError extends BoundpackError {
  override name = "MissingModelError";
}

/** It would take more memory than is allowed, or than there is. */
export class LimitError extends BoundpackError {
  override name = "LimitError";
}

/** Its bytes could not be fetched. */
export class FetchError extends BoundpackError {
  override name = "FetchError";
}
