// Puts words and numbers to a variable's cells.
import type { Box, Coordinate, Variable } from "./model.js";
import type { Pool } from "./pool.js";

const LONGEST_AXIS = 2 ** 20; // cells, whose coordinates are read for its ticks
// In CF's words, and in NumPy's.
const MILLISECONDS: Record<string, number> = {
  ...{ day: 864e5, hour: 36e5, minute: 6e4, second: 1e3 },
  ...{ D: 864e5, h: 36e5, m: 6e4, s: 1e3, ms: 1, us: 1e-3, ns: 1e-6 },
};
const SINCE =
  /^(day|hour|minute|second|[mun]s|[Dhms])s? since (\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?):(\d\d?)(?::([\d.]+))?)?(?: ?(?:Z|UTC))?(?: \((?:standard|(?:proleptic_)?gregorian)\))?$/;
const FIRST_GREGORIAN_YEAR = 1583;

export function formatNumber(value: number, digits = 7): string {
  if (Number.isNaN(value)) return "missing";
  if (Number.isSafeInteger(value) && Math.abs(value) < 10 ** (digits + 6)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e9
    ? rounded.toExponential()
    : String(rounded);
}

/** With as many digits as it takes to tell a float32, and otherwise all that a double has. */
export function formatExactly(value: number): string {
  const isEnough = (digits: number) => Math.fround(Number(value.toPrecision(digits))) === value;
  const text = formatNumber(value, [6, 7, 8, 9].find(isEnough) ?? 15);
  return Math.abs(value) > 2 ** 53 && Math.abs(value) <= 2 ** 64 ? `about ${text}` : text;
}

export function withUnits(text: string, units: string): string {
  return units && units !== "1" && text !== "missing" ? `${text} ${units}` : text;
}

/** Only where JavaScript's calendar is the file's. */
export function asDate(value: number, units: string): string | undefined {
  const [, unit, ...fields] = SINCE.exec(units) ?? [];
  const [year, month, ...rest] = fields.map((it) => Number(it ?? 0));
  const date = new Date(Date.UTC(year, month - 1, ...rest) + value * MILLISECONDS[unit]);
  if (!(Math.min(year, date.getUTCFullYear()) >= FIRST_GREGORIAN_YEAR)) return undefined;
  return date
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z/, "");
}

/** How one side of the plane is labelled. */
export interface Ruler {
  title: string;
  /** At the cells' centres; they rise or fall throughout. Without them, ticks are indices. */
  values?: Float64Array;
  /** In the place of numbers, for times and text. */
  label?: (index: number) => Promise<string>;
  /** Whether the first cell is at the bottom, if the side is upright. */
  rises: boolean;
}

export class Coordinates {
  private readonly labels = new Map<string, Promise<string>>();

  constructor(
    private readonly variable: Variable,
    private readonly pool: Pool,
  ) {}

  /** The one that varies along this axis alone. */
  along(axis: number): Coordinate | undefined {
    return this.variable.coordinates.find(({ axes }) => `${axes}` === `${axis}`);
  }

  /** At a cell of the variable. */
  label(coordinate: Coordinate, cell: number[]): Promise<string> {
    const box: Box = coordinate.axes.map((axis) => [cell[axis], cell[axis] + 1]);
    const key = `${coordinate.name} ${box}`;
    const label = this.labels.get(key) ?? this.readLabel(coordinate, box);
    if (box.length < 2) this.labels.set(key, label);
    return label;
  }

  async ruler(axis: number): Promise<Ruler> {
    const { dims, grid } = this.variable;
    const own = this.along(axis);
    const plain = { title: `${dims[axis]} (index)`, rises: await this.northIsLast(axis) };
    if (!own || grid.shape[axis] > LONGEST_AXIS) return plain;
    const values = own.grid && (await this.pool.run("readBox", own.grid, [[0, grid.shape[axis]]]));
    const rises = !values || values[0] < values[values.length - 1];
    if (own.labels || SINCE.test(own.units)) {
      const label = (index: number) =>
        this.label(
          own,
          dims.map(() => index),
        );
      return { title: own.name, label, rises };
    }
    const isOrdered = values?.every(
      (it, n) => !n || (rises ? it > values[n - 1] : it < values[n - 1]),
    );
    if (!isOrdered || grid.shape[axis] < 2) return plain;
    const title = own.units && own.units !== "1" ? `${own.name} (${own.units})` : own.name;
    // Depths and pressures grow downwards.
    const isDownward = own.positive
      ? own.positive.toLowerCase() === "down"
      : /^(h?Pa|mbar|millibars?)$/.test(own.units) || /depth/i.test(own.name);
    return { title, values, rises: rises !== isDownward };
  }

  /** On a curved grid. Where nothing tells, rows run down as in a picture. */
  private async northIsLast(axis: number): Promise<boolean> {
    const { coordinates, grid } = this.variable;
    const latitude = coordinates.find((it) => it.axes.includes(axis) && /north/i.test(it.units));
    if (!latitude?.grid) return Boolean(this.variable.rises);
    const line: Box = latitude.axes.map((it) => {
      const middle = grid.shape[it] >> 1;
      return it === axis ? [0, Math.min(grid.shape[it], LONGEST_AXIS)] : [middle, middle + 1];
    });
    const values = (await this.pool.run("readBox", latitude.grid, line)).filter(Number.isFinite);
    return values[0] < values[values.length - 1];
  }

  private async readLabel({ labels, grid, units }: Coordinate, box: Box): Promise<string> {
    if (labels || !grid) return (await fetch(`${labels}?box=${box.flat()}`)).text();
    const [value] = await this.pool.run("readBox", grid, box);
    return asDate(value, units) ?? withUnits(formatNumber(value), units);
  }
}
