// The panel of the chosen function: its whole name, the edits that it offers, its callers and its callees.

/** @import { ChangeView, Edit } from "./address.js" */
/** @import { Selection, Weights } from "./stacks.js" */
/** @import { Func } from "./types.js" */
import { shortForms } from "../../../../folder/src/flame/script/names.js";
import { callsAround } from "./calls.js";
import { element } from "./dom.js";
import { totalAndSelf } from "./figures.js";
import { showSource } from "./source.js";
import { TreeTable } from "./tree-table.js";
import { button, part } from "./widgets.js";

/** @type {Record<Edit["kind"], [string, string]>} */
export const EDIT_WORDS = {
  hide: ["Hide", "Give its time to its callers"],
  "hide-module": ["Hide module", "Give the time of its whole module to the callers"],
  ignore: ["Ignore", "Drop the samples that have it"],
  root: ["Root", "Start stacks here, and drop the others"],
  prune: ["Prune", "End stacks here"],
};

export class Details {
  #callers;
  #callees;
  #addEdit;

  /**
   * @param {ChangeView} change
   * @param {(edit: Edit) => void} addEdit
   */
  constructor(change, addEdit) {
    this.#callers = new TreeTable("callers", change, ["total"], Infinity);
    this.#callees = new TreeTable("callees", change, ["total"], Infinity);
    this.#addEdit = addEdit;
    part("unchoose").addEventListener("click", () => change({ chosen: "" }));
  }

  /**
   * @param {Selection} selection
   * @param {Func | undefined} func
   * @param {Weights[]} weights By function.
   */
  show(selection, func, weights) {
    part("chosen").hidden = !func;
    part("none-chosen").hidden = Boolean(func);
    if (!func) return;
    const [short] = shortForms(func);
    part("chosen-short").textContent = short;
    Object.assign(part("chosen-name"), { textContent: func.name, title: func.name, hidden: short === func.name });
    const lines = [...totalAndSelf(weights[func.id], selection), func.module].filter(Boolean);
    part("chosen-figures").replaceChildren(...lines.map((line) => element("span", "", line)));
    const kinds = /** @type {Edit["kind"][]} */ (Object.keys(EDIT_WORDS));
    const edits = kinds.map((kind) => ({ kind, pattern: kind === "hide-module" ? func.module : func.name }));
    const buttons = edits
      .filter(({ pattern }) => pattern)
      .map((edit) => button(...EDIT_WORDS[edit.kind], () => this.#addEdit(edit)));
    const focused = [...part("chosen-edits").children].findIndex((each) => each === document.activeElement);
    part("chosen-edits").replaceChildren(...buttons);
    buttons[focused]?.focus();
    showSource(selection, func);
  }

  /**
   * @param {Selection} selection
   * @param {Func} func
   * @param {string} toggled
   * @param {(func: Func) => void} choose
   */
  showCalls(selection, func, toggled, choose) {
    const { callers, callees } = callsAround(selection, func);
    this.#callers.show(selection, callers, toggled, choose);
    this.#callees.show(selection, callees, toggled, choose);
  }
}
