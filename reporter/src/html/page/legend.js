// Says what the flame graph's colours mean.

/** @import { Selection, Weights } from "./stacks.js" */
import { element } from "./dom.js";
import { figureWithUnit } from "./figures.js";
import { hueOfKind } from "./graph-paint.js";
import { part } from "./widgets.js";

const KIND_NAMES = { user: "native", kernel: "kernel", jit: "JIT", script: "script", wait: "waiting" };

/**
 * @param {string} colour A value of CSS.
 * @param {string} text
 */
export function legendItem(colour, text) {
  const swatch = element("i", "swatch");
  swatch.style.background = colour;
  return element("span", "", swatch, text);
}

/**
 * In a comparison, returns the change that gets the full colour: the largest of any function.
 * @param {Selection} selection
 * @param {Weights[]} weights By function.
 */
export function showGraphLegend(selection, weights) {
  const { comparison, functions } = selection.profile;
  if (comparison) {
    const largest = weights.reduce((most, { self, baseSelf }) => Math.max(most, Math.abs(self - baseSelf)), 0);
    const most = figureWithUnit(largest, selection);
    const scale = legendItem("linear-gradient(to right, var(--shrunk), var(--line), var(--grown))", `+${most}`);
    part("graph-legend").replaceChildren(`Change in self: −${most}`, Object.assign(scale, { className: "scale" }));
    return largest;
  }
  const kinds = new Set(functions.filter(({ id }) => weights[id].total > 0).map(({ kind }) => kind));
  const present = Object.entries(KIND_NAMES).filter(([kind]) => kinds.has(kind));
  part("graph-legend").replaceChildren(
    ...present.map(([kind, name]) => legendItem(`hsl(${hueOfKind(kind, 14)} var(--tone))`, name)),
  );
  return null;
}
