// Paints the rows of the flame graph that are scrolled to.

/** @import { Call } from "./calls.js" */
/** @import { GraphRows } from "./graph-rows.js" */
/** @import { Marks } from "./stacks.js" */
import { fittedName } from "../../../../folder/src/flame/script/names.js";
import { themed } from "./dom.js";
import { markedSlivers } from "./graph-rows.js";
import { blankCanvas } from "./widgets.js";

export const GRAPH_ROW = 19;

/** @type {Record<string, [number, number] | undefined>} By kind of code: the first hue, and how many follow. */
const HUES = { user: [8, 36], kernel: [192, 20], jit: [70, 25], script: [120, 35], wait: [235, 5] };

/** @typedef {{found: Marks | null, chosen: Marks | null, largestChange: number | null, cursor: Call | null}} Colouring */

/**
 * @param {string} kind
 * @param {number} variant Any whole number.
 */
export function hueOfKind(kind, variant) {
  const hues = HUES[kind];
  return hues ? hues[0] + (variant % hues[1]) : null;
}

/** @param {Colouring} colouring */
function palette({ found, chosen, largestChange }) {
  const [tone, match, choice, plain, grown, shrunk] = [
    "--tone",
    "--match",
    "--chosen",
    "--line",
    "--grown",
    "--shrunk",
  ].map(themed);
  /** @type {string[]} By hue. A canvas parses a string that it has seen before much faster. */
  const colours = [];
  /** @param {Call} call */
  const ofBox = ({ func, self, baseSelf }) => {
    if (largestChange !== null) {
      const strength = self === baseSelf ? 0 : 15 + 85 * Math.min(1, Math.abs(self - baseSelf) / largestChange);
      return `color-mix(in srgb, ${self > baseSelf ? grown : shrunk} ${Math.round(strength)}%, ${plain})`;
    }
    const hue = hueOfKind(func.kind, Math.imul(func.id, 0x9e3779b1) >>> 16);
    return hue ? (colours[hue] ??= `hsl(${hue} ${tone})`) : plain;
  };
  return {
    ofBox,
    marks: /** @type {const} */ ([
      [chosen, choice],
      [found, match],
    ]),
  };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {GraphRows} rows
 * @param {{scrollTop: number, clientHeight: number}} visible
 * @param {Colouring} colouring
 */
export function paintGraph(canvas, rows, { scrollTop, clientHeight }, colouring) {
  const context = blankCanvas(canvas, clientHeight);
  const [{ ofBox, marks }, text] = [palette(colouring), themed("--text")];
  for (let depth = Math.floor(scrollTop / GRAPH_ROW); depth * GRAPH_ROW < scrollTop + clientHeight; depth++) {
    const [row, y] = [rows.at(depth), depth * GRAPH_ROW - scrollTop];
    if (!row) break;
    context.globalAlpha = depth < rows.focusDepth ? 0.6 : 1;
    for (const { call, x, width } of row.boxes) {
      const mark = marks.find((pair) => pair[0]?.functions[call.func.id]);
      // In a comparison the colour is the result, so a mark takes only the box's edge.
      const markHeight = colouring.largestChange === null ? GRAPH_ROW - 1 : 4;
      const inner = width > 3 ? width - 1 : width;
      context.fillStyle = ofBox(call);
      context.fillRect(x, y, inner, GRAPH_ROW - 1);
      if (mark) {
        context.fillStyle = mark[1];
        context.fillRect(x, y + GRAPH_ROW - 1 - markHeight, inner, markHeight);
      }
      if (width < 6 + context.letterWidth && call !== colouring.cursor) continue;
      context.fillStyle = context.strokeStyle = text;
      const label = fittedName(call.func, (width - 6) / context.letterWidth);
      if (label) context.fillText(label, x + 3, y + GRAPH_ROW / 2, width - 6);
      context.lineWidth = 2;
      if (call === colouring.cursor) context.strokeRect(x + 1, y + 1, Math.max(inner - 2, 1), GRAPH_ROW - 3);
    }
    for (const [marked, colour] of marks) {
      context.fillStyle = colour;
      for (const x of marked ? markedSlivers(row, marked) : []) context.fillRect(x, y, 1.5, GRAPH_ROW - 1);
    }
  }
}
