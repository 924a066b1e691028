// One variable on the page: its panels, which zoom and pan together.
import { scaleLinear } from "d3-scale";
import { pointer, select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity } from "d3-zoom";
import { type Colouring, rangeOf } from "./colours.js";
import { showAxisChoice, showSliders } from "./controls.js";
import { Coordinates, formatNumber, type Ruler } from "./coordinates.js";
import { find, showMessage } from "./dom.js";
import { joinErrors } from "./errors.js";
import { Histogram } from "./histogram.js";
import type { Variable } from "./model.js";
import { type Frame, MARGIN, Panel, type Scale } from "./panel.js";
import { Picture } from "./picture.js";
import { type Source, TiledPlane } from "./plane.js";
import type { Pool } from "./pool.js";
import { Readout } from "./readout.js";
import type { Pair, Tile } from "./tiles.js";

const TWO_COLUMNS = 760; // pixels of width
// Milliseconds between drawings while tiles come, and more for each that a drawing has.
const REST = 250;
const REST_A_TILE = 2;
const LEAST_SIDE = 140;
const CLOSEST_CELLS = 4; // that the deepest zoom shows along the longer side

export class Scene {
  private readonly source: Source;
  private readonly coordinates: Coordinates;
  private readonly readout: Readout;
  private readonly panels: Panel[];
  private readonly histogram?: Histogram;
  private readonly zoom = zoom<HTMLCanvasElement, unknown>();
  private readonly index: number[];
  private axes: Pair<number> = [-1, -1];
  private rulers: Pair<Ruler | undefined> = [undefined, undefined];
  private rulerFailure?: string;
  private unready = 0; // rulers that are being read
  private transform = zoomIdentity;
  private size: Pair<number> = [1, 1];
  private pointed?: number[];
  private backdrop: Tile[] = [];
  private range: [number, number] = [0, 1];
  private isScheduled = false;
  private restsUntil = 0; // from drawing for a tile that has come
  private wakeUp?: ReturnType<typeof setTimeout>;
  private isClosed = false;

  constructor(
    private readonly variable: Variable,
    pool: Pool,
  ) {
    const { grid, original, picture, plane } = variable;
    this.index = grid.shape.map(() => 0);
    this.source = new (picture ? Picture : TiledPlane)(variable, pool, () => this.takeTile());
    this.coordinates = new Coordinates(variable, pool);
    this.readout = new Readout(variable, this.source, this.coordinates);
    this.panels = original
      ? [
          new Panel("original", "Original"),
          new Panel("decoded", "Decoded"),
          new Panel("error", "Decoded minus original"),
        ]
      : [new Panel("decoded", "")];
    this.histogram = original && new Histogram();
    find("#panels").replaceChildren(
      ...[...this.panels, this.histogram].flatMap((it) => it?.element ?? []),
    );
    find("#colours").hidden = Boolean(picture);
    this.zoom.on("zoom", ({ transform }: D3ZoomEvent<HTMLCanvasElement, unknown>) => {
      this.transform = transform;
      for (const { canvas } of this.panels) select(canvas).property("__zoom", transform);
      this.update();
    });
    for (const { canvas } of this.panels)
      select(canvas)
        .call(this.zoom)
        .on("pointermove pointerdown", (event: PointerEvent) => this.pointAt(pointer(event)));
    void this.showPlane([plane.at(-2) ?? -1, plane.at(-1) ?? grid.shape.length - 1]);
  }

  /** A factor of 0 shows the whole plane. */
  zoomBy(factor: number): void {
    const first = select(this.panels[0].canvas);
    if (factor) this.zoom.scaleBy(first, factor);
    else this.zoom.transform(first, zoomIdentity);
  }

  /** Fits the panels to the window, and keeps the same cells in view. */
  layOut(): void {
    const [rows, columns] = this.lengths;
    const panels = find("#panels");
    const abreast = this.histogram && panels.clientWidth >= TWO_COLUMNS ? 2 : 1;
    const room = Math.max(panels.clientWidth / abreast - MARGIN.left - MARGIN.right, LEAST_SIDE);
    const tallest = Math.max(
      this.histogram ? (innerHeight - 480) / 2 : innerHeight - 300,
      1.8 * LEAST_SIDE,
    );
    // Cells are square, unless that would leave a sliver.
    const cell = Math.min(room / columns, tallest / rows);
    const isSliver = Math.min(rows, columns) * cell < Math.min(LEAST_SIDE, room / 4);
    const size = (
      isSliver ? [Math.min(tallest, room * 0.6), room] : [rows * cell, columns * cell]
    ).map(Math.floor);
    const { x, y, k } = this.transform;
    const moved = zoomIdentity
      .translate((x * size[1]) / this.size[1], (y * size[0]) / this.size[0])
      .scale(k);
    this.size = size as Pair<number>;
    panels.style.gridTemplateColumns = `repeat(${abreast}, max-content)`;
    const extent: Pair<[number, number]> = [
      [0, 0],
      [size[1], size[0]],
    ];
    this.zoom
      .extent(extent)
      .translateExtent(extent)
      .scaleExtent([1, Math.max(rows, columns, CLOSEST_CELLS) / CLOSEST_CELLS]);
    this.zoom.transform(select(this.panels[0].canvas), moved);
  }

  redraw(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    requestAnimationFrame(() => {
      this.isScheduled = false;
      if (!this.isClosed) this.draw();
    });
  }

  close(): void {
    this.isClosed = true;
    this.source.close();
    this.readout.clear();
  }

  /** Drawing takes time from decoding, so tiles that come close together are drawn together. */
  private takeTile(): void {
    clearTimeout(this.wakeUp);
    const rest = this.restsUntil - performance.now();
    if (rest > 0 && this.source.pending) this.wakeUp = setTimeout(() => this.takeTile(), rest);
    else {
      this.restsUntil = performance.now() + REST + REST_A_TILE * this.source.tiles.length;
      this.redraw();
    }
  }

  private get lengths(): number[] {
    return this.axes.map((axis) => this.variable.grid.shape[axis] ?? 1);
  }

  private get frame(): Frame {
    const [[rows, columns], [height, width]] = [this.lengths, this.size];
    const isLine = this.axes[0] < 0;
    const upright = scaleLinear(this.rulers[0]?.rises ? [rows, 0] : [0, rows], [0, height]);
    const across = this.transform.rescaleX(scaleLinear([0, columns], [0, width]));
    const scales: Pair<Scale> = [isLine ? upright : this.transform.rescaleY(upright), across];
    return { scales, size: this.size, rulers: this.rulers, isLine };
  }

  private async showPlane(axes: Pair<number>): Promise<void> {
    this.axes = axes;
    this.rulers = [undefined, undefined];
    this.rulerFailure = undefined;
    this.backdrop = [];
    this.transform = zoomIdentity;
    showAxisChoice(this.variable, axes, (chosen) => this.showPlane(chosen));
    showSliders(this.variable, axes, this.index, this.coordinates, () => {
      this.update();
      if (this.pointed) this.showCell(this.pointed);
    });
    this.pointed = undefined;
    this.readout.clear();
    this.unready++;
    this.layOut();
    const rulerOf = (axis: number) =>
      this.coordinates.ruler(axis).catch((error: Error): Ruler => {
        this.rulerFailure = `The coordinates cannot be read: ${error.message}`;
        return { title: `${this.variable.dims[axis]} (index)`, rises: false };
      });
    const rulers = await Promise.all(axes.map((axis) => (axis < 0 ? undefined : rulerOf(axis))));
    this.unready--;
    if (axes === this.axes) this.rulers = rulers as Pair<Ruler | undefined>;
    this.update();
  }

  private update(): void {
    if (this.isClosed) return;
    const ends = this.frame.scales.map((scale, side) => {
      const [low, high] = scale.domain().sort((a, b) => a - b);
      return [Math.max(Math.floor(low), 0), Math.min(Math.ceil(high), this.lengths[side])];
    }) as Pair<[number, number]>;
    const pixels = this.size.map((it) => it * devicePixelRatio) as Pair<number>;
    this.source.show({ axes: this.axes, index: this.index, ends, pixels });
    document.body.ariaBusy = "true";
    this.redraw();
  }

  private pointAt([x, y]: [number, number]): void {
    const cell = [...this.index];
    this.frame.scales.forEach((scale, side) => {
      const at = Math.floor(scale.invert([y, x][side]));
      if (this.axes[side] >= 0)
        cell[this.axes[side]] = Math.min(Math.max(at, 0), this.lengths[side] - 1);
    });
    this.showCell(cell);
  }

  /** The same place in the plane that is shown now. */
  private showCell(cell: number[]): void {
    this.pointed = cell.map((at, axis) => (this.axes.includes(axis) ? at : this.index[axis]));
    void this.readout.show(this.pointed);
  }

  private colouring(tiles: Tile[], isLine: boolean): Colouring {
    this.range = rangeOf(tiles, isLine) ?? this.range;
    const range = ["#lowest", "#highest"].map((id, end) => {
      const input = find<HTMLInputElement>(id);
      input.placeholder = formatNumber(this.range[end], 5);
      return Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : this.range[end];
    }) as [number, number];
    const map = find<HTMLSelectElement>("#map").value as Colouring["map"];
    return { map, range: range[0] === range[1] ? this.range : range };
  }

  private draw(): void {
    const { frame, source, variable } = this;
    const { units, limit } = variable;
    // Nothing is drawn before it is known which way is up.
    const tiles = this.unready ? [] : source.tiles;
    const pending = source.pending + this.unready;
    const backdrop = pending ? this.backdrop : [];
    if (!pending) this.backdrop = tiles;
    const colouring = this.colouring(pending && backdrop.length ? [] : tiles, frame.isLine);
    const errors = joinErrors((tiles.length ? tiles : backdrop).flatMap((it) => it.errors ?? []));
    const reach = Math.max(errors.largest, limit ?? 0) || 1;
    for (const panel of this.panels)
      if (panel.layer === "error")
        panel.draw(frame, tiles, backdrop, { map: "blue to red", range: [-reach, reach] }, units);
      else panel.draw(frame, tiles, backdrop, colouring, variable.picture ? undefined : units);
    this.histogram?.draw(errors, this.size, units, limit);
    this.showFacts(pending);
    showMessage(source.failure ?? this.rulerFailure);
    document.body.ariaBusy = String(pending > 0);
    if (tiles.length && !performance.getEntriesByName("first picture").length)
      performance.mark("first picture");
  }

  private showFacts(pending: number): void {
    const { title, bound, grid, dims } = this.variable;
    const sizes = [...this.source.sizes.values()];
    const [before, after] = [0, 1].map((side) => sizes.reduce((sum, it) => sum + it[side], 0));
    const chunks = grid.shape.reduce(
      (all, length, axis) => all * Math.ceil(length / grid.chunks[axis]),
      1,
    );
    const which = sizes.length < chunks ? ` in the ${sizes.length} of ${chunks} chunks seen` : "";
    const facts = [
      title,
      grid.shape.map((length, axis) => `${dims[axis]} ${length}`).join(" × "),
      bound,
      after ? `ratio ${formatNumber(before / after, 3)}${which}` : "",
      grid.store.kind === "values" ? "read by the server" : "",
    ];
    find("#facts").textContent = facts.filter(Boolean).join(" · ");
    find("#progress").textContent = pending ? `decoding, ${pending} to go` : "";
  }
}
