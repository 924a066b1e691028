// src/errors.ts
var BoundpackError = class extends Error {
  name = "BoundpackError";
};
var CorruptStreamError = class extends BoundpackError {
  name = "CorruptStreamError";
};
var UnsupportedStreamError = class extends BoundpackError {
  name = "UnsupportedStreamError";
};
var MissingModelError = class extends BoundpackError {
  name = "MissingModelError";
};
var LimitError = class extends BoundpackError {
  name = "LimitError";
};
var FetchError = class extends BoundpackError {
  name = "FetchError";
};

// src/core.ts
var NEED_BYTES = 1;
var ERRORS = {
  2: CorruptStreamError,
  3: UnsupportedStreamError,
  4: MissingModelError,
  5: LimitError,
  6: RangeError,
  7: LimitError
};
var MESSAGE_BYTES = 512;
var MOST_BYTES = 2 ** 32 - 2 ** 24;
var Core = class {
  memory;
  functions;
  constructor(instance) {
    this.memory = instance.exports.memory;
    this.functions = instance.exports;
    this.functions._initialize();
  }
  /** Calls a function that returns a status, and throws if that is a failure. */
  call(name, ...numbers) {
    const status = this.functions[name](...numbers) ?? 0;
    if (status > NEED_BYTES) {
      const text = this.view(this.functions.message(), MESSAGE_BYTES);
      throw new ERRORS[status](new TextDecoder().decode(text.subarray(0, text.indexOf(0))));
    }
    const place = this.functions.results() >>> 0;
    const results = new Float64Array(this.memory.buffer, place, this.functions.resultCount());
    return { needsBytes: status === NEED_BYTES, results: Array.from(results) };
  }
  /** It is valid only until the next call or allocation. */
  view(address, size) {
    return new Uint8Array(this.memory.buffer, address >>> 0, size);
  }
  allocate(size) {
    const address = size < MOST_BYTES && this.functions.malloc(size + 1) >>> 0;
    if (!address) throw new LimitError(`WebAssembly has no room for ${size} more bytes`);
    return address;
  }
  free(address) {
    this.functions.free(address);
  }
};
var Arena = class {
  constructor(core) {
    this.core = core;
  }
  core;
  addresses = [];
  allocate(size) {
    const address = this.core.allocate(size);
    this.addresses.push(address);
    return address;
  }
  /** One after another. */
  copy(...pieces) {
    return this.copyAll(pieces);
  }
  copyAll(pieces) {
    const total = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
    const address = this.allocate(total);
    let at = address;
    for (const { buffer, byteOffset, byteLength } of pieces) {
      this.core.view(at, byteLength).set(new Uint8Array(buffer, byteOffset, byteLength));
      at += byteLength;
    }
    return [address, total];
  }
  free() {
    for (const address of this.addresses.splice(0)) this.core.free(address);
  }
};
async function moduleBytes() {
  const url = new URL("boundpack.wasm", import.meta.url);
  if (url.protocol === "file:") return process.getBuiltinModule("node:fs/promises").readFile(url);
  const response = await fetch(url);
  if (!response.ok) throw new FetchError(`${url} gave status ${response.status}`);
  return response.arrayBuffer();
}
async function instantiate() {
  const module = await WebAssembly.compile(await moduleBytes());
  const imports = {};
  for (const { module: from, name } of WebAssembly.Module.imports(module))
    imports[from] = { ...imports[from], [name]: () => 0 };
  return new Core(await WebAssembly.instantiate(module, imports));
}
var loading;
function loadCore() {
  loading ??= instantiate().catch((error) => {
    loading = void 0;
    throw error;
  });
  return loading;
}

// src/dtypes.ts
var ARRAYS = {
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  bfloat16: Uint16Array,
  complex64: Float32Array,
  complex128: Float64Array,
  datetime64: BigInt64Array,
  timedelta64: BigInt64Array
};
var TIME_BASES = ["", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];
var DTYPES = Object.keys(ARRAYS);
function cellBytes(dtype) {
  return ARRAYS[dtype].BYTES_PER_ELEMENT * (dtype.startsWith("complex") ? 2 : 1);
}
function cellsIn(buffer, dtype) {
  return new ARRAYS[dtype](buffer);
}
function timeUnit(base, count) {
  return base ? `${count > 1 ? count : ""}${TIME_BASES[base]}` : void 0;
}
function fromHalf(bits) {
  const exponent = bits >> 10 & 31;
  const fraction = bits & 1023;
  const special = fraction ? Number.NaN : Number.POSITIVE_INFINITY;
  const size = exponent === 31 ? special : (fraction + (exponent && 1024)) * 2 ** ((exponent || 1) - 25);
  return bits >> 15 ? -size : size;
}
function toFloat64({ data, dtype }) {
  if (dtype === "float16") return Float64Array.from(data, fromHalf);
  if (dtype === "bfloat16") {
    const widened = Uint32Array.from(data, (bits) => bits << 16);
    return new Float64Array(new Float32Array(widened.buffer));
  }
  if (data instanceof BigInt64Array || data instanceof BigUint64Array)
    return Float64Array.from(data, Number);
  return new Float64Array(data);
}

// src/selection.ts
function integer(value) {
  if (!Number.isSafeInteger(value))
    throw new TypeError(`an index must be an integer, not ${value}`);
  return value;
}
function sliceOf(index, length) {
  if (index === null) return { start: 0, count: length, step: 1 };
  if (!Array.isArray(index)) {
    const place = integer(index);
    if (place < -length || place >= length)
      throw new RangeError(`index ${place} is outside an axis of length ${length}`);
    return { start: place < 0 ? place + length : place, count: 1, step: 1 };
  }
  const step = integer(index[2] ?? 1);
  if (!step) throw new RangeError("a step cannot be zero");
  const [least, most] = step > 0 ? [0, length] : [-1, length - 1];
  const end = (given, otherwise) => {
    if (given == null) return otherwise;
    const place = integer(given);
    return Math.min(Math.max(place < 0 ? place + length : place, least), most);
  };
  const start = end(index[0], step > 0 ? least : most);
  const count = Math.max(Math.ceil((end(index[1], step > 0 ? most : least) - start) / step), 0);
  return { start: count && start, count, step };
}
function select(index, shape) {
  if (!Array.isArray(index)) throw new TypeError("an index is a list, with an entry for each axis");
  if (index.length > shape.length)
    throw new RangeError(`the array has ${shape.length} axes, not ${index.length}`);
  const slices = shape.map((length, axis) => sliceOf(index[axis] ?? null, length));
  const kept = slices.filter((_, axis) => typeof index[axis] !== "number");
  return { slices, shape: kept.map((it) => it.count) };
}
function product(lengths) {
  return lengths.reduce((all, length) => all * length, 1);
}
function stridesOf(shape) {
  return shape.map((_, axis) => product(shape.slice(axis + 1)));
}

// src/sources.ts
var NotFoundError = class extends FetchError {
  name = "NotFoundError";
};
var HttpSource = class {
  constructor(url, request = {}) {
    this.url = url;
    this.request = request;
  }
  url;
  request;
  size;
  whole;
  version;
  async read(start, size, signal) {
    const stop = Math.min(start + size, this.size ?? Number.POSITIVE_INFINITY);
    if (this.whole) return this.whole.subarray(start, stop);
    if (stop <= start) return new Uint8Array();
    const [response, bytes] = await this.get(`bytes=${start}-${stop - 1}`, signal);
    if (response.status === 416) return new Uint8Array();
    if (response.status !== 206) {
      this.whole = bytes;
      this.size = bytes.length;
      return bytes.subarray(start, stop);
    }
    const range = /(\d+)-\d+\/(\d+)?/.exec(response.headers.get("Content-Range") ?? "");
    if (range?.[2]) this.size = Number(range[2]);
    const expected = this.size === void 0 ? bytes.length : Math.min(stop, this.size) - start;
    if (Number(range?.[1] ?? start) !== start || bytes.length !== expected || expected > size)
      throw new FetchError(`${this.url} gave other bytes than were asked for`);
    return bytes;
  }
  async get(range, signal) {
    const headers = new Headers(this.request.headers);
    headers.set("Range", range);
    let response;
    let bytes;
    try {
      response = await fetch(this.url, { ...this.request, headers, signal });
      bytes = new Uint8Array(await response.arrayBuffer());
    } catch (cause) {
      signal?.throwIfAborted();
      throw new FetchError(`${this.url} could not be fetched: ${cause}`, { cause });
    }
    if (response.status === 416) return [response, bytes];
    if (!response.ok) {
      const kind = response.status === 404 ? NotFoundError : FetchError;
      const isText = response.headers.get("Content-Type")?.startsWith("text/plain");
      const said = isText ? `: ${new TextDecoder().decode(bytes.subarray(0, 500))}` : "";
      throw new kind(`${this.url} gave status ${response.status}${said}`);
    }
    const version = response.headers.get("ETag") ?? response.headers.get("Last-Modified") ?? "";
    this.version ??= version;
    if (version !== this.version)
      throw new FetchError(`${this.url} was replaced while it was open`);
    return [response, bytes];
  }
};
function isBytes(source) {
  return source instanceof ArrayBuffer || ArrayBuffer.isView(source);
}
function asBytes(bytes) {
  if (!isBytes(bytes)) throw new TypeError("expected an ArrayBuffer or a view of one");
  if (bytes instanceof ArrayBuffer) return new Uint8Array(bytes);
  return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
function rangeSource(source, request) {
  if (typeof source === "string" || source instanceof URL) return new HttpSource(source, request);
  if (source instanceof Blob)
    return {
      size: source.size,
      read: async (start, size) => new Uint8Array(await source.slice(start, start + size).arrayBuffer())
    };
  if (isBytes(source)) {
    const bytes = asBytes(source);
    return { size: bytes.length, read: async (start, size) => bytes.subarray(start, start + size) };
  }
  if (typeof source?.read === "function") return source;
  throw new TypeError("expected a URL, a Blob, bytes, or an object that reads ranges");
}
var JOINED_GAP = 16384;
var REQUESTS_AT_ONCE = 16;
async function readRanges(source, ranges, signal) {
  const wanted = Array.from({ length: ranges.length / 2 }, (_, number) => {
    const start = ranges[2 * number];
    return { number, start, stop: start + ranges[2 * number + 1] };
  }).sort((a, b) => a.start - b.start);
  const requests = [];
  for (const range of wanted) {
    const last = requests.at(-1);
    const gap = Math.min(JOINED_GAP, 2 * (range.stop - range.start));
    if (last && range.start <= last.stop + gap) {
      last.stop = Math.max(last.stop, range.stop);
      last.members.push(range);
    } else requests.push({ ...range, members: [range] });
  }
  const pieces = new Array(wanted.length);
  const queue = requests.values();
  const work = async () => {
    for (const { start, stop, members } of queue) {
      const bytes = await source.read(start, stop - start, signal);
      for (const it of members)
        pieces[it.number] = bytes.subarray(it.start - start, it.stop - start);
    }
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  return pieces;
}

// src/array.ts
var MODES = [
  "lossless",
  "abs_error",
  "range_error",
  "pointwise_error",
  "rmse",
  "psnr",
  "max_bytes"
];
var HEAD_BYTES = 4096;
var COPIED_BYTES = 2 ** 26;
var SLAB_BYTES = 2 ** 26;
var unclosed = new FinalizationRegistry((release) => release());
var CompressedArray = class _CompressedArray {
  constructor(core, source, head, header, maxOutputBytes) {
    this.core = core;
    this.source = source;
    this.maxOutputBytes = maxOutputBytes;
    const [stream, dtype, base, count, masked, mode, bound, resolved, floor, ...rest] = header;
    const [bigEndian, note, noteSize, ...lengths] = rest;
    this.stream = stream;
    this.dtype = DTYPES[dtype];
    this.timeUnit = timeUnit(base, count);
    this.masked = Boolean(masked);
    this.bigEndian = Boolean(bigEndian);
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
  core;
  source;
  maxOutputBytes;
  shape;
  dtype;
  timeUnit;
  masked;
  /** Whether the original was. Values come back in the machine's order regardless. */
  bigEndian;
  /** The kind of bound. */
  mode;
  /** As it was named, or the largest if it differs among the cells. */
  bound;
  /** What a `range_error` or a `psnr` came to, in the array's units. */
  resolvedBound;
  /** The absolute error that is allowed beside a pointwise one. */
  floor;
  /** Reads that cover whole parts decode nothing twice. */
  partShape;
  /** About the file that the array came from; empty if there is none. */
  note;
  stream;
  release;
  reads = 0;
  closed = false;
  static async open(given, options = {}) {
    const { models = [], maxOutputBytes = 2 ** 31, request, signal } = options;
    const source = rangeSource(given, request);
    const first = isBytes(given) && given.byteLength <= COPIED_BYTES ? COPIED_BYTES : HEAD_BYTES;
    let [core, bytes] = await Promise.all([loadCore(), source.read(0, first, signal)]);
    const head = new Arena(core);
    let array;
    try {
      for (let asked = first; !array; ) {
        const total = source.size ?? (bytes.length < asked ? bytes.length : -1);
        const { needsBytes, results } = core.call("openStream", ...head.copy(bytes), total);
        if (needsBytes) {
          head.free();
          asked = results[0];
          bytes = await source.read(0, asked, signal);
          if (bytes.length < asked) throw new CorruptStreamError("the stream is cut short");
        } else array = new _CompressedArray(core, source, head, results, maxOutputBytes);
      }
      for (const model of models) core.call("addModel", array.stream, ...head.copy(asBytes(model)));
      return array;
    } catch (error) {
      array?.close();
      head.free();
      throw error;
    }
  }
  /** The stream's bytes, unless a server hides that. */
  get size() {
    return this.source.size;
  }
  /** Fetches and decodes only what the region needs: `read([3, [10, 20], null])`. */
  async read(index = [], options = {}) {
    const { slices, shape } = select(index, this.shape);
    const begin = (...places) => this.core.call("beginRead", this.stream, ...places).results[0];
    const cells = await this.decode(slices, this.dtype, this.masked, begin, options);
    return {
      ...cells,
      shape,
      dtype: this.dtype,
      ...this.timeUnit && { timeUnit: this.timeUnit }
    };
  }
  /** Reads that have begun still finish. */
  close() {
    if (this.closed) return;
    this.closed = true;
    unclosed.unregister(this);
    if (!this.reads) this.release();
  }
  async decode(slices, dtype, masked, begin, { signal }) {
    if (this.closed) throw new TypeError("the array is closed");
    const cells = product(slices.map((it) => it.count));
    const width = cellBytes(dtype);
    if (!(cells * width <= this.maxOutputBytes))
      throw new LimitError(
        `the result would take ${cells * width} bytes, past the limit of ${this.maxOutputBytes}: read a region, or raise maxOutputBytes`
      );
    const data = new Uint8Array(cells * width);
    const mask = masked ? new Uint8Array(cells) : void 0;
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
    return { data: cellsIn(data.buffer, dtype), ...mask && { mask } };
  }
  async decodeSlab(slices, data, mask, begin, signal) {
    const { core } = this;
    const [output, fetched] = [new Arena(core), new Arena(core)];
    let read = 0;
    try {
      const numbers = new Float64Array(slices.flatMap((it) => [it.start, it.count, it.step]));
      const dataAt = output.allocate(data.length);
      const maskAt = mask ? output.allocate(mask.length) : 0;
      read = begin(output.copy(numbers)[0], dataAt, maskAt);
      for (let pieces = []; ; ) {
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
};
function releaser(core, stream, head) {
  return () => {
    core.call("closeStream", stream);
    head.free();
  };
}
function* slabsOf(slices, parts, width) {
  const axis = slices.findIndex((it) => it.count > 1);
  const bytes = product(slices.map((it) => it.count)) * width;
  if (bytes <= SLAB_BYTES || slices[axis].step !== 1) return yield slices;
  const { start, count } = slices[axis];
  const thickness = parts[axis] * Math.max(Math.floor(SLAB_BYTES * count / bytes / parts[axis]), 1);
  for (let at = start; at < start + count; ) {
    const stop = Math.min(at - at % thickness + thickness, start + count);
    yield slices.with(axis, { start: at, count: stop - at, step: 1 });
    at = stop;
  }
}
function open(source, options) {
  return CompressedArray.open(source, options);
}
async function decompress(bytes, options) {
  const array = await open(asBytes(bytes), options);
  try {
    return await array.read([], options);
  } finally {
    array.close();
  }
}

// src/zarr.ts
var FORTRAN = 70;
function inFortranOrder(bytes, shape, width) {
  const result = new Uint8Array(bytes.length);
  const strides = stridesOf(shape);
  const index = shape.map(() => 0);
  for (let to = 0, from = 0; to < bytes.length; to += width) {
    for (let byte = 0; byte < width; byte++) result[to + byte] = bytes[from * width + byte];
    for (let axis = 0; axis < shape.length; axis++) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}
async function decodeMemory(chunk) {
  const isFortran = chunk[0] === FORTRAN;
  const array = await open(chunk.subarray(Number(isFortran)));
  const { data, shape, dtype } = await array.read().finally(() => array.close());
  const bytes = new Uint8Array(data.buffer);
  if (array.bigEndian)
    for (let at = 0; at < bytes.length; at += data.BYTES_PER_ELEMENT)
      bytes.subarray(at, at + data.BYTES_PER_ELEMENT).reverse();
  return isFortran ? inFortranOrder(bytes, shape, cellBytes(dtype)) : bytes;
}
async function decodeChunk(chunk, { dataType, shape }) {
  const array = await open(chunk);
  try {
    if (array.dtype !== dataType || product(array.shape) !== product(shape))
      throw new CorruptStreamError(
        `a chunk of shape ${shape} and type ${dataType} holds ${array.shape} and ${array.dtype}`
      );
    const { data } = await array.read();
    const { Float16Array } = globalThis;
    const cells = dataType === "float16" && Float16Array ? new Float16Array(data.buffer) : data;
    return { data: cells, shape, stride: stridesOf(shape) };
  } finally {
    array.close();
  }
}
var zarrCodec = {
  fromConfig(_configuration, metadata) {
    const encode = () => {
      throw new BoundpackError("the JavaScript package only decodes");
    };
    if (metadata.codecs?.some((it) => it.name === "numcodecs.boundpack"))
      return { kind: "bytes_to_bytes", encode, decode: decodeMemory };
    return {
      kind: "array_to_bytes",
      encode,
      decode: (chunk) => decodeChunk(chunk, metadata)
    };
  }
};
function registerZarrCodec(registry) {
  for (const name of ["boundpack", "numcodecs.boundpack"])
    registry.set(name, async () => zarrCodec);
}
export {
  BoundpackError,
  CompressedArray,
  CorruptStreamError,
  FetchError,
  LimitError,
  MissingModelError,
  NotFoundError,
  UnsupportedStreamError,
  decompress,
  open,
  registerZarrCodec,
  toFloat64,
  zarrCodec
};
