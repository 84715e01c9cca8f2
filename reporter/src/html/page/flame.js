// Draws the flame graph, with its root at the top, and zooms it. The canvas is only as tall as its
// window, and shows whichever rows are scrolled to, since a stack can be deeper than any canvas.

import { attachTooltip, byId, fillFitted, freshContext, placeOf, themed } from "./dom.js";
import { amountInFull, percent } from "./format.js";

const FLAME_ROW = 19;
const NARROWEST_BOX = 0.7;
const FEWEST_ROWS = 6;
/** By kind of code: the first hue, and how many follow. */
const HUES = { user: [8, 36], kernel: [192, 20], jit: [95, 40], wait: [235, 5] };

function hashOf(name) {
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 200); at++) hash = Math.imul(hash ^ name.charCodeAt(at), 16777619);
  return hash >>> 8;
}

/** Gives each box its colour in the current scheme. */
function palette(matches) {
  const tone = `${themed("--box-saturation")} ${themed("--box-lightness")}`;
  const [match, plain] = [themed("--match"), themed("--line")];
  return ({ id, frame }) => {
    const hues = HUES[frame.kind];
    if (matches?.[id]) return match;
    if (!hues) return plain;
    frame.hue ??= hues[0] + (hashOf(frame.name) % hues[1]);
    return `hsl(${frame.hue} ${tone})`;
  };
}

function rowUnder(row) {
  const next = [];
  for (const { box, x, width } of row) {
    let left = x;
    for (const child of box.children) {
      const childWidth = (width * child.weight) / box.weight;
      if (childWidth >= NARROWEST_BOX) next.push({ box: child, x: left, width: childWidth });
      left += childWidth;
    }
  }
  return next;
}

export class FlameGraph {
  #canvas = byId("flame");
  #window = byId("flame-window");
  #root = null;
  #focus = null;
  #measure = null;
  #matches = null;
  /** The rows that are laid out so far, each a list of boxes with their places. */
  #rows = [];

  constructor() {
    this.#canvas.addEventListener("click", (event) => this.#zoom(this.#boxAt(placeOf(event)) ?? this.#focus));
    this.#window.addEventListener("scroll", () => this.#paint());
    byId("unzoom").addEventListener("click", () => this.unzoom());
    attachTooltip(this.#canvas, (place) => this.#describe(this.#boxAt(place)));
  }

  /** Shows other boxes, zoomed to the same place if they have it. */
  show(root, measure) {
    this.#root = root;
    this.#measure = measure;
    this.#zoom(this.#focus ? root.counterpart(this.#focus) : root);
  }

  highlight(matches) {
    this.#matches = matches;
    this.#paint();
  }

  unzoom() {
    this.#zoom(this.#root);
  }

  redraw() {
    const width = this.#canvas.clientWidth;
    this.#rows = this.#focus.path.map((box) => [{ box, x: 0, width }]);
    this.#paint();
  }

  #zoom(box) {
    this.#focus = box;
    const [name, figures] = this.#describe(box);
    byId("focus").textContent = `${name}: ${figures}`;
    byId("unzoom").disabled = box === this.#root;
    this.redraw();
  }

  /** Lays out rows to well past what is scrolled to, so that there is always more to scroll. */
  #layOut() {
    const wanted = (this.#window.scrollTop + 2 * innerHeight) / FLAME_ROW;
    while (this.#rows.length < wanted) {
      const row = rowUnder(this.#rows.at(-1));
      if (row.length === 0) break;
      this.#rows.push(row);
    }
    byId("flame-extent").style.height = `${Math.max(this.#rows.length, FEWEST_ROWS) * FLAME_ROW}px`;
  }

  #paint() {
    this.#layOut();
    // The canvas must not hold its window open at the height that it had before.
    this.#canvas.style.height = "0";
    const { clientHeight, scrollTop } = this.#window;
    const context = freshContext(this.#canvas, clientHeight);
    const [colourOf, text] = [palette(this.#matches), themed("--text")];
    const focusDepth = this.#focus.path.length - 1;
    const first = Math.floor(scrollTop / FLAME_ROW);
    this.#rows.slice(first, first + clientHeight / FLAME_ROW + 2).forEach((row, at) => {
      const y = (first + at) * FLAME_ROW - scrollTop;
      context.globalAlpha = first + at < focusDepth ? 0.55 : 1;
      for (const { box, x, width } of row) {
        context.fillStyle = colourOf(box);
        context.fillRect(x, y, width > 3 ? width - 1 : width, FLAME_ROW - 1);
        context.fillStyle = text;
        fillFitted(context, box.frame.name, x + 4, y + FLAME_ROW / 2, width - 8);
      }
    });
  }

  #boxAt({ x, y }) {
    const row = this.#rows[Math.floor((y + this.#window.scrollTop) / FLAME_ROW)];
    return row?.find((placed) => x >= placed.x && x < placed.x + placed.width)?.box;
  }

  #describe(box) {
    if (!box) return null;
    const figures = `${percent(box.weight, this.#root.weight)}, ${amountInFull(box.weight, this.#measure)}`;
    return [box.frame.name, figures, box.frame.module];
  }
}
