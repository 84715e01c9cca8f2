// Calls as a table whose rows open and close, the heaviest first: the call tree, callers and callees.

/** @import { ChangeView } from "./address.js" */
/** @import { Call } from "./calls.js" */
/** @import { GridRow } from "./grid.js" */
/** @import { Selection } from "./stacks.js" */
/** @import { Func } from "./types.js" */
import { hashText, keyOf, keysIn } from "./address.js";
import { counted } from "./format.js";
import { Grid, weightColumns } from "./grid.js";
import { noWeights } from "./stacks.js";
import { widget } from "./widgets.js";

/** A call lists this many children, and then a row that stands for the others. */
const LISTED_CHILDREN = 15;
/** No deeper row is open at first. */
const DEEPEST_OPEN = 200;

/** @param {Call} call */
const bulk = ({ total, baseTotal }) => Math.max(total, baseTotal);

/** @param {Call[]} calls */
function summed(calls) {
  const sum = noWeights();
  for (const key of /** @type {const} */ (["self", "total", "baseSelf", "baseTotal"])) {
    for (const call of calls) sum[key] += call[key];
  }
  return sum;
}

export class TreeTable {
  #id;
  #change;
  #kinds;
  #openShare;

  /**
   * @param {string} id
   * @param {ChangeView} change
   * @param {("self" | "total")[]} kinds The columns.
   * @param {number} openShare Rows with this share of the root are open at first.
   */
  constructor(id, change, kinds, openShare) {
    this.grid = new Grid(widget(id, HTMLTableElement));
    this.#id = id;
    this.#change = change;
    this.#kinds = kinds;
    this.#openShare = openShare;
  }

  /**
   * @param {Selection} selection
   * @param {Call} root Its children are the first level.
   * @param {string} toggledRows
   * @param {(func: Func) => void} choose
   */
  show(selection, root, toggledRows, choose) {
    const toggled = keysIn(toggledRows);
    /** @param {string} key */
    const toggler = (key) => () => {
      const keys = toggled.includes(key) ? toggled.filter((other) => other !== key) : [...toggled, key];
      this.#change({ toggled: keys.join(".") }, "replace");
    };
    /** @type {{row: GridRow, call: Call | null}[]} Stacks are too deep for recursion. */
    const waiting = [];
    /** @type {(caller: Call, callerKey: string, depth: number) => void} */
    const addChildren = (caller, callerKey, depth) => {
      const children = [...caller.children].sort((a, b) => bulk(a) - bulk(b) || b.func.id - a.func.id);
      const othersKey = hashText(callerKey);
      if (children.length > LISTED_CHILDREN + 1 && !toggled.includes(othersKey)) {
        const others = children.splice(0, children.length - LISTED_CHILDREN);
        const func = { id: -1, name: `[${counted(others.length, "other")}]`, module: "", kind: "", parts: "" };
        const branch = { depth, isOpen: false, toggle: toggler(othersKey) };
        waiting.push({
          row: { key: othersKey, func, weights: summed(others), choose: branch.toggle, branch },
          call: null,
        });
      }
      for (const call of children) {
        const { func } = call;
        const key = hashText(`${callerKey}.${keyOf(func)}`);
        const isHeavy = bulk(call) >= this.#openShare * bulk(root) && depth < DEEPEST_OPEN;
        const toggle = call.hasChildren ? toggler(key) : null;
        const branch = { depth, isOpen: toggle !== null && isHeavy !== toggled.includes(key), toggle };
        waiting.push({ row: { key, func, weights: call, choose: () => choose(func), branch }, call });
      }
    };
    addChildren(root, `${this.#id}.${keyOf(root.func)}`, 0);
    const rows = [];
    for (let next = waiting.pop(); next; next = waiting.pop()) {
      const { row, call } = next;
      rows.push(row);
      if (call && row.branch?.isOpen) addChildren(call, row.key, row.branch.depth + 1);
    }
    this.grid.fill(weightColumns(selection, this.#kinds), rows, null);
  }
}
