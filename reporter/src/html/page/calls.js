// Merged calls: the boxes of the flame graph, and the rows of the tree tables. A call works out its
// children when they are first asked for, so the work follows the screen and not the profile's size.

/** @import { Func } from "./types.js" */
/** @import { Marks, Selection, Stacks } from "./stacks.js" */
import { keyOf } from "./address.js";
import { placeIn } from "./stacks.js";

/**
 * @param {string} name
 * @returns {Func}
 */
function groupNamed(name) {
  return { id: -1, name, module: "", kind: "", parts: "" };
}

export class Call {
  /** @type {Call[] | null} */
  #children = null;
  self = 0;
  total = 0;
  baseSelf = 0;
  baseTotal = 0;

  /**
   * @param {Call | null} parent
   * @param {Func} func
   */
  constructor(parent, func) {
    this.parent = parent;
    this.func = func;
  }

  get children() {
    return (this.#children ??= this.findChildren().filter((call) => call.total + call.baseTotal > 0));
  }

  /** It is cheaper to know than the children are. */
  get hasChildren() {
    return this.total + this.baseTotal > this.self + this.baseSelf;
  }

  /** @returns {Call[]} */
  findChildren() {
    return [];
  }

  /**
   * The weight of its stacks that have a marked function here or further from the root.
   * @param {Marks} marks
   * @returns {number}
   */
  markedWeight(marks) {
    return this.children.reduce((sum, child) => sum + child.markedWeight(marks), 0);
  }

  /** The calls from the root down to this one. */
  get path() {
    /** @type {Call[]} */
    const path = [this];
    for (let call = this.parent; call; call = call.parent) path.push(call);
    return path.reverse();
  }

  /**
   * The call that `keys` lead to, or the last one on the way that is there.
   * @param {string[]} keys
   */
  follow(keys) {
    /** @type {Call} */
    let call = this;
    for (const key of keys) {
      const child = call.children.find(({ func }) => keyOf(func) === key);
      if (!child) return { call, isFound: false };
      call = child;
    }
    return { call, isFound: true };
  }
}

/** Some nodes of one function, with their callees under it. */
class Callees extends Call {
  /** @type {{node: number, from: number, to: number}[]} Each with the places of its stacks. */
  #spans = [];

  /**
   * @param {Call | null} parent
   * @param {Func} func
   * @param {Selection} selection
   * @param {Stacks} stacks
   */
  constructor(parent, func, selection, stacks) {
    super(parent, func);
    this.selection = selection;
    this.stacks = stacks;
  }

  /**
   * The node's stacks are known to lie from `low` up to `high`.
   * @param {number} node
   */
  add(node, low = 0, high = this.stacks.nodes.length) {
    const { stacks } = this;
    const from = placeIn(stacks.nodes, node, low, high);
    const to = placeIn(stacks.nodes, this.selection.tree.end[node], from, high);
    if (from === to) return this;
    this.#spans.push({ node, from, to });
    this.total += stacks.sums[to] - stacks.sums[from];
    this.baseTotal += stacks.baseSums[to] - stacks.baseSums[from];
    if (stacks.nodes[from] === node) {
      this.self += stacks.weights[from];
      this.baseSelf += stacks.bases[from];
    }
    return this;
  }

  findChildren() {
    const { selection, stacks } = this;
    const { callee, end } = selection.tree;
    /** @type {Map<number, Callees>} */
    const calls = new Map();
    for (const { node, from, to } of this.#spans) {
      for (let child = node + 1; child < end[node]; child = end[child]) {
        const id = callee[child];
        const call = calls.get(id) ?? new Callees(this, selection.profile.functions[id], selection, stacks);
        calls.set(id, call.add(child, from, to));
      }
    }
    return [...calls.values()].sort((a, b) => a.func.id - b.func.id);
  }

  /** @param {Marks} marks */
  markedWeight(marks) {
    let weight = 0;
    for (const { node } of this.#spans) {
      const { total, baseTotal } = marks.weightsIn(this.stacks, node);
      weight += total + baseTotal;
    }
    return weight;
  }
}

/** A function with its callers under it. */
class Callers extends Call {
  /** @type {number[]} Three numbers for each stack: the node of its next caller, its weight and its base. */
  #rest = [];

  /**
   * @param {Call | null} parent
   * @param {Func} func
   * @param {Selection} selection
   */
  constructor(parent, func, selection) {
    super(parent, func);
    this.selection = selection;
  }

  /**
   * @param {number} caller
   * @param {number} weight
   * @param {number} base
   */
  add(caller, weight, base) {
    this.#rest.push(caller, weight, base);
    this.self = this.total += weight;
    this.baseSelf = this.baseTotal += base;
    return this;
  }

  get hasChildren() {
    return this.#rest.some((node, at) => at % 3 === 0 && node > 0);
  }

  findChildren() {
    const [rest, { selection }] = [this.#rest, this];
    const { callee, parent } = selection.tree;
    /** @type {Map<number, Callers>} */
    const calls = new Map();
    for (let at = 0; at < rest.length; at += 3) {
      if (rest[at] === 0) continue;
      const id = callee[rest[at]];
      const call = calls.get(id) ?? new Callers(this, selection.profile.functions[id], selection);
      calls.set(id, call.add(parent[rest[at]], rest[at + 1], rest[at + 2]));
    }
    return [...calls.values()].sort((a, b) => b.total - a.total || a.func.id - b.func.id);
  }

  /** @param {Marks} marks */
  markedWeight(marks) {
    if (marks.functions[this.func.id]) return this.total + this.baseTotal;
    const rest = this.#rest;
    let weight = 0;
    for (let at = 0; at < rest.length; at += 3) if (marks.covers(rest[at])) weight += rest[at + 1] + rest[at + 2];
    return weight;
  }
}

/**
 * @param {Call | null} parent
 * @param {string} name
 * @param {Selection} selection
 * @param {Stacks} stacks
 * @param {boolean} isReversed
 */
function callOfStacks(parent, name, selection, stacks, isReversed) {
  if (!isReversed) return new Callees(parent, groupNamed(name), selection, stacks).add(0);
  const call = new Callers(parent, groupNamed(name), selection);
  stacks.nodes.forEach((node, at) => call.add(node, stacks.weights[at], stacks.bases[at]));
  return call;
}

/**
 * @param {Selection} selection
 * @param {{isReversed: boolean, isByThread: boolean}} shape
 * @returns {Call}
 */
export function rootCall(selection, { isReversed, isByThread }) {
  if (!isByThread) return callOfStacks(null, "all", selection, selection.stacks, isReversed);
  const root = new Call(null, groupNamed("all"));
  root.total = selection.stacks.total;
  root.findChildren = () =>
    selection.lanes.map((lane) => callOfStacks(root, lane.thread, selection, selection.stacksOf([lane]), isReversed));
  return root;
}

/**
 * A function's callers and its callees, merged over all its outermost calls.
 * @param {Selection} selection
 * @param {Func} func
 * @returns {{callers: Call, callees: Call}}
 */
export function callsAround(selection, func) {
  const { stacks, tree } = selection;
  const [callers, callees] = [new Callers(null, func, selection), new Callees(null, func, selection, stacks)];
  for (const node of selection.outermostCalls(func.id)) {
    const { total, baseTotal } = callees;
    callees.add(node);
    callers.add(tree.parent[node], callees.total - total, callees.baseTotal - baseTotal);
  }
  return { callers, callees };
}
