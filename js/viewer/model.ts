// What the page knows of a file. `boundpack view` sends this as JSON; otherwise the page works it out.

/** Where an array's stored values are. */
export type Store =
  | { kind: "stream"; source: string | Blob | Uint8Array }
  /** A stream for each chunk, at the URL followed by the chunk's numbers. */
  | { kind: "chunks"; url: string; separator: string; fill: number | null; shards?: Shards }
  /** The server reads them, and sends doubles. */
  | { kind: "values"; url: string }
  /** A Zarr array with other codecs. */
  | { kind: "zarr"; url: string };

export interface Shards {
  /** How many chunks one has along each axis. */
  counts: number[];
  indexFirst: boolean;
  checksumBytes: number;
}

/** From stored values to physical ones. */
export interface Meaning {
  scale: number;
  offset: number;
  /** The stored values of missing cells, and the ends beyond which cells are missing too. */
  marks: number[];
  limits: [number | null, number | null];
  /** What to add to a negative value of a type that is unsigned in truth. */
  wrap?: number;
}

export interface Grid {
  /** Unique within a file. */
  id: string;
  shape: number[];
  chunks: number[];
  store: Store;
  meaning: Meaning;
  /** The URLs of trained models. */
  models?: string[];
}

export interface Coordinate {
  name: string;
  units: string;
  /** Which of the variable's axes each of its own is. */
  axes: number[];
  /** CF's attribute: whether its values grow "up" or "down". */
  positive: string;
  /** Absent for text. */
  grid?: Grid;
  /** The URL at which the server words a value, as a date or as text. */
  labels?: string;
}

export interface Variable {
  name: string;
  title: string;
  units: string;
  dims: string[];
  /** The axes to show first: the upward one, if there are two, and the one across. */
  plane: number[];
  /** Whether the first row is at the bottom, where no coordinate tells. */
  rises?: boolean;
  coordinates: Coordinate[];
  grid: Grid;
  original?: Grid;
  bound: string;
  /** The most that any value may have changed, if the bound says. */
  limit?: number;
  /** Of a fitted image, which is decoded whole. Its grid has a last axis of three colours, and any alpha. */
  picture?: string | Blob;
}

export interface Catalogue {
  name: string;
  variables: Variable[];
}

/** What `boundpack view` says. The page describes a lone stream or picture by itself. */
export interface Served {
  name: string;
  error?: string;
  variables?: Variable[];
  file?: { url: string; models: string[]; original?: Grid; coordinates: Coordinate[] };
}

/** A start and a stop for each axis. */
export type Box = [number, number][];
