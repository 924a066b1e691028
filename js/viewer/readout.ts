// Says what is under the pointer.
import { asDate, type Coordinates, formatExactly, formatNumber, withUnits } from "./coordinates.js";
import { find } from "./dom.js";
import type { Variable } from "./model.js";
import type { Source } from "./plane.js";

export class Readout {
  private wanted?: number[];
  private isBusy = false;
  private clearings = 0;

  constructor(
    private readonly variable: Variable,
    private readonly source: Source,
    private readonly coordinates: Coordinates,
  ) {}

  clear(): void {
    this.wanted = undefined;
    this.clearings++;
    find("#readout").textContent =
      "Point at a cell for its value. Scroll to zoom, and drag to pan.";
  }

  /** A cell is decoded exactly, whatever the zoom. Those that the pointer only passes are skipped. */
  async show(cell: number[]): Promise<void> {
    this.wanted = cell;
    if (this.isBusy) return;
    this.isBusy = true;
    for (let next: number[] | undefined = cell; next; next = this.wanted) {
      this.wanted = undefined;
      const clearings = this.clearings;
      const said = await this.describe(next).catch((error: Error) => error.message);
      if (clearings === this.clearings) find("#readout").textContent = said;
    }
    this.isBusy = false;
  }

  private async describe(cell: number[]): Promise<string> {
    const { coordinates, units, picture } = this.variable;
    const places = coordinates
      .filter((it) => it.axes.length)
      .map(
        async (it) => `${it.name} ${await this.coordinates.label(it, cell).catch(() => "unknown")}`,
      );
    const [decoded, original] = await this.source.valuesAt(cell);
    const amounts = (values: number[]) =>
      asDate(values[0], units) ?? withUnits(values.map(formatExactly).join(" "), units);
    const said = [amounts(decoded)];
    if (original) {
      const errors = decoded.map((it, n) => it - original[n]);
      said.push(`original ${amounts(original)}`);
      if (errors.every(Number.isFinite))
        said.push(withUnits(`error ${errors.map((it) => formatNumber(it, 4)).join(" ")}`, units));
    }
    const index = `[${(picture ? cell.slice(0, 2) : cell).join(", ")}]`;
    return `${said.join(", ")} at ${[...(await Promise.all(places)), index].join(", ")}`;
  }
}
