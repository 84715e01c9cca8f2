// A table of weights and names, which the functions and the trees share. One row at a time takes
// the keyboard: the arrows move, Enter chooses, and in a tree Right and Left open and close.

/** @import { Func } from "./types.js" */
/** @import { Selection, Weights } from "./stacks.js" */
import { fittedName } from "../../../../folder/src/flame/script/names.js";
import { element } from "./dom.js";
import { figure, growth, signed } from "./figures.js";
import { percent } from "./format.js";
import { button, lettersIn } from "./widgets.js";

const WIDEST_INDENT = 14;
const TOGGLE_WIDTH = 20;
const CELL_PADDING = 18;

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {(weights: Weights) => number} value
 * @property {(weights: Weights) => HTMLElement} cell
 */

/**
 * @typedef {object} GridRow
 * @property {string} key It stays the same when the table is filled again.
 * @property {Func} func
 * @property {Weights} weights
 * @property {() => void} choose
 * @property {{depth: number, isOpen: boolean, toggle: (() => void) | null}} [branch]
 */

/**
 * @param {Selection} selection
 * @param {("self" | "total")[]} kinds
 * @returns {Column[]}
 */
export function weightColumns(selection, kinds) {
  const whole = Math.max(selection.stacks.total, selection.stacks.baseTotal);
  /** @type {(detail: string, main: string, weight: number) => HTMLElement} */
  const cell = (detail, main, weight) => {
    const made = element("td", "number", element("small", "muted", detail), element("span", "", main));
    made.style.setProperty("--share", `${(100 * Math.abs(weight)) / whole}%`);
    made.classList.toggle("shrunk", weight < 0);
    made.title = detail;
    return made;
  };
  return kinds.map((key) => {
    const [title, base] = /** @type {const} */ ({ self: ["Self", "baseSelf"], total: ["Total", "baseTotal"] })[key];
    /** @param {Weights} weights */
    const value = (weights) => weights[key] - weights[base];
    /** @param {Weights} weights */
    const share = (weights) => cell(figure(weights[key], selection), percent(weights[key], whole), weights[key]);
    /** @param {Weights} weights */
    const change = (weights) => {
      const sides = `${figure(weights[base], selection)} → ${figure(weights[key], selection)}`;
      const made = cell(sides, signed(value(weights), figure(Math.abs(value(weights)), selection)), value(weights));
      return Object.assign(made, { title: `${sides}, ${growth(weights[base], weights[key])}` });
    };
    return { key, title, value, cell: selection.profile.comparison ? change : share };
  });
}

export class Grid {
  #table;
  /** @type {GridRow[]} */
  #rows = [];
  #current = "";

  /** @param {HTMLTableElement} table */
  constructor(table) {
    this.#table = table;
    table.tabIndex = -1;
    table.createTHead().insertRow();
    table.createTBody().addEventListener("keydown", (event) => this.#press(event));
  }

  /**
   * @param {Column[]} columns
   * @param {GridRow[]} rows
   * @param {{title: string, text: (func: Func) => string} | null} last A column after the names.
   * @param {{key: string, isDescending: boolean, sortBy: (key: string) => void}} [order]
   */
  fill(columns, rows, last, order) {
    const [head, body] = [this.#table.rows[0], this.#table.tBodies[0]];
    const focused = document.activeElement;
    const [hadRow, hadHeading] = [body.contains(focused), [...head.cells].findIndex((cell) => cell.contains(focused))];
    const headings = [...columns, { key: "name", title: "Function" }, ...(last ? [{ key: "module", ...last }] : [])];
    head.replaceChildren(
      ...headings.map(({ key, title }, at) => {
        const label = order ? button(title, `Sort by ${title.toLowerCase()}`, () => order.sortBy(key)) : title;
        const heading = element("th", at < columns.length ? "number" : `${key}-column`, label);
        heading.dataset.key = key;
        if (order?.key === key) heading.ariaSort = order.isDescending ? "descending" : "ascending";
        return heading;
      }),
    );
    const width = head.cells[columns.length].clientWidth - CELL_PADDING;
    const deepest = rows.reduce((most, { branch }) => Math.max(most, branch?.depth ?? 0), 1);
    const layout = { width, letter: 1000 / lettersIn(1000), indent: Math.min(WIDEST_INDENT, (0.4 * width) / deepest) };
    this.#rows = rows;
    body.replaceChildren();
    for (const row of rows) {
      const cells = [...columns.map(({ cell }) => cell(row.weights)), nameCell(row, layout)];
      if (last)
        cells.push(
          Object.assign(element("td", "muted module-column", last.text(row.func)), { title: last.text(row.func) }),
        );
      body.append(this.#rowElement(row, cells));
    }
    const current =
      body.rows[
        Math.max(
          rows.findIndex(({ key }) => key === this.#current),
          0,
        )
      ];
    if (current) current.tabIndex = 0;
    if (hadRow) (current ?? this.#table).focus({ preventScroll: true });
    head.cells[hadHeading]?.querySelector("button")?.focus();
  }

  /** @param {Func | undefined} chosen */
  markChosen(chosen) {
    const { rows } = this.#table.tBodies[0];
    this.#rows.forEach(({ func }, at) => (rows[at].ariaSelected = `${func === chosen}`));
  }

  /**
   * @param {GridRow} row
   * @param {HTMLElement[]} cells
   */
  #rowElement(row, cells) {
    const made = element("tr", "", ...cells);
    made.tabIndex = -1;
    if (row.branch) made.ariaLevel = `${row.branch.depth + 1}`;
    if (row.branch?.toggle) made.ariaExpanded = `${row.branch.isOpen}`;
    made.addEventListener("focus", () => {
      this.#table.querySelector("tr[tabindex='0']")?.setAttribute("tabindex", "-1");
      made.tabIndex = 0;
      this.#current = row.key;
    });
    made.addEventListener("click", (/** @type {MouseEvent} */ { target }) => {
      if (target instanceof Element && target.matches(".toggle") && row.branch?.toggle) row.branch.toggle();
      // Dragging over a name is for copying it.
      else if (!made.contains(getSelection()?.anchorNode ?? null) || getSelection()?.isCollapsed) row.choose();
    });
    return made;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const rows = this.#rows;
    const at = rows.findIndex(({ key }) => key === this.#current);
    const { branch, choose } = rows[at];
    /** @param {number} place */
    const goTo = (place) => () => this.#table.tBodies[0].rows[place]?.focus();
    const caller = rows
      .slice(0, at)
      .map((row) => row.branch?.depth)
      .lastIndexOf((branch?.depth ?? 0) - 1);
    /** @type {Record<string, (() => void) | null | undefined>} */
    const actions = {
      ArrowUp: goTo(at - 1),
      ArrowDown: goTo(at + 1),
      Home: goTo(0),
      End: goTo(rows.length - 1),
      Enter: choose,
      ArrowRight: branch?.isOpen ? goTo(at + 1) : branch?.toggle,
      ArrowLeft: branch?.isOpen ? branch.toggle : goTo(caller),
    };
    if (event.key in actions) event.preventDefault();
    actions[event.key]?.();
  }
}

/**
 * @param {GridRow} row
 * @param {{width: number, letter: number, indent: number}} layout In pixels.
 */
function nameCell({ func, branch }, { width, letter, indent }) {
  const taken = branch ? branch.depth * indent + TOGGLE_WIDTH : 0;
  const cell = element("td", "name", fittedName(func, Math.max((width - taken) / letter, 8)));
  cell.title = func.name;
  if (branch) {
    const toggle = element("span", "toggle");
    toggle.style.marginLeft = `${branch.depth * indent}px`;
    cell.prepend(toggle);
  }
  return cell;
}
