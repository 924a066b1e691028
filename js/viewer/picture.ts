// A fitted image, which is decoded whole and shown in its own colours.
import { Arena, type Core, loadCore } from "../src/core.js";
import { decodeInWasm, describe } from "../src/image_wasm.js";
import { meaningOf } from "./conventions.js";
import { errorsOf } from "./errors.js";
import type { Box, Variable } from "./model.js";
import type { Source } from "./plane.js";
import type { Pool } from "./pool.js";
import type { Tile } from "./tiles.js";

const decodedPictures = new WeakMap<
  object,
  { rgba: Uint8ClampedArray<ArrayBuffer>; bytes: number }
>();

function decode(core: Core, bytes: ArrayBuffer) {
  const arena = new Arena(core);
  try {
    const file = arena.copy(new Uint8Array(bytes));
    const description = describe(core, arena, file);
    return {
      ...description,
      data: decodeInWasm(core, arena, file, { x: 0, y: 0, ...description }),
    };
  } finally {
    arena.free();
  }
}

export async function pictureVariable(source: string | Blob, name: string): Promise<Variable> {
  const bytes = await (typeof source === "string" ? await fetch(source) : source).arrayBuffer();
  // For one picture, compiling the GPU's kernels would take longer than they save.
  const { data, width, height, hasAlpha } = decode(await loadCore(), bytes);
  const shape = [height, width, hasAlpha ? 4 : 3];
  const store = { kind: "stream", source } as const;
  decodedPictures.set(store, { rgba: data, bytes: bytes.byteLength });
  return {
    name,
    title: "",
    units: "",
    dims: ["y", "x", "colour"],
    plane: [0, 1],
    coordinates: [],
    grid: { id: "picture", shape, chunks: shape, store, meaning: meaningOf("uint8", {}) },
    bound: "",
    picture: source,
  };
}

export class Picture implements Source {
  readonly tiles: Tile[] = [];
  readonly sizes = new Map<string, [number, number]>();
  pending = 1;
  failure?: string;

  constructor(
    private readonly variable: Variable,
    pool: Pool,
    changed: () => void,
  ) {
    this.read(pool)
      .catch((error: Error) => {
        this.failure = error.message;
      })
      .finally(() => {
        this.pending = 0;
        changed();
      });
  }

  show(): void {}

  close(): void {}

  async valuesAt([y, x]: number[]): Promise<[number[], number[] | undefined]> {
    const [, width, channels] = this.variable.grid.shape;
    const at = 4 * (y * width + x);
    const { decoded = [], original } = this.tiles[0]?.colours ?? {};
    return [
      [...decoded.slice(at, at + channels)],
      original && [...original.slice(at, at + channels)],
    ];
  }

  private async read(pool: Pool): Promise<void> {
    const { grid, original } = this.variable;
    const [height, width, channels] = grid.shape;
    const { rgba, bytes } = decodedPictures.get(grid.store) ?? {};
    if (!rgba || !bytes) throw new Error("the picture has not been decoded");
    this.sizes.set("", [channels * height * width, bytes]);
    const tile: Tile = {
      ends: [
        [0, height],
        [0, width],
      ],
      levels: [0, 0],
      size: [height, width],
      values: {},
      colours: { decoded: rgba },
      sizes: this.sizes,
    };
    if (original) {
      const whole: Box = grid.shape.map((length) => [0, length]);
      const given = await pool.run("readBox", original, whole);
      const colours = rgba.map((_, n) =>
        channels === 4 ? given[n] : n % 4 === 3 ? 255 : given[n - (n >> 2)],
      );
      // Colours that cannot be seen are not kept, and so have no error.
      const before = new Float64Array(3 * height * width).map((_, n) => {
        const at = n + Math.floor(n / 3);
        return colours[at | 3] ? colours[at] : Number.NaN;
      });
      const after = before.map((it, n) => (Number.isNaN(it) ? it : rgba[n + Math.floor(n / 3)]));
      const [errors, histogram] = errorsOf(after, before);
      const worse = (a: number, b: number) => (Math.abs(b) > Math.abs(a) ? b : a);
      const worst = (_: number, n: number) =>
        worse(worse(errors[3 * n], errors[3 * n + 1]), errors[3 * n + 2]);
      tile.colours = { decoded: rgba, original: colours };
      tile.values.error = new Float64Array(height * width).map(worst);
      tile.errors = histogram;
    }
    this.tiles.push(tile);
  }
}
