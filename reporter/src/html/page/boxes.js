// The boxes of a flame graph. A box works out its children when it is first wide enough to draw,
// so the work follows what is on the screen and not the size of the profile.

function sum(weights) {
  return weights.reduce((total, weight) => total + weight, 0);
}

class Box {
  #children = null;

  /** `frame` has a name, a module and a kind; `id` is its place among the functions, or -1. */
  constructor(parent, frame, id, weight) {
    this.parent = parent;
    this.frame = frame;
    this.id = id;
    this.weight = weight;
  }

  get children() {
    return (this.#children ??= this.findChildren());
  }

  /** The boxes from the root down to this one. */
  get path() {
    const path = [];
    for (let box = this; box; box = box.parent) path.push(box);
    return path.reverse();
  }

  /** The box under this root that stands where `other` does under its own, or the nearest above. */
  counterpart(other) {
    let found = this;
    for (const { id, frame } of other.path.slice(1)) {
      const child = found.children.find((box) => box.id === id && box.frame.name === frame.name);
      if (!child) break;
      found = child;
    }
    return found;
  }
}

/** A node with its callees under it. Its stacks are those from `from` up to `to`. */
class CalleesBox extends Box {
  constructor(parent, frame, id, weight, part) {
    super(parent, frame, id, weight);
    this.part = part;
  }

  findChildren() {
    const { profile, stacks, node, from, to } = this.part;
    const { end, callee } = profile.tree;
    const children = [];
    let at = from;
    while (at < to && stacks.nodes[at] === node) at++;
    for (let child = node + 1; at < to; child = end[child]) {
      const first = at;
      let weight = 0;
      while (at < to && stacks.nodes[at] < end[child]) weight += stacks.weights[at++];
      if (weight > 0) {
        const part = { profile, stacks, node: child, from: first, to: at };
        children.push(new CalleesBox(this, profile.functions[callee[child]], callee[child], weight, part));
      }
    }
    return children;
  }
}

/** A function with its callers under it. Its stacks are cut back to those callers. */
class CallersBox extends Box {
  constructor(parent, frame, id, profile, stacks) {
    super(parent, frame, id, sum(stacks.weights));
    this.profile = profile;
    this.stacks = stacks;
  }

  findChildren() {
    const { tree, functions } = this.profile;
    const groups = new Map();
    this.stacks.nodes.forEach((node, at) => {
      if (node === 0) return;
      let group = groups.get(tree.callee[node]);
      if (!group) groups.set(tree.callee[node], (group = { nodes: [], weights: [] }));
      group.nodes.push(tree.parent[node]);
      group.weights.push(this.stacks.weights[at]);
    });
    this.stacks = null;
    const boxes = [...groups].map(([id, stacks]) => new CallersBox(this, functions[id], id, this.profile, stacks));
    return boxes.sort((a, b) => b.weight - a.weight || a.id - b.id);
  }
}

function boxOfStacks(parent, name, stacks, profile, isReversed) {
  const frame = { name, module: "", kind: "" };
  if (isReversed) return new CallersBox(parent, frame, -1, profile, stacks);
  const part = { profile, stacks, node: 0, from: 0, to: stacks.nodes.length };
  return new CalleesBox(parent, frame, -1, sum(stacks.weights), part);
}

/** Everything, with a box for each thread under it. */
class ThreadsBox extends Box {
  constructor(selection, isReversed) {
    super(null, { name: "all", module: "", kind: "" }, -1, selection.weight);
    this.selection = selection;
    this.isReversed = isReversed;
  }

  findChildren() {
    const { threads, profile } = this.selection;
    return threads.map(({ name, stacks }) => boxOfStacks(this, name, stacks, profile, this.isReversed));
  }
}

export function rootBox(selection, { isReversed, isByThread }) {
  if (isByThread) return new ThreadsBox(selection, isReversed);
  return boxOfStacks(null, "all", selection.stacks(), selection.profile, isReversed);
}
