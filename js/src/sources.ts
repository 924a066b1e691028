// Where a stream's bytes come from.
import { FetchError } from "./errors.js";

export type Bytes = ArrayBufferLike | ArrayBufferView;

/** Anything that gives ranges of a stream. */
export interface RangeSource {
  /** In bytes, once it is known. */
  readonly size?: number;
  /** Fewer bytes come back only where the stream ends. */
  read(start: number, size: number, signal?: AbortSignal): Promise<Uint8Array>;
}

export type Source = string | URL | Blob | Bytes | RangeSource;

/** The server has no such file. */
export class NotFoundError extends FetchError {
  override name = "NotFoundError";
}

/** Reads by HTTP range. A server that ignores ranges sends the whole file, which is then kept. */
export class HttpSource implements RangeSource {
  size?: number;
  private whole?: Uint8Array;
  private version?: string;

  constructor(
    private readonly url: string | URL,
    private readonly request: RequestInit = {},
  ) {}

  async read(start: number, size: number, signal?: AbortSignal): Promise<Uint8Array> {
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
    // Another origin may hide this header.
    const range = /(\d+)-\d+\/(\d+)?/.exec(response.headers.get("Content-Range") ?? "");
    if (range?.[2]) this.size = Number(range[2]);
    const expected = this.size === undefined ? bytes.length : Math.min(stop, this.size) - start;
    if (Number(range?.[1] ?? start) !== start || bytes.length !== expected || expected > size)
      throw new FetchError(`${this.url} gave other bytes than were asked for`);
    return bytes;
  }

  private async get(range: string, own?: AbortSignal): Promise<[Response, Uint8Array]> {
    const headers = new Headers(this.request.headers);
    headers.set("Range", range);
    const signal = AbortSignal.any([own, this.request.signal].flatMap((it) => it ?? []));
    let response: Response;
    let bytes: Uint8Array;
    try {
      response = await fetch(this.url, { ...this.request, headers, signal });
      bytes = new Uint8Array(await response.arrayBuffer());
    } catch (cause) {
      signal.throwIfAborted();
      const isPath = typeof location === "undefined" && !/^(https?|data|blob):/.test(`${this.url}`);
      const why = isPath ? "for a file in Node, pass what fs.openAsBlob gives" : cause;
      throw new FetchError(`${this.url} could not be fetched: ${why}`, { cause });
    }
    if (response.status === 416) return [response, bytes];
    if (!response.ok) {
      const kind = response.status === 404 ? NotFoundError : FetchError;
      const isText = response.headers.get("Content-Type")?.startsWith("text/plain");
      const said = isText ? `: ${new TextDecoder().decode(bytes.subarray(0, 500))}` : "";
      throw new kind(`${this.url} gave status ${response.status}${said}`);
    }
    // Checksums would not notice sound blocks of another stream.
    const version =
      response.headers.get("ETag")?.replace(/^W\//, "") ??
      response.headers.get("Last-Modified") ??
      "";
    this.version ??= version;
    if (version !== this.version)
      throw new FetchError(`${this.url} was replaced while it was open`);
    return [response, bytes];
  }
}

export function isBytes(source: unknown): source is Bytes {
  // `instanceof` would miss those of another frame.
  return ArrayBuffer.isView(source) || /ArrayBuffer]$/.test(Object.prototype.toString.call(source));
}

export function asBytes(bytes: Bytes): Uint8Array {
  if (!isBytes(bytes)) throw new TypeError("expected an ArrayBuffer or a view of one");
  if (!ArrayBuffer.isView(bytes)) return new Uint8Array(bytes);
  return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function rangeSource(source: Source, request?: RequestInit): RangeSource {
  if (typeof source === "string" || source instanceof URL) return new HttpSource(source, request);
  if (source instanceof Blob)
    return {
      size: source.size,
      read: async (start, size) =>
        new Uint8Array(await source.slice(start, start + size).arrayBuffer()),
    };
  if (isBytes(source)) {
    const bytes = asBytes(source);
    return { size: bytes.length, read: async (start, size) => bytes.subarray(start, start + size) };
  }
  if (typeof source?.read === "function")
    return {
      get size() {
        return source.size;
      },
      read: async (...range) => asBytes(await source.read(...range)),
    };
  throw new TypeError("expected a URL, a Blob, bytes, or an object that reads ranges");
}

const JOINED_GAP = 16384; // bytes, which cost less than a request
const REQUESTS_AT_ONCE = 16;

/** The bytes of each range. `ranges` has a start and a size for each. */
export async function readRanges(
  source: RangeSource,
  ranges: readonly number[],
  signal?: AbortSignal,
): Promise<Uint8Array[]> {
  const wanted = Array.from({ length: ranges.length / 2 }, (_, number) => {
    const start = ranges[2 * number];
    return { number, start, stop: start + ranges[2 * number + 1] };
  }).sort((a, b) => a.start - b.start);
  const requests: { start: number; stop: number; members: typeof wanted }[] = [];
  for (const range of wanted) {
    const last = requests.at(-1);
    // A gap that is large beside its ranges would spoil a small read of a small stream.
    const gap = Math.min(JOINED_GAP, 2 * (range.stop - range.start));
    if (last && range.start <= last.stop + gap) {
      last.stop = Math.max(last.stop, range.stop);
      last.members.push(range);
    } else requests.push({ ...range, members: [range] });
  }
  const pieces = new Array<Uint8Array>(wanted.length);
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
