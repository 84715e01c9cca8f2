// Adds up the part of a profile that the user looks at.

/** @import { Bins, Lane, Measure, Profile } from "./types.js" */
/** @import { EditedTree } from "./edits.js" */

/** @param {Float64Array} weights */
function runningSums(weights) {
  const sums = new Float64Array(weights.length + 1);
  for (let at = 0; at < weights.length; at++) sums[at + 1] = sums[at] + weights[at];
  return sums;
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

  /**
   * The place of the first stack whose node is `node` or later.
   * @param {number} node
   */
  placeOf(node) {
    let [low, high] = [0, this.nodes.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.nodes[middle] < node) low = middle + 1;
      else high = middle;
    }
    return low;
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
    const index = new Stacks(nodes, weights, bases);
    for (const lane of lanes) {
      const side = lane.isBase ? bases : weights;
      this.visitCells(lane, (node, weight) => moved[node] >= 0 && (side[index.placeOf(moved[node])] += weight));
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
    const all = this.profile.functions.map(noWeights);
    const countedUpTo = new Int32Array(all.length);
    for (let node = 1; node < count; node++) {
      const id = callee[node];
      if (node < countedUpTo[id]) continue;
      countedUpTo[id] = end[node];
      all[id].total += sums[places[end[node]]] - sums[places[node]];
      all[id].baseTotal += baseSums[places[end[node]]] - baseSums[places[node]];
    }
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
  /**
   * @param {EditedTree["tree"]} tree
   * @param {Uint8Array} functions By function, 1 if it is marked.
   */
  constructor({ count, parent, callee }, functions) {
    this.functions = functions;
    /** By node, the innermost marked node of its stack, or 0. */
    this.innermost = new Int32Array(count);
    const { innermost } = this;
    for (let node = 1; node < count; node++) innermost[node] = functions[callee[node]] ? node : innermost[parent[node]];
  }

  /**
   * The weights of the stacks that hold a marked function, after and before the change.
   * @param {Stacks} stacks
   */
  weightsIn({ nodes, weights, bases }) {
    let [total, baseTotal] = [0, 0];
    nodes.forEach((node, at) => {
      if (this.innermost[node] === 0) return;
      total += weights[at];
      baseTotal += bases[at];
    });
    return { total, baseTotal };
  }
}
