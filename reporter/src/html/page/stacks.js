// Adds up the part of a profile that the user looks at.

/** @import { Bins, Lane, Measure, Profile } from "./types.js" */
/** @import { EditedTree } from "./edits.js" */

/** @param {Float64Array} weights */
function runningSums(weights) {
  const sums = new Float64Array(weights.length + 1);
  for (let at = 0; at < weights.length; at++) sums[at + 1] = sums[at] + weights[at];
  return sums;
}

/**
 * The place of the first of the sorted `nodes` that is `node` or later, which is known to be from `low` to `high`.
 * @param {ArrayLike<number>} nodes
 * @param {number} node
 */
export function placeIn(nodes, node, low = 0, high = nodes.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (nodes[middle] < node) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Stacks in the order of their nodes, so that those under one node are neighbours. */
export class Stacks {
  /**
   * @param {Int32Array} nodes
   * @param {Float64Array} weights
   * @param {Float64Array} bases The weights before the change, in a comparison.
   */
  constructor(nodes, weights, bases) {
    this.nodes = nodes;
    this.weights = weights;
    this.bases = bases;
    this.sums = runningSums(weights);
    this.baseSums = runningSums(bases);
    this.total = this.sums[nodes.length];
    this.baseTotal = this.baseSums[nodes.length];
  }
}

/** @typedef {{self: number, total: number, baseSelf: number, baseTotal: number}} Weights */

/** @returns {Weights} */
export function noWeights() {
  return { self: 0, total: 0, baseSelf: 0, baseTotal: 0 };
}

/** Some lanes over a range of time, after the stack edits. */
export class Selection {
  /**
   * @param {Profile} profile
   * @param {EditedTree} edited
   * @param {{measure: Measure, lanes: Lane[], isCpuOnly: boolean}} scope
   * @param {Bins} range
   */
  constructor(profile, edited, { measure, lanes, isCpuOnly }, range) {
    this.profile = profile;
    this.tree = edited.tree;
    this.moved = edited.moved;
    this.measure = measure;
    this.lanes = lanes;
    this.isCpuOnly = isCpuOnly;
    this.range = range;
    this.stacks = this.stacksOf(lanes);
  }

  /**
   * Calls `visit` with each selected cell's node in the unedited tree, its weight and its bin.
   * @param {Lane} lane
   * @param {(node: number, weight: number, bin: number) => void} visit
   * @param {Bins} range
   */
  visitCells({ nodes, bins, states, weights }, visit, { from, to } = this.range) {
    for (let cell = 0; cell < nodes.length; cell++) {
      const isWanted = bins[cell] >= from && bins[cell] < to && !(this.isCpuOnly && states[cell] > 0);
      if (isWanted && weights[cell] > 0) visit(nodes[cell], weights[cell], bins[cell]);
    }
  }

  /** @param {Lane[]} lanes */
  stacksOf(lanes) {
    const { moved } = this;
    /** @type {number[]} */
    const found = [];
    for (const lane of lanes) this.visitCells(lane, (node) => moved[node] >= 0 && found.push(moved[node]));
    const nodes = Int32Array.from(found)
      .sort()
      .filter((node, at, all) => at === 0 || node !== all[at - 1]);
    const [weights, bases] = [new Float64Array(nodes.length), new Float64Array(nodes.length)];
    for (const lane of lanes) {
      const side = lane.isBase ? bases : weights;
      this.visitCells(lane, (node, weight) => moved[node] >= 0 && (side[placeIn(nodes, moved[node])] += weight));
    }
    return new Stacks(nodes, weights, bases);
  }

  /** The weight of the samples that the edits drop. */
  droppedWeight() {
    let dropped = 0;
    for (const lane of this.lanes.filter(({ isBase }) => !isBase)) {
      this.visitCells(lane, (node, weight) => this.moved[node] < 0 && (dropped += weight));
    }
    return dropped;
  }

  /** By function, with recursion counted once. */
  byFunction() {
    const { count, callee, end } = this.tree;
    const { nodes, weights, bases, sums, baseSums } = this.stacks;
    const places = new Int32Array(count + 1);
    for (let node = 0, at = 0; node <= count; node++) {
      places[node] = at;
      if (at < nodes.length && nodes[at] === node) at++;
    }
    const { length } = this.profile.functions;
    const [totals, baseTotals, countedUpTo] = [
      new Float64Array(length),
      new Float64Array(length),
      new Int32Array(length),
    ];
    for (let node = 1; node < count; node++) {
      const id = callee[node];
      if (node < countedUpTo[id]) continue;
      countedUpTo[id] = end[node];
      totals[id] += sums[places[end[node]]] - sums[places[node]];
      baseTotals[id] += baseSums[places[end[node]]] - baseSums[places[node]];
    }
    const all = Array.from(totals, (total, id) => ({ self: 0, total, baseSelf: 0, baseTotal: baseTotals[id] }));
    nodes.forEach((node, at) => {
      if (node === 0) return;
      all[callee[node]].self += weights[at];
      all[callee[node]].baseSelf += bases[at];
    });
    return all;
  }

  /**
   * The nodes of a function that no other node of it calls.
   * @param {number} id
   */
  outermostCalls(id) {
    const { callee, end } = this.tree;
    const calls = [];
    for (let node = callee.indexOf(id, 1); node >= 0; node = callee.indexOf(id, end[node])) calls.push(node);
    return calls;
  }
}

/** Some functions, such as the results of a search, and where they are in a tree. */
export class Marks {
  /** @type {number[]} */
  #nodes = [];
  /** @type {number[]} Those that no marked node calls. */
  #outermost = [];
  #end;

  /**
   * @param {EditedTree["tree"]} tree
   * @param {Uint8Array} functions By function, 1 if it is marked.
   */
  constructor({ count, callee, end }, functions) {
    this.functions = functions;
    this.#end = end;
    for (let node = 1, coveredUpTo = 0; node < count; node++) {
      if (functions[callee[node]] === 0) continue;
      this.#nodes.push(node);
      if (node < coveredUpTo) continue;
      this.#outermost.push(node);
      coveredUpTo = end[node];
    }
  }

  /**
   * Whether a node or one of its callers is marked.
   * @param {number} node
   */
  covers(node) {
    const last = placeIn(this.#outermost, node + 1) - 1;
    return last >= 0 && node < this.#end[this.#outermost[last]];
  }

  /**
   * The weights of the stacks that have a marked function at `top` or under it.
   * @param {Stacks} stacks
   */
  weightsIn({ nodes, sums, baseSums }, top = 0) {
    const [marked, end] = [this.#nodes, this.#end];
    let [total, baseTotal] = [0, 0];
    for (let at = placeIn(marked, top); marked[at] < end[top]; at = placeIn(marked, end[marked[at]], at)) {
      const [from, to] = [placeIn(nodes, marked[at]), placeIn(nodes, end[marked[at]])];
      total += sums[to] - sums[from];
      baseTotal += baseSums[to] - baseSums[from];
    }
    return { total, baseTotal };
  }
}
