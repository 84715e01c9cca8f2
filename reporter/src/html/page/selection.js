// The part of a profile that the user looks at: some lanes, over a range of bins.

/** Stacks in the order of their nodes, with their weights. A node may come more than once. */
function stacksIn(lane, range) {
  const stacks = { nodes: [], weights: [] };
  lane.bins.forEach((bin, cell) => {
    if (bin >= range.from && bin < range.to) {
      stacks.nodes.push(lane.nodes[cell]);
      stacks.weights.push(lane.weights[cell]);
    }
  });
  return stacks;
}

export class Selection {
  /** `range` runs from the bin `from` up to the bin `to`. */
  constructor(profile, measure, lanes, range) {
    this.profile = profile;
    this.measure = measure;
    this.threads = lanes.map((lane) => ({ name: lane.thread, stacks: stacksIn(lane, range) }));
    this.own = new Float64Array(profile.tree.count);
    this.weight = 0;
    for (const { stacks } of this.threads) {
      stacks.nodes.forEach((node, at) => {
        this.own[node] += stacks.weights[at];
        this.weight += stacks.weights[at];
      });
    }
  }

  /** The stacks of all threads together. */
  stacks() {
    const stacks = { nodes: [], weights: [] };
    for (let node = 0; node < this.own.length; node++) {
      if (this.own[node] > 0) {
        stacks.nodes.push(node);
        stacks.weights.push(this.own[node]);
      }
    }
    return stacks;
  }

  /** By function: its own weight, and that of the stacks that hold it, however often. */
  byFunction() {
    const { tree, functions } = this.profile;
    const inclusive = this.own.slice();
    for (let node = tree.count - 1; node > 0; node--) inclusive[tree.parent[node]] += inclusive[node];
    const self = new Float64Array(functions.length);
    const total = new Float64Array(functions.length);
    const countedUpTo = new Int32Array(functions.length);
    for (let node = 1; node < tree.count; node++) {
      const id = tree.callee[node];
      self[id] += this.own[node];
      if (node >= countedUpTo[id]) {
        total[id] += inclusive[node];
        countedUpTo[id] = tree.end[node];
      }
    }
    return { self, total };
  }

  /** The weight of the stacks that hold any function that `matches` marks. */
  weightWith(matches) {
    const { tree } = this.profile;
    let weight = 0;
    for (let node = 1, coveredUpTo = 0; node < tree.count; node++) {
      if (node >= coveredUpTo && matches[tree.callee[node]]) coveredUpTo = tree.end[node];
      if (node < coveredUpTo) weight += this.own[node];
    }
    return weight;
  }
}
