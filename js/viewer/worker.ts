// Decodes off the page's thread.
import { open } from "boundpack";
import { readBox, readOverview, type Sizes } from "./cells.js";
import { errorsOf } from "./errors.js";
import { envelope, shrink, sizeOf, type Tile, type TileRequest } from "./tiles.js";

async function readTile(request: TileRequest): Promise<Tile> {
  const { grid, original, box, axes, ends, levels } = request;
  const sizes: Sizes = new Map();
  const tile: Tile = { ends, levels, size: sizeOf(request), values: {}, sizes };
  const isTransposed = axes[0] > axes[1];
  const byAxis = box.map((_, axis) => levels[axes.indexOf(axis)] ?? 0);
  const isLine = axes[0] < 0;
  const pixelsOf = (cells: Float64Array, keep: "mean" | "extreme") =>
    isLine ? envelope(cells, tile) : shrink(cells, tile, isTransposed, keep);
  // Errors and a line's peaks are those of the cells themselves.
  const overview = original || isLine ? undefined : await readOverview(grid, box, byAxis, sizes);
  if (overview) {
    const [height, width] = tile.size;
    const pixels = shrink(
      overview,
      {
        ends: [
          [0, height],
          [0, width],
        ],
        levels: [0, 0],
      },
      isTransposed,
      "mean",
    );
    return { ...tile, values: { decoded: pixels } };
  }
  const [after, before] = await Promise.all([
    readBox(grid, box, sizes),
    original && readBox(original, box),
  ]);
  tile.values.decoded = pixelsOf(after, "mean");
  if (before) {
    const [errors, histogram] = errorsOf(after, before);
    tile.values.original = pixelsOf(before, "mean");
    tile.values.error = pixelsOf(errors, "extreme");
    tile.errors = histogram;
  }
  return tile;
}

const jobs = { readTile, readBox };
export type Jobs = typeof jobs;

/** Libraries wrap the cause. */
function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause = error.cause instanceof Error ? messageOf(error.cause) : "";
  return error.message.includes(cause) ? error.message : `${error.message}: ${cause}`;
}

// This loads the WebAssembly while the page is busy with other things. A job will tell of any fault.
open(new Uint8Array()).catch(() => {});

self.onmessage = async ({ data: { id, name, inputs } }) => {
  try {
    const job = jobs[name as keyof Jobs] as (...inputs: unknown[]) => Promise<unknown>;
    self.postMessage({ id, result: await job(...inputs) });
  } catch (error) {
    self.postMessage({ id, error: messageOf(error) });
  }
};
