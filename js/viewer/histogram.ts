// The errors in view, as a histogram with the bound beside it.
import { axisBottom, axisLeft } from "d3-axis";
import { scaleLinear } from "d3-scale";
import { select } from "d3-selection";
import { formatNumber, withUnits } from "./coordinates.js";
import { copyOf, find } from "./dom.js";
import { BINS, type Errors } from "./errors.js";
import { MARGIN, valueAxis } from "./panel.js";

export class Histogram {
  readonly element = copyOf("histogram");

  draw(errors: Errors, [height, width]: number[], units: string, limit?: number): void {
    const { reach, bins, count, largest, sum, squares, unlike } = errors;
    const shown = 1.08 * (Math.max(largest, limit ?? 0) || 1);
    const x = scaleLinear([-shown, shown], [0, width]).clamp(true);
    const y = scaleLinear([0, Math.max(...bins, 1)], [height, 0]).nice();
    const edge = (bin: number) =>
      x(Math.min(Math.max(((2 * bin) / BINS - 1) * reach, -largest), largest));
    const svg = select(find<SVGSVGElement>("svg", this.element))
      .attr("width", MARGIN.left + width + MARGIN.right)
      .attr("height", MARGIN.top + height + MARGIN.bottom)
      .select("g")
      .attr("transform", `translate(${MARGIN.left},${MARGIN.top})`);
    svg
      .select(".bins")
      .selectAll("rect")
      .data([...bins.keys()].filter((bin) => bins[bin]))
      .join("rect")
      .attr("x", edge)
      .attr("width", (bin) => Math.max(edge(bin + 1) - edge(bin), 1))
      .attr("y", (bin) => Math.min(y(bins[bin]), height - 1))
      .attr("height", (bin) => Math.max(height - y(bins[bin]), 1));
    svg
      .select(".limits")
      .attr("d", limit ? `M${x(-limit)} 0v${height}M${x(limit)} 0v${height}` : "");
    svg
      .select<SVGGElement>(".upright")
      .call(axisLeft(y).ticks(height / 50, "~s"))
      .select(".title")
      .attr("transform", `translate(${14 - MARGIN.left},${height / 2}) rotate(-90)`);
    svg
      .select<SVGGElement>(".across")
      .attr("transform", `translate(0,${height})`)
      .call(valueAxis(axisBottom, x, width / 90))
      .select(".title")
      .attr("x", width / 2)
      .attr("y", MARGIN.bottom - 6)
      .text(`error${units && ` (${units})`}${limit ? "; the bound is dashed" : ""}`);
    const amount = (value: number) => withUnits(formatNumber(value, 4), units);
    const said = count
      ? [
          `largest ${amount(largest)}`,
          `RMSE ${amount(Math.sqrt(squares / count))}`,
          `mean ${amount(sum / count)}`,
        ]
      : [];
    said.push(`${count.toLocaleString("en")} values in and around the view`);
    if (unlike) said.push(`${unlike.toLocaleString("en")} missing or infinite on one side alone`);
    find("p", this.element).textContent = said.join(", ");
  }
}
