// Unpacks what data.rs wrote.
//
// Stacks are the nodes of a tree, numbered depth first, so that a node and all that it calls are
// the numbers from `node` up to `end[node]`. A lane holds the cells of one measure of one thread.

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const DIGIT_VALUES = new Uint8Array(128);
[...DIGITS].forEach((digit, value) => (DIGIT_VALUES[digit.charCodeAt(0)] = value));

class Numbers {
  #text;
  #at = 0;

  constructor(text) {
    this.#text = text;
  }

  next() {
    let number = 0;
    for (let scale = 1; ; scale *= 32) {
      const digit = DIGIT_VALUES[this.#text.charCodeAt(this.#at++)];
      number += (digit & 31) * scale;
      if (!(digit & 32)) return number;
    }
  }
}

function unpackTree(count, text) {
  const numbers = new Numbers(text);
  const parent = new Int32Array(count);
  const callee = new Int32Array(count);
  const end = new Int32Array(count).fill(count);
  for (let node = 1; node < count; node++) {
    let caller = node - 1;
    for (let rise = numbers.next(); rise > 0; rise--) {
      end[caller] = node;
      caller = parent[caller];
    }
    parent[node] = caller;
    callee[node] = numbers.next();
  }
  return { count, parent, callee, end };
}

function unpackLane({ count, cells, ...owner }) {
  const numbers = new Numbers(cells);
  const nodes = new Int32Array(count);
  const bins = new Uint16Array(count);
  const states = new Uint8Array(count);
  const weights = new Float64Array(count);
  let total = 0;
  for (let cell = 0, node = 0; cell < count; cell++) {
    nodes[cell] = node += numbers.next();
    bins[cell] = numbers.next();
    states[cell] = numbers.next();
    total += weights[cell] = numbers.next();
  }
  return { ...owner, nodes, bins, states, weights, total };
}

/** `tree.callee` gives each node's place in `functions`, which are sorted by name, or in `source.sites`. */
export function unpack(json) {
  const { nodeCount, nodes, functions, lanes, ...rest } = JSON.parse(json);
  return {
    ...rest,
    tree: unpackTree(nodeCount, nodes),
    functions: functions.map(([name, module, kind, parts], id) => ({ id, name, module, kind, parts })),
    lanes: lanes.map(unpackLane).sort((a, b) => b.total - a.total),
  };
}
