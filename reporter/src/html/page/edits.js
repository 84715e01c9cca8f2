// Makes the stack edits on the tree, in the order and by the rules of profile/src/edit/rules.rs.

/** @import { Edit } from "./address.js" */
/** @import { Func, Profile, Tree } from "./types.js" */
import { functionsNamed } from "./patterns.js";

/** The most functions in a cycle of calls that counts as recursion. */
const LONGEST_CYCLE = 32;
/** What a function is named for, as bits. */
const ROLES = { hide: 1, "hide-module": 1, ignore: 2, root: 4, prune: 8 };
/** How far the edits have got in a stack. */
const [BEFORE_ROOT, KEPT, PRUNED, IGNORED] = [0, 1, 2, 3];

/**
 * @typedef {object} EditedTree
 * @property {Tree} tree Its callees are functions, even if those of the profile's tree are lines.
 * @property {Int32Array} moved By node of the profile's tree, its node here, or -1 if its samples are dropped.
 * @property {boolean[]} isMatched For each edit, whether it names any function.
 */

/** @param {Func} func */
const isMarker = ({ kind }) => kind === "marker" || kind === "wait";

/** A tree that grows in any order. It can have millions of nodes, so its hash table is one array. */
class TreeBuilder {
  count = 1;

  /** @param {number} most */
  constructor(most) {
    this.parent = new Int32Array(most);
    this.callee = new Int32Array(most);
    /** By node, its first callee. Most have no other, and so need no place in the table. */
    this.first = new Int32Array(most);
    this.bits = Math.ceil(Math.log2(most)) + 1;
    this.slots = new Int32Array(2 ** this.bits);
  }

  /**
   * @param {number} caller
   * @param {number} id
   */
  child(caller, id) {
    const { parent, callee, first, slots } = this;
    if (first[caller] === 0) return (first[caller] = this.#add(caller, id));
    if (callee[first[caller]] === id) return first[caller];
    let slot = Math.imul(caller ^ Math.imul(id, 0x85ebca6b), 0x9e3779b1) >>> (32 - this.bits);
    for (; slots[slot] > 0; slot = (slot + 1) & (slots.length - 1)) {
      if (parent[slots[slot]] === caller && callee[slots[slot]] === id) return slots[slot];
    }
    return (slots[slot] = this.#add(caller, id));
  }

  /**
   * @param {number} caller
   * @param {number} id
   */
  #add(caller, id) {
    this.parent[this.count] = caller;
    this.callee[this.count] = id;
    return this.count++;
  }

  /**
   * If a call of `id` from `caller` repeats the calls just before it, the node where they ended. Otherwise 0.
   * @param {number} caller
   * @param {number} id
   */
  repeated(caller, id) {
    const { parent, callee } = this;
    for (let cycle = 1, earlier = caller; cycle <= LONGEST_CYCLE && earlier > 0; cycle++, earlier = parent[earlier]) {
      if (callee[earlier] !== id) continue;
      let [inner, outer] = [caller, parent[earlier]];
      while (inner !== earlier && callee[inner] === callee[outer]) [inner, outer] = [parent[inner], parent[outer]];
      if (inner === earlier) return earlier;
    }
    return 0;
  }

  /** The tree in depth-first order, and each node's number there. */
  finish() {
    const { count, parent, callee } = this;
    const sizes = new Int32Array(count).fill(1);
    for (let node = count - 1; node > 0; node--) sizes[parent[node]] += sizes[node];
    const tree = {
      count,
      parent: new Int32Array(count),
      callee: new Int32Array(count),
      end: new Int32Array(count).fill(count),
    };
    const [places, used] = [new Int32Array(count), new Int32Array(count)];
    for (let node = 1; node < count; node++) {
      const place = (places[node] = places[parent[node]] + 1 + used[parent[node]]);
      used[parent[node]] += sizes[node];
      tree.parent[place] = places[parent[node]];
      tree.callee[place] = callee[node];
      tree.end[place] = place + sizes[node];
    }
    return { tree, places };
  }
}

/**
 * @param {Profile} profile
 * @param {Edit[]} edits
 * @param {boolean} collapsesRecursion
 * @returns {EditedTree}
 */
export function editTree({ tree, functions, source }, edits, collapsesRecursion) {
  const moved = new Int32Array(tree.count);
  if (edits.length === 0 && !collapsesRecursion && !source) {
    for (let node = 0; node < tree.count; node++) moved[node] = node;
    return { tree, moved, isMatched: [] };
  }
  const roles = new Uint8Array(functions.length);
  const isMatched = edits.map((edit) => {
    const named = functionsNamed(functions, edit).filter((func) => edit.kind === "ignore" || !isMarker(func));
    for (const { id } of named) roles[id] |= ROLES[edit.kind];
    return named.length > 0;
  });
  const markers = Uint8Array.from(functions, (func) => Number(isMarker(func)));
  const [builder, stages] = [new TreeBuilder(tree.count + 1), new Uint8Array(tree.count)];
  stages[0] = edits.some(({ kind }) => kind === "root") ? BEFORE_ROOT : KEPT;
  for (let node = 1; node < tree.count; node++) {
    const id = source ? source.sites[tree.callee[node]][0] : tree.callee[node];
    const [caller, role] = [moved[tree.parent[node]], roles[id]];
    let stage = role & ROLES.ignore ? IGNORED : stages[tree.parent[node]];
    if (stage === BEFORE_ROOT && role & ROLES.root) stage = KEPT;
    const isShown = (stage === KEPT && !(role & ROLES.hide)) || (stage === PRUNED && markers[id]);
    moved[node] = isShown ? (collapsesRecursion && builder.repeated(caller, id)) || builder.child(caller, id) : caller;
    stages[node] = stage === KEPT && role & ROLES.prune ? PRUNED : stage;
  }
  const noStack = builder.child(
    0,
    functions.findIndex((func) => isMarker(func) && func.name === "[no stack]"),
  );
  const finished = builder.finish();
  for (let node = 0; node < tree.count; node++) {
    moved[node] =
      stages[node] === BEFORE_ROOT || stages[node] === IGNORED ? -1 : finished.places[moved[node] || noStack];
  }
  return { tree: finished.tree, moved, isMatched };
}
