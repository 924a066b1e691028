// One variable's tiles: which are in view, which have come, and which to read next.
import type { Box, Variable } from "./model.js";
import type { Pool } from "./pool.js";
import { cuts, type Pair, type Tile, type TileRequest } from "./tiles.js";

const KEPT_PIXELS = 2 ** 24;

/** What is on the screen. */
export interface View {
  axes: Pair<number>;
  /** Along every axis; those of the plane do not count. */
  index: number[];
  /** In cells. */
  ends: Pair<[number, number]>;
  pixels: Pair<number>;
}

/** What a scene draws. */
export interface Source {
  /** The tiles of the view that have come. */
  readonly tiles: Tile[];
  readonly pending: number;
  readonly failure?: string;
  /** Bytes before and after compression, by chunk. */
  readonly sizes: Map<string, [number, number]>;
  show(view: View): void;
  /** Reads no further tile. */
  close(): void;
  /** The decoded value of a cell and its original, each with an entry for each colour. */
  valuesAt(cell: number[]): Promise<[number[], number[] | undefined]>;
}

function pixelsOf({ size, values }: Tile): number {
  return size[0] * size[1] * Object.keys(values).length;
}

export class TiledPlane implements Source {
  readonly sizes = new Map<string, [number, number]>();
  private wanted = new Map<string, TileRequest>();
  private readonly kept = new Map<string, Tile>();
  private keptPixels = 0;
  private readonly failures = new Map<string, string>();
  private readonly running = new Set<string>();

  constructor(
    private readonly variable: Variable,
    private readonly pool: Pool,
    private readonly changed: () => void,
  ) {}

  get tiles(): Tile[] {
    return [...this.wanted.keys()].flatMap((key) => this.kept.get(key) ?? []);
  }

  get pending(): number {
    return [...this.wanted.keys()].filter((key) => !this.isSettled(key)).length;
  }

  get failure(): string | undefined {
    return [...this.wanted.keys()].map((key) => this.failures.get(key)).find(Boolean);
  }

  show({ axes, index, ends, pixels }: View): void {
    const { grid, original } = this.variable;
    let levels = ends.map(([start, stop], side) =>
      Math.min(Math.max(Math.floor(Math.log2((stop - start) / pixels[side])), 0), 30),
    ) as Pair<number>;
    // An overview has one level.
    if (Math.abs(levels[0] - levels[1]) === 1) levels = [Math.min(...levels), Math.min(...levels)];
    const sides = axes.map((axis, side) => ({
      ends: ends[side],
      length: grid.shape[axis] ?? 1,
      chunk: grid.chunks[axis] ?? 1,
      level: levels[side],
    }));
    const readsAll = Boolean(original) || axes[0] < 0 || grid.store.kind === "values";
    const [rows, columns] = sides.map((it, side) => cuts(it, sides[1 - side], readsAll));
    const requests = rows.flatMap((row) =>
      columns.map((column): TileRequest => {
        const box: Box = index.map((at, axis) => [row, column][axes.indexOf(axis)] ?? [at, at + 1]);
        return { grid, original, axes, box, levels, ends: [row, column] };
      }),
    );
    const offCentre = (it: TileRequest) =>
      Math.hypot(
        ...it.ends.map(([start, stop], side) => start + stop - ends[side][0] - ends[side][1]),
      );
    requests.sort((a, b) => offCentre(a) - offCentre(b));
    this.wanted = new Map(requests.map((it) => [`${it.axes} ${it.levels} ${it.box}`, it]));
    // What failed is tried again when it next comes into view.
    for (const key of this.failures.keys()) if (!this.wanted.has(key)) this.failures.delete(key);
    this.readMore();
  }

  close(): void {
    this.wanted.clear();
  }

  async valuesAt(cell: number[]): Promise<[number[], number[] | undefined]> {
    const { grid, original } = this.variable;
    const box: Box = cell.map((at) => [at, at + 1]);
    const after = this.pool.run("readBox", grid, box);
    const before = original && this.pool.run("readBox", original, box);
    const [decoded, other] = await Promise.all([after, before]);
    return [[...decoded], other && [...other]];
  }

  private isSettled(key: string): boolean {
    return this.kept.has(key) || this.failures.has(key);
  }

  private readMore(): void {
    for (const [key, request] of this.wanted) {
      if (this.running.size >= this.pool.room) return;
      if (!this.isSettled(key) && !this.running.has(key)) void this.read(key, request);
    }
  }

  private async read(key: string, request: TileRequest): Promise<void> {
    this.running.add(key);
    try {
      const tile = await this.pool.run("readTile", request);
      for (const [chunk, sizes] of tile.sizes) this.sizes.set(chunk, sizes);
      this.kept.set(key, tile);
      this.keptPixels += pixelsOf(tile);
      this.forgetOldest();
    } catch (error) {
      this.failures.set(key, (error as Error).message);
    }
    this.running.delete(key);
    this.readMore();
    this.changed();
  }

  private forgetOldest(): void {
    for (const [key, tile] of this.kept) {
      if (this.keptPixels <= KEPT_PIXELS) return;
      if (!this.wanted.has(key) && this.kept.delete(key)) this.keptPixels -= pixelsOf(tile);
    }
  }
}
