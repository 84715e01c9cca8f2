// The table of functions: sorted, narrowed by the search, and shown a page at a time.

/** @import { ChangeView, View } from "./address.js" */
/** @import { Selection, Weights } from "./stacks.js" */
/** @import { Func } from "./types.js" */
import { keyOf } from "./address.js";
import { counted } from "./format.js";
import { Grid, weightColumns } from "./grid.js";
import { part, widget } from "./widgets.js";

const FIRST_ROWS = 100;

export class FunctionTable {
  grid = new Grid(widget("functions", HTMLTableElement));
  #change;

  /** @param {ChangeView} change */
  constructor(change) {
    this.#change = change;
  }

  /**
   * @param {Selection} selection
   * @param {Weights[]} weights By function.
   * @param {Uint8Array | null} matches
   * @param {View} view
   * @param {(func: Func) => void} choose
   */
  show(selection, weights, matches, view, choose) {
    const { functions, comparison } = selection.profile;
    const columns = weightColumns(selection, ["self", "total"]);
    const last = {
      title: comparison ? "Verdict" : "Module",
      text: (/** @type {Func} */ { id, module }) => (comparison ? (comparison.verdicts[id] ?? "") : module),
    };
    // Numbers start from the largest, and names from A. A minus turns the order round.
    const [key, isTurned] = [view.sort.replace(/^-/, "") || "self", view.sort.startsWith("-")];
    const column = columns.find((each) => each.key === key);
    /** @param {Func} func */
    const rank = (func) => (column ? -column.value(weights[func.id]) : key === "module" ? last.text(func) : func.id);
    const listed = functions
      .filter(({ id }) => weights[id].total + weights[id].baseTotal > 0 && (!matches || matches[id]))
      .map((func) => ({ func, rank: rank(func), weights: weights[func.id] }))
      .sort(
        (a, b) => (isTurned ? -1 : 1) * (+(a.rank > b.rank) - +(a.rank < b.rank)) || b.weights.total - a.weights.total,
      );
    const shown = Math.max(Number(view.rows) || 0, FIRST_ROWS);
    const rows = listed
      .slice(0, shown)
      .map((row) => ({ ...row, key: keyOf(row.func), choose: () => choose(row.func) }));
    /** @param {string} next */
    const sortBy = (next) => this.#change({ sort: next === key && !isTurned ? `-${next}` : next });
    this.grid.fill(columns, rows, last, { key, isDescending: Boolean(column) !== isTurned, sortBy });
    part("more").hidden = listed.length <= shown;
    part("more").onclick = () => this.#change({ rows: `${2 * shown}` }, "replace");
    part("count").textContent = counted(listed.length, matches ? "matching function" : "function");
  }
}
