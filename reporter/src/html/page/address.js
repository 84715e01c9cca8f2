// The view, which is all that the user has chosen, and its place in the page's address. Everything
// is drawn from the view alone, so a reload, a copied link and Back show the same.

/** @import { Func } from "./types.js" */

/** Each is a parameter of the address, and is left out of it while it is empty. */
const PLAIN_VIEW = {
  event: "",
  thread: "",
  /** "cpu" leaves the waits out. */
  clock: "",
  /** The selected range, as two numbers of milliseconds. */
  time: "",
  search: "",
  reverse: "",
  byThread: "",
  /** "before" gives the boxes of a comparison their old widths. */
  widths: "",
  /** The keys of the functions that lead to the zoomed box, joined by dots. */
  zoom: "",
  /** The key of the chosen function. */
  chosen: "",
  /** "tree" shows the call tree in place of the functions. */
  table: "",
  sort: "",
  /** The rows of trees that were opened or closed, joined by dots. */
  toggled: "",
  /** How many functions and how many threads are listed, if more than at first. */
  rows: "",
  tracks: "",
  collapse: "",
};

export const EDIT_KINDS = /** @type {const} */ (["hide", "hide-module", "ignore", "root", "prune"]);

/** @typedef {{kind: typeof EDIT_KINDS[number], pattern: string}} Edit */
/** @typedef {typeof PLAIN_VIEW & {edits: Edit[]}} View */
/** @typedef {(changes: Partial<View>, history?: "push" | "replace") => void} ChangeView */

const SETTINGS = /** @type {(keyof typeof PLAIN_VIEW)[]} */ (Object.keys(PLAIN_VIEW));

/** @returns {View} */
export function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const edits = [...parameters].flatMap(([name, pattern]) =>
    EDIT_KINDS.filter((kind) => kind === name).map((kind) => ({ kind, pattern })),
  );
  const view = { ...PLAIN_VIEW, edits };
  for (const setting of SETTINGS) view[setting] = parameters.get(setting) ?? "";
  return view;
}

/**
 * @param {View} view
 * @param {"push" | "replace"} manner Whether Back returns to the view before this one.
 */
export function writeView(view, manner) {
  const parameters = new URLSearchParams();
  for (const setting of SETTINGS) if (view[setting]) parameters.set(setting, view[setting]);
  for (const { kind, pattern } of view.edits) parameters.append(kind, pattern);
  if (`${parameters}` === location.hash.slice(1)) return;
  const address = `${location.href.split("#")[0]}#${parameters}`;
  history[manner === "push" ? "pushState" : "replaceState"](null, "", address);
}

/** @param {string} list A setting that is joined by dots. */
export function keysIn(list) {
  return list.split(".").filter(Boolean);
}

/**
 * 40 bits of hash.
 * @param {string} text
 */
export function hashText(text) {
  let [low, high] = [0x811c9dc5, 0x2545f491];
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ text.charCodeAt(at), 0x5bd1e995);
  }
  return ((high >>> 24) * 2 ** 32 + (low >>> 0)).toString(36);
}

/**
 * The function that has this key. One that was clicked has its key already, and then no name needs hashing.
 * @param {Func[]} functions
 * @param {string} key
 */
export function functionWithKey(functions, key) {
  return functions.find((func) => func.key === key) ?? functions.find((func) => keyOf(func) === key);
}

/**
 * How an address names a function. It is short, and holds when the page is made again from a new recording.
 * @param {Func} func
 */
export function keyOf(func) {
  return (func.key ??= hashText(`${func.name}\t${func.module}\t${func.kind}`));
}
