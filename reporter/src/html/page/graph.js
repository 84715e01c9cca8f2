// The flame graph, with its root at the top: scrolling, zooming, and moving about by keyboard. The
// canvas is only as tall as its window, since a stack can be deeper than any canvas.

/** @import { ChangeView } from "./address.js" */
/** @import { Call } from "./calls.js" */
/** @import { Marks, Selection } from "./stacks.js" */
import { fittedName } from "../../../../folder/src/flame/script/names.js";
import { keyOf, keysIn } from "./address.js";
import { placeOf } from "./dom.js";
import { totalAndSelf, weightInWords } from "./figures.js";
import { GRAPH_ROW, paintGraph } from "./graph-paint.js";
import { GraphRows } from "./graph-rows.js";
import { addTooltip, lettersIn, part, widget } from "./widgets.js";

const FEWEST_ROWS = 6;
/** A row whose boxes are all narrower than this has nothing to read. */
const READABLE_BOX = 24;

/**
 * @typedef {object} Scene
 * @property {Selection} selection
 * @property {Call} root
 * @property {string} shape It changes when the graph is turned round or split.
 * @property {string} zoom
 * @property {"total" | "baseTotal"} size
 * @property {number | null} largestChange In a comparison, the change that gets the full colour.
 * @property {Marks | null} found
 * @property {Marks | null} chosen
 */

export class FlameGraph {
  #canvas = widget("flame", HTMLCanvasElement);
  #window = part("flame-window");
  #change;
  /** @type {{scene: Scene, focus: Call, rows: GraphRows} | null} */
  #shown = null;
  /** @type {Call | null} The box that the keyboard is on. */
  #cursor = null;
  /** The box that is being zoomed to is on the screen, and must stay where it is. */
  #isPicking = false;
  #leastHeight = 0;
  /** @type {GraphRows | null} */
  #wholeRows = null;

  /** @param {ChangeView} change */
  constructor(change) {
    this.#change = change;
    this.#canvas.addEventListener("click", (event) => this.#pick(this.#callAt(event)));
    this.#window.addEventListener("scroll", () => this.#paint());
    this.#window.addEventListener("keydown", (event) => this.#press(event));
    this.#window.addEventListener("blur", () => this.#moveCursor(null));
    part("unzoom").addEventListener("click", () => change({ zoom: "" }));
    addTooltip(this.#canvas, (event) => {
      const call = this.#callAt(event);
      if (!call || !this.#shown) return undefined;
      return { name: call.func.name, lines: [...totalAndSelf(call, this.#shown.scene.selection), call.func.module] };
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    const last = this.#shown?.scene;
    const { call: focus, isFound } = scene.root.follow(keysIn(scene.zoom));
    const rows = this.#rowsOf(focus, scene);
    this.#shown = { scene, focus, rows };
    if (scene.root !== last?.root) this.#cursor = null;
    widget("unzoom", HTMLButtonElement).disabled = scene.zoom === "";
    const lacksChosen = scene.chosen && isFound && scene.zoom && focus.markedWeight(scene.chosen) === 0;
    part("zoom-note").textContent = !isFound
      ? "The zoomed box is not in this selection, so its nearest caller is shown."
      : lacksChosen
        ? "The chosen function is not under the zoomed box."
        : "";
    this.#readOut(this.#cursor ?? focus);

    const { scrollTop, clientHeight } = this.#window;
    const hasMoved = scene.zoom !== last?.zoom || scene.shape !== last.shape;
    if (this.#isPicking) this.#leastHeight = scrollTop + clientHeight;
    else if (hasMoved || scene.root !== last.root) this.#leastHeight = 0;
    if (this.#isPicking) return this.#paint();
    const marks = [scene.chosen !== last?.chosen && scene.chosen, scene.found !== last?.found && scene.found];
    const target = hasMoved && scene.zoom + (last?.zoom ?? "") !== "" ? null : marks[0] || marks[1];
    this.#scrollTo(hasMoved ? (rows.focusDepth - 2) * GRAPH_ROW : scrollTop);
    if (target && !target.functions[focus.func.id]) this.#reveal(rows.depthOf(target));
    else if (scene.root !== last?.root) this.#leaveEmptiness(rows);
    this.#paint();
  }

  /**
   * The whole graph has the most boxes, and is returned to often, so its rows are kept.
   * @param {Call} focus
   * @param {Scene} scene
   */
  #rowsOf(focus, { root, size }) {
    const [kept, width] = [this.#wholeRows, this.#canvas.clientWidth];
    const { call, width: keptWidth } = kept?.rows[0].boxes[0] ?? {};
    if (focus !== root) return new GraphRows(focus, width, size);
    if (kept && call === root && keptWidth === width && kept.size === size) return kept;
    return (this.#wholeRows = new GraphRows(root, width, size));
  }

  /** @param {number} top */
  #scrollTo(top) {
    this.#extend(top);
    this.#window.scrollTop = top;
  }

  /** @param {number} depth */
  #reveal(depth) {
    const { scrollTop, clientHeight } = this.#window;
    const y = depth * GRAPH_ROW;
    if (y < scrollTop || y + GRAPH_ROW > scrollTop + clientHeight) this.#scrollTo(y - 0.7 * clientHeight);
  }

  /** @param {GraphRows} rows */
  #leaveEmptiness(rows) {
    let depth = Math.ceil(this.#window.scrollTop / GRAPH_ROW);
    while (depth > 0 && !rows.at(depth)?.boxes.some(({ width }) => width >= READABLE_BOX)) depth--;
    this.#reveal(depth);
  }

  /**
   * Makes room for rows to well past `top`, so that there is always more to scroll.
   * @param {number} top
   */
  #extend(top) {
    if (!this.#shown) return;
    const { rows } = this.#shown;
    rows.at(Math.ceil((top + innerHeight) / GRAPH_ROW));
    const height = Math.max(Math.max(rows.rows.length, FEWEST_ROWS) * GRAPH_ROW, this.#leastHeight);
    part("flame-extent").style.height = `${height}px`;
  }

  #paint() {
    if (!this.#shown) return;
    this.#extend(this.#window.scrollTop);
    // The canvas must not hold its window open at the height that it had before.
    this.#canvas.style.height = "0";
    paintGraph(this.#canvas, this.#shown.rows, this.#window, { ...this.#shown.scene, cursor: this.#cursor });
  }

  /** @param {Call} call */
  #readOut({ func, total, baseTotal }) {
    if (!this.#shown) return;
    const [name, figures] = [part("focus-name"), part("focus-figures")];
    figures.textContent = `: ${weightInWords(total, baseTotal, this.#shown.scene.selection)}`;
    name.textContent = fittedName(func, Math.max(lettersIn(part("focus").clientWidth - figures.offsetWidth), 8));
    name.title = func.name;
  }

  /** @param {MouseEvent} event */
  #callAt(event) {
    const { x, y } = placeOf(event);
    const row = this.#shown?.rows.at(Math.floor((y + this.#window.scrollTop) / GRAPH_ROW));
    return row?.boxes.find((box) => x >= box.x && x < box.x + box.width)?.call;
  }

  /**
   * Zooms to a box, and chooses its function.
   * @param {Call | undefined} call
   */
  #pick(call) {
    if (!call) return;
    const keys = call.path.slice(1).map(({ func }) => keyOf(func));
    this.#isPicking = true;
    this.#change({ zoom: keys.join("."), chosen: call.func.id < 0 ? "" : keyOf(call.func) });
    this.#isPicking = false;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (!this.#shown || event.altKey || event.ctrlKey || event.metaKey) return;
    const { focus, rows } = this.#shown;
    const call = this.#cursor ?? focus;
    const depth = call.path.length - 1;
    const boxes = rows.at(depth)?.boxes ?? [];
    const place = boxes.findIndex((box) => box.call === call);
    const under = (rows.at(depth + 1)?.boxes ?? []).filter((box) => box.call.parent === call);
    /** @type {Record<string, Call | null | undefined>} */
    const moves = {
      ArrowUp: call.parent,
      ArrowDown: under.sort((a, b) => b.width - a.width)[0]?.call,
      ArrowLeft: boxes[place - 1]?.call,
      ArrowRight: boxes[place + 1]?.call,
    };
    if (event.key === "Enter") this.#pick(call);
    else if (event.key in moves) this.#moveCursor(moves[event.key] ?? call);
    else return;
    event.preventDefault();
  }

  /** @param {Call | null} call */
  #moveCursor(call) {
    if (!this.#shown || call === this.#cursor) return;
    this.#cursor = call;
    this.#readOut(call ?? this.#shown.focus);
    if (call) this.#reveal(call.path.length - 1);
    this.#paint();
  }
}
