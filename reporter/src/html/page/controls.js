// The controls that hold a setting of the view. They never keep a state of their own: a change goes
// to the view, and the view sets them all.

/** @import { ChangeView, Edit, View } from "./address.js" */
/** @import { Lane, Measure, Profile } from "./types.js" */
import { fittedName } from "../../../../folder/src/flame/script/names.js";
import { EDIT_KINDS } from "./address.js";
import { EDIT_WORDS } from "./details.js";
import { element } from "./dom.js";
import { percent } from "./format.js";
import { button, part, widget } from "./widgets.js";

const LONGEST_CHIP = 32;

/** The inputs whose `name` is a setting, and whose `value` it has while they are checked. */
const switches = () =>
  [...document.querySelectorAll("input")].filter(({ type }) => type === "checkbox" || type === "radio");

/**
 * @param {ChangeView} change
 * @param {(edit: Edit) => void} addEdit
 */
export function listenToControls(change, addEdit) {
  for (const input of switches()) {
    // A zoom names a path, which means nothing in a graph of another shape.
    const reset = input.name === "reverse" || input.name === "byThread" ? { zoom: "" } : {};
    input.addEventListener("change", () => change({ [input.name]: input.checked ? input.value : "", ...reset }));
  }
  for (const setting of ["event", "thread"]) {
    const select = widget(setting, HTMLSelectElement);
    select.addEventListener("change", () => change({ [setting]: select.value }));
  }
  const search = widget("search", HTMLInputElement);
  let isTyping = false;
  search.addEventListener("input", () => {
    change({ search: search.value }, isTyping ? "replace" : "push");
    isTyping = true;
  });
  search.addEventListener("blur", () => (isTyping = false));
  addEventListener("popstate", () => (isTyping = false));

  const [kind, pattern] = [widget("edit-kind", HTMLSelectElement), widget("edit-pattern", HTMLInputElement)];
  kind.append(...EDIT_KINDS.map((each) => new Option(EDIT_WORDS[each][0], each)));
  part("edit-form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (pattern.value.trim()) addEdit({ kind: EDIT_KINDS[kind.selectedIndex], pattern: pattern.value.trim() });
    pattern.value = "";
  });

  addEventListener("keydown", (event) => {
    if (event.target === search && event.key === "Escape") change({ search: "" });
    if (event.target === search || event.target === pattern) return;
    if (event.key === "Escape") change(event.target === part("plot") ? { time: "" } : { zoom: "" });
    if (event.key === "/") {
      event.preventDefault();
      search.focus();
      search.select();
    }
  });
}

/**
 * @param {Profile} profile
 * @param {Measure} measure
 * @param {Lane[]} threads Those of that measure.
 */
export function showChoices({ measures, lanes }, measure, threads) {
  const events = measures.filter((_, at) => lanes.some((lane) => lane.measure === at));
  widget("event", HTMLSelectElement).replaceChildren(...events.map(({ name }) => new Option(name, name)));
  const total = threads.reduce((sum, lane) => sum + lane.total, 0);
  const options = threads.map((lane) => new Option(`${lane.thread}: ${percent(lane.total, total)}`, lane.thread));
  widget("thread", HTMLSelectElement).replaceChildren(new Option("all threads", ""), ...options);
  part("clock").hidden = !measure.hasWaits;
}

/** @param {View} view One whose event and thread are among the choices. */
export function showSettings(view) {
  for (const input of switches()) input.checked = view[/** @type {keyof View} */ (input.name)] === input.value;
  widget("event", HTMLSelectElement).value = view.event;
  widget("thread", HTMLSelectElement).value = view.thread;
  const search = widget("search", HTMLInputElement);
  if (search.value !== view.search) search.value = view.search;
}

/**
 * @param {Profile} profile
 * @param {Edit[]} edits
 * @param {boolean[]} isMatched For each edit.
 * @param {ChangeView} change
 */
export function showEdits({ functions }, edits, isMatched, change) {
  const chips = edits.map((edit, at) => {
    const names = functions.find(({ name }) => name === edit.pattern) ?? { name: edit.pattern, parts: "" };
    const text = `${EDIT_WORDS[edit.kind][0]} ${fittedName(names, LONGEST_CHIP)}${isMatched[at] ? "" : " (matches nothing)"}`;
    const chip = button(text, `Undo: ${edit.kind} ${edit.pattern}`, () => {
      change({ edits: edits.filter((other) => other !== edit) });
      part("edit-kind").focus({ preventScroll: true });
    });
    chip.classList.toggle("unmatched", !isMatched[at]);
    return element("li", "", chip);
  });
  part("edits").replaceChildren(...chips);
}
