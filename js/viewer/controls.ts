// The choice of a plane, and a slider for each other axis.
import type { Coordinates } from "./coordinates.js";
import { copyOf, find } from "./dom.js";
import type { Variable } from "./model.js";
import type { Pair } from "./tiles.js";

/** Changes `index` as they move. */
export function showSliders(
  { dims, grid, picture }: Variable,
  axes: Pair<number>,
  index: number[],
  coordinates: Coordinates,
  moved: () => void,
): void {
  const stepped = [...dims.keys()].filter(
    (axis) => !picture && !axes.includes(axis) && grid.shape[axis] > 1,
  );
  const sliders = stepped.map((axis) => {
    const element = copyOf("slider");
    const input = find<HTMLInputElement>("input", element);
    find("span", element).textContent = dims[axis];
    input.max = String(grid.shape[axis] - 1);
    input.value = String(index[axis]);
    const own = coordinates.along(axis);
    const describe = async () => {
      const at = index[axis];
      const label = own && (await coordinates.label(own, index).catch(() => ""));
      if (at === index[axis])
        find("output", element).textContent = label ? `${label} [${at}]` : `${at}`;
    };
    input.oninput = () => {
      index[axis] = input.valueAsNumber;
      moved();
      void describe();
    };
    void describe();
    return element;
  });
  find("#sliders").replaceChildren(...sliders);
}

export function showAxisChoice(
  { dims, grid, picture }: Variable,
  axes: Pair<number>,
  chosen: (axes: Pair<number>) => void,
): void {
  const long = [...dims.keys()].filter((axis) => grid.shape[axis] > 1);
  find("#plane").hidden = Boolean(picture) || long.length < 2;
  ["#upright", "#across"].forEach((id, side) => {
    const menu = find<HTMLSelectElement>(id);
    menu.replaceChildren(
      ...long.map((axis) => new Option(dims[axis], `${axis}`, false, axis === axes[side])),
    );
    menu.onchange = () => {
      const axis = Number(menu.value);
      const other = axis === axes[1 - side] ? axes[side] : axes[1 - side];
      chosen(side ? [other, axis] : [axis, other]);
    };
  });
}
