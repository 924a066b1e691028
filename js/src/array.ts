// Opens array streams, and reads them whole or by region.
import { Arena, type Core, loadCore } from "./core.js";
import { type Cells, cellBytes, cellsIn, DTYPES, type DType, timeUnit } from "./dtypes.js";
import { CorruptStreamError, LimitError } from "./errors.js";
import { type AxisIndex, product, type Slice, select } from "./selection.js";
import {
  asBytes,
  type Bytes,
  isBytes,
  type RangeSource,
  rangeSource,
  readRanges,
  type Source,
} from "./sources.js";

const MODES = [
  "lossless",
  "abs_error",
  "range_error",
  "pointwise_error",
  "rmse",
  "psnr",
  "max_bytes",
] as const;
const MOST_LEVELS = 62;
const HEAD_BYTES = 4096; // the header, and most descriptors
const COPIED_BYTES = 2 ** 26; // a stream in memory goes to the module in one piece, up to this
const SLAB_BYTES = 2 ** 26; // the module's memory never shrinks, so large reads go by slabs

export interface OpenOptions {
  /** The files (.bpm) of trained models that the stream does not carry. */
  models?: readonly Bytes[];
  /** The most that one read may give; 2 GiB by default. */
  maxOutputBytes?: number;
  /** For a URL: headers, credentials and the like. */
  request?: RequestInit;
  signal?: AbortSignal;
}

export interface ReadOptions {
  signal?: AbortSignal;
}

export interface OverviewOptions extends ReadOptions {
  /** Those that shrink; all by default. */
  axes?: readonly number[];
  /** A region of the overview, in its own cells and without steps. */
  index?: readonly AxisIndex[];
  /** Values that count for nothing, as NaN and masked cells do. */
  missing?: readonly number[];
}

export interface Overview extends DecodedArray {
  data: Float64Array<ArrayBuffer>;
}

export interface DecodedArray {
  /** In C order. A complex number takes two entries, and a 16-bit float is its bits. */
  data: Cells;
  shape: number[];
  dtype: DType;
  /** Of a masked array: 1 where a cell is missing. */
  mask?: Uint8Array;
  /** Of times, as NumPy writes it: "s", "15m". */
  timeUnit?: string;
}

// Takes the addresses of the slices, the cells and the mask, and gives a read.
type Begin = (slices: number, data: number, mask: number) => number;

const unclosed = new FinalizationRegistry<() => void>((release) => release());

/** A stream whose header has been read. Any number of reads may run at once. */
export class CompressedArray {
  readonly shape: readonly number[];
  readonly dtype: DType;
  readonly timeUnit?: string;
  readonly masked: boolean;
  /** Whether the original was. Values come back in the machine's order regardless. */
  readonly bigEndian: boolean;
  /** Whether it stores any. `overview` works without them too. */
  readonly hasOverviews: boolean;
  /** The kind of bound. */
  readonly mode: (typeof MODES)[number];
  /** As it was named, or the largest if it differs among the cells. */
  readonly bound: number;
  /** What a `range_error` or a `psnr` came to, in the array's units. */
  readonly resolvedBound: number;
  /** The absolute error that is allowed beside a pointwise one. */
  readonly floor: number;
  /** Reads that cover whole parts decode nothing twice. */
  readonly partShape: readonly number[];
  /** About the file that the array came from; empty if there is none. */
  readonly note: Uint8Array;

  private readonly stream: number;
  private readonly release: () => void;
  private reads = 0;
  private closed = false;

  private constructor(
    private readonly core: Core,
    private readonly source: RangeSource,
    head: Arena,
    header: number[],
    private readonly maxOutputBytes: number,
  ) {
    const [stream, dtype, base, count, masked, mode, bound, resolved, floor, ...rest] = header;
    const [bigEndian, overviews, note, noteSize, ...lengths] = rest;
    this.stream = stream;
    this.dtype = DTYPES[dtype];
    this.timeUnit = timeUnit(base, count);
    this.masked = Boolean(masked);
    this.bigEndian = Boolean(bigEndian);
    this.hasOverviews = Boolean(overviews);
    this.mode = MODES[mode];
    this.bound = bound;
    this.resolvedBound = resolved;
    this.floor = floor;
    this.note = core.view(note, noteSize).slice();
    this.shape = lengths.slice(0, lengths.length / 2);
    this.partShape = lengths.slice(lengths.length / 2);
    this.release = releaser(core, stream, head);
    unclosed.register(this, this.release, this);
  }

  static async open(given: Source, options: OpenOptions = {}): Promise<CompressedArray> {
    const { models = [], maxOutputBytes = 2 ** 31, request, signal } = options;
    const source = rangeSource(given, request);
    const first = isBytes(given) && given.byteLength <= COPIED_BYTES ? COPIED_BYTES : HEAD_BYTES;
    let [core, bytes] = await Promise.all([loadCore(), source.read(0, first, signal)]);
    const head = new Arena(core);
    let array: CompressedArray | undefined;
    try {
      for (let asked = first; !array; ) {
        const total = source.size ?? (bytes.length < asked ? bytes.length : -1);
        const { needsBytes, results } = core.call("openStream", ...head.copy(bytes), total);
        if (needsBytes) {
          head.free();
          asked = results[0];
          bytes = await source.read(0, asked, signal);
          if (bytes.length < asked) throw new CorruptStreamError("the stream is cut short");
        } else array = new CompressedArray(core, source, head, results, maxOutputBytes);
      }
      for (const model of models) core.call("addModel", array.stream, ...head.copy(asBytes(model)));
      return array;
    } catch (error) {
      array?.close();
      head.free();
      throw error;
    }
  }

  /** Of one cell. */
  get cellBytes(): number {
    return cellBytes(this.dtype);
  }

  /** The stream's bytes, unless a server hides that. */
  get size(): number | undefined {
    return this.source.size;
  }

  /** Fetches and decodes only what the region needs: `read([3, [10, 20], null])`. */
  async read(index: readonly AxisIndex[] = [], options: ReadOptions = {}): Promise<DecodedArray> {
    const { slices, shape } = select(index, this.shape);
    const begin: Begin = (...places) =>
      this.core.call("beginRead", this.stream, ...places).results[0];
    const cells = await this.decode(slices, this.dtype, this.masked, begin, options);
    return {
      ...cells,
      shape,
      dtype: this.dtype,
      ...(this.timeUnit && { timeUnit: this.timeUnit }),
    };
  }

  /**
   * A smoothed picture under no bound, in which each axis shrinks by 2^level, rounding up. It is of
   * doubles, with NaN where all of a block is missing. Kept values other than zero enter no mean, and
   * show where a block has nothing to average.
   */
  async overview(level: number, options: OverviewOptions = {}): Promise<Overview> {
    const { axes = [...this.shape.keys()], index = [], missing = [] } = options;
    if (!Number.isInteger(level) || level < 0 || level > MOST_LEVELS)
      throw new RangeError(`the level must be an integer from 0 to ${MOST_LEVELS}, not ${level}`);
    const named = axes.map(
      (axis) => select([axis ?? Number.NaN], [this.shape.length]).slices[0].start,
    );
    const lengths = this.shape.map((it, axis) =>
      named.includes(axis) ? Math.ceil(it / 2 ** level) : it,
    );
    const { slices, shape } = select(index, lengths);
    const bits = [0, 0];
    for (const axis of named) bits[axis >> 5] |= 1 << axis;
    const begin: Begin = (places, data) => {
      const arena = new Arena(this.core);
      try {
        const fills = arena.copy(Float64Array.from(missing));
        return this.core.call("beginOverview", this.stream, level, ...bits, ...fills, places, data)
          .results[0];
      } finally {
        arena.free();
      }
    };
    const dtype = this.dtype.startsWith("complex") ? "complex128" : "float64";
    const { data } = await this.decode(slices, dtype, false, begin, options);
    return { data: data as Float64Array<ArrayBuffer>, shape, dtype };
  }

  /** Reads that have begun still finish. */
  close(): void {
    if (this.closed) return;
    this.closed = true;
    unclosed.unregister(this);
    if (!this.reads) this.release();
  }

  private async decode(
    slices: Slice[],
    dtype: DType,
    masked: boolean,
    begin: Begin,
    { signal }: ReadOptions,
  ): Promise<{ data: Cells; mask?: Uint8Array }> {
    if (this.closed) throw new TypeError("the array is closed");
    const cells = product(slices.map((it) => it.count));
    const width = cellBytes(dtype);
    if (!(cells * width <= this.maxOutputBytes))
      throw new LimitError(
        `the result would take ${cells * width} bytes, past the limit of ${this.maxOutputBytes}: ` +
          "read a region, or raise maxOutputBytes",
      );
    const data = new Uint8Array(cells * width);
    const mask = masked ? new Uint8Array(cells) : undefined;
    this.reads++;
    try {
      let done = 0;
      for (const slab of slabsOf(slices, this.partShape, width)) {
        const stop = done + product(slab.map((it) => it.count));
        const into = data.subarray(done * width, stop * width);
        await this.decodeSlab(slab, into, mask?.subarray(done, stop), begin, signal);
        done = stop;
      }
    } finally {
      if (!--this.reads && this.closed) this.release();
    }
    return { data: cellsIn(data.buffer, dtype), ...(mask && { mask }) };
  }

  private async decodeSlab(
    slices: Slice[],
    data: Uint8Array,
    mask: Uint8Array | undefined,
    begin: Begin,
    signal?: AbortSignal,
  ): Promise<void> {
    const { core } = this;
    const [output, fetched] = [new Arena(core), new Arena(core)];
    let read = 0;
    try {
      const numbers = new Float64Array(slices.flatMap((it) => [it.start, it.count, it.step]));
      const dataAt = output.allocate(data.length);
      const maskAt = mask ? output.allocate(mask.length) : 0;
      read = begin(output.copy(numbers)[0], dataAt, maskAt);
      for (let pieces: Uint8Array[] = []; ; ) {
        signal?.throwIfAborted();
        const { needsBytes, results } = core.call("stepRead", read, ...fetched.copyAll(pieces));
        fetched.free();
        if (!needsBytes) break;
        pieces = await readRanges(this.source, results, signal);
      }
      data.set(core.view(dataAt, data.length));
      mask?.set(core.view(maskAt, mask.length));
    } finally {
      core.call("endRead", read);
      output.free();
      fetched.free();
    }
  }
}

// It must not hold the array itself, or that could never be collected.
function releaser(core: Core, stream: number, head: Arena): () => void {
  return () => {
    core.call("closeStream", stream);
    head.free();
  };
}

/** Cuts a selection along its first long axis, between parts. */
function* slabsOf(slices: Slice[], parts: readonly number[], width: number): Generator<Slice[]> {
  const axis = slices.findIndex((it) => it.count > 1);
  const bytes = product(slices.map((it) => it.count)) * width;
  if (bytes <= SLAB_BYTES || slices[axis].step !== 1) return yield slices;
  const { start, count } = slices[axis];
  const thickness =
    parts[axis] * Math.max(Math.floor((SLAB_BYTES * count) / bytes / parts[axis]), 1);
  for (let at = start; at < start + count; ) {
    const stop = Math.min(at - (at % thickness) + thickness, start + count);
    yield slices.with(axis, { start: at, count: stop - at, step: 1 });
    at = stop;
  }
}

/** Opens a stream at a URL, in a `Blob` or `File`, or in memory. Only its header is read. */
export function open(source: Source, options?: OpenOptions): Promise<CompressedArray> {
  return CompressedArray.open(source, options);
}

/** Decodes a whole stream. */
export async function decompress(bytes: Bytes, options?: OpenOptions): Promise<DecodedArray> {
  const array = await open(asBytes(bytes), options);
  try {
    return await array.read([], options);
  } finally {
    array.close();
  }
}
