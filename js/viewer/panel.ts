// One picture of the plane, with its axes and its colour bar.
import { type Axis, axisBottom, axisLeft } from "d3-axis";
import { type ScaleLinear, scaleLinear } from "d3-scale";
import { type Selection, select } from "d3-selection";
import { type Colouring, imageOf, shadesOf } from "./colours.js";
import { formatNumber, type Ruler } from "./coordinates.js";
import { copyOf, find } from "./dom.js";
import type { Layer, Pair, Tile } from "./tiles.js";

export const MARGIN = { left: 64, right: 14, top: 6, bottom: 40 };
const BAR_HEIGHT = 12;
const TICK_SPACING: Pair<number> = [50, 80];
const LABEL_SPACING = 150;

export type Scale = ScaleLinear<number, number>;
type Group = Selection<SVGGElement, unknown, null, undefined>;

export interface Frame {
  /** From cells to pixels, for the rows and the columns. */
  scales: Pair<Scale>;
  /** In CSS pixels. */
  size: Pair<number>;
  rulers: Pair<Ruler | undefined>;
  /** Whether the values are drawn as a line, upwards. */
  isLine: boolean;
}

/** An axis of values, with as many digits as tell its ticks apart. */
export function valueAxis(make: typeof axisLeft, scale: Scale, count: number): Axis<number> {
  const axis = make(scale) as Axis<number>;
  return axis.ticks(Math.max(count, 2)).tickFormat((it) => formatNumber(it, 10));
}

export class Panel {
  readonly element = copyOf("panel");
  readonly canvas = find<HTMLCanvasElement>("canvas.cells", this.element);

  constructor(
    readonly layer: Layer,
    title: string,
  ) {
    find("h2", this.element).textContent = title;
    this.element.dataset.layer = layer;
  }

  /** `backdrop` shows until the tiles have come. */
  draw(frame: Frame, tiles: Tile[], backdrop: Tile[], colouring: Colouring, units?: string): void {
    const [height, width] = frame.size;
    const { left, right, top, bottom } = MARGIN;
    const svg = select(find<SVGSVGElement>("svg.axes", this.element));
    svg.attr("width", left + width + right).attr("height", top + height + bottom);
    Object.assign(this.canvas.style, {
      left: `${left}px`,
      top: `${top}px`,
      width: `${width}px`,
      height: `${height}px`,
    });
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    const context = this.canvas.getContext("2d");
    if (!context) throw new Error("the browser gave no canvas");
    context.fillStyle = getComputedStyle(document.body).backgroundColor;
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);

    const upright = svg
      .select<SVGGElement>(".upright")
      .attr("transform", `translate(${left - 1},${top})`);
    const across = svg
      .select<SVGGElement>(".across")
      .attr("transform", `translate(${left},${top + height})`);
    upright.select(".title").attr("transform", `translate(${14 - left},${height / 2}) rotate(-90)`);
    across
      .select(".title")
      .attr("x", width / 2)
      .attr("y", bottom - 6);
    drawRuler(across, 1, frame);
    if (frame.isLine) {
      const scale = scaleLinear(colouring.range, [height - 2, 2]);
      upright
        .call(valueAxis(axisLeft, scale, height / TICK_SPACING[0]))
        .select(".title")
        .text(units ?? "");
      this.drawLine(context, tiles.length ? tiles : backdrop, frame.scales[1], scale);
    } else {
      drawRuler(upright, 0, frame);
      for (const tile of [...backdrop, ...tiles]) this.drawTile(context, tile, frame, colouring);
    }
    this.drawBar(width, colouring, frame.isLine ? undefined : units);
  }

  private drawTile(
    context: CanvasRenderingContext2D,
    tile: Tile,
    frame: Frame,
    colouring: Colouring,
  ) {
    const pixelOf = (side: number, cell: number) => frame.scales[side](cell) * devicePixelRatio;
    const [[top, bottom], [left, right]] = tile.ends.map((ends, side) =>
      ends.map((cell) => Math.round(pixelOf(side, cell))),
    );
    const [down, across] = tile.levels.map(
      (level, side) => pixelOf(side, 2 ** level) - pixelOf(side, 0),
    );
    context.save();
    context.beginPath();
    context.rect(left, top, right - left, bottom - top);
    context.clip();
    context.clearRect(left, top, right - left, bottom - top);
    context.imageSmoothingEnabled = Boolean(tile.colours) && across < 1;
    context.imageSmoothingQuality = "high";
    // A tile's last pixels may stand for fewer cells than the others, and the clip cuts them short.
    context.setTransform(
      across,
      0,
      0,
      down,
      pixelOf(1, tile.ends[1][0]),
      pixelOf(0, tile.ends[0][0]),
    );
    context.drawImage(imageOf(tile, this.layer, colouring), 0, 0);
    context.restore();
  }

  private drawLine(context: CanvasRenderingContext2D, tiles: Tile[], across: Scale, upward: Scale) {
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.strokeStyle = getComputedStyle(this.canvas).color;
    context.lineJoin = "bevel";
    context.beginPath();
    let reached = -1;
    for (const { ends, levels, values } of tiles.toSorted((a, b) => a.ends[1][0] - b.ends[1][0])) {
      const spans = values[this.layer] ?? [];
      for (let n = 0, at = ends[1][0]; n < spans.length; n += 2, at += 2 ** levels[1]) {
        if (!Number.isFinite(spans[n])) continue;
        const stop = Math.min(at + 2 ** levels[1], ends[1][1]);
        context[at === reached ? "lineTo" : "moveTo"](across(at), upward(spans[n]));
        context.lineTo(across(stop), upward(spans[n + 1]));
        reached = stop;
      }
    }
    context.stroke();
  }

  /** There is none without `units`. */
  private drawBar(width: number, { map, range }: Colouring, units?: string): void {
    const bar = find("div.bar", this.element);
    bar.hidden = units === undefined;
    const shades = find<HTMLCanvasElement>("canvas", bar);
    Object.assign(shades.style, {
      left: `${MARGIN.left}px`,
      width: `${width}px`,
      height: `${BAR_HEIGHT}px`,
    });
    shades.getContext("2d")?.putImageData(new ImageData(shadesOf(map), shades.width), 0, 0);
    select(find<SVGSVGElement>("svg", bar))
      .attr("width", MARGIN.left + width + MARGIN.right)
      .select<SVGGElement>("g")
      .attr("transform", `translate(${MARGIN.left},${BAR_HEIGHT})`)
      .call(valueAxis(axisBottom, scaleLinear(range, [0, width]), width / TICK_SPACING[1]))
      .select(".title")
      .attr("x", width / 2)
      .attr("y", 32)
      .text(units ?? "");
  }
}

function drawRuler(group: Group, side: number, { scales, size, rulers }: Frame): void {
  const { title = "", values, label } = rulers[side] ?? {};
  // Ticks stand at the cells' centres.
  const indices = scaleLinear(
    scales[side].domain().map((it) => it - 0.5),
    scales[side].range(),
  );
  const [low, high] = indices.domain().sort((a, b) => a - b);
  const make = side ? axisBottom : axisLeft;
  const count = size[side] / (label ? LABEL_SPACING : TICK_SPACING[side]);
  group.select(".title").text(title);
  if (values) {
    const first = Math.min(Math.max(Math.floor(low), 0), values.length - 2);
    const last = Math.min(Math.max(Math.ceil(high), first + 1), values.length - 1);
    const near = values.subarray(first, last + 1);
    const scale = scaleLinear(
      near,
      Array.from(near, (_, n) => indices(first + n)),
    );
    const ends = indices.range().map(scale.invert);
    // Uneven levels would crowd their ticks.
    let latest = Number.NEGATIVE_INFINITY;
    const isApart = (tick: number) => {
      if (Math.abs(scale(tick) - latest) < TICK_SPACING[side] / 3) return false;
      latest = scale(tick);
      return true;
    };
    const ticks = scaleLinear(ends, [0, 1]).ticks(Math.max(count, 2)).filter(isApart);
    group.call(valueAxis(make, scale, count).tickValues(ticks));
  } else {
    const ticks = indices.ticks(Math.max(count, 1.5)).filter(Number.isInteger);
    group.call(valueAxis(make, indices, count).tickValues(ticks));
    if (label)
      group.selectAll<SVGTextElement, number>(".tick text").each(async function (index) {
        this.textContent = (await label(Math.abs(index)).catch(() => "")).replace(/ 00:00:00$/, "");
      });
  }
  // Dates are too long to lie across the margin.
  const turned = label && !side ? "translate(-16,0) rotate(-90)" : null;
  group
    .selectAll(".tick text")
    .attr("transform", turned)
    .attr("text-anchor", turned && "middle");
  group.select(".domain").remove();
}
