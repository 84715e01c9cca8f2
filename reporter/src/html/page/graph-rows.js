// Where the boxes of the flame graph lie. Rows are laid out only as far down as they are needed.

/** @import { Call } from "./calls.js" */
/** @import { Marks } from "./stacks.js" */

const NARROWEST_BOX = 1;

/** @typedef {{call: Call, x: number, width: number}} Box */

/**
 * @typedef {object} Row
 * @property {Box[]} boxes
 * @property {Box[]} slivers Those too narrow to draw, whose callees are not laid out.
 * @property {WeakMap<Marks, Set<number>>} [marked] What `markedSlivers` has given.
 */

/**
 * The pixels of a row at which a box that is too narrow to draw has a marked function in or under it.
 * @param {Row} row
 * @param {Marks} marks
 */
export function markedSlivers(row, marks) {
  let pixels = (row.marked ??= new WeakMap()).get(marks);
  if (pixels) return pixels;
  row.marked.set(marks, (pixels = new Set()));
  for (const { call, x } of row.slivers) {
    if (!pixels.has(Math.floor(x)) && call.markedWeight(marks) > 0) pixels.add(Math.floor(x));
  }
  return pixels;
}

export class GraphRows {
  /** @type {Row[]} */
  rows;
  #isComplete = false;

  /**
   * @param {Call} focus
   * @param {number} width
   * @param {"total" | "baseTotal"} size The weight that gives a box its width.
   */
  constructor(focus, width, size) {
    this.size = size;
    this.rows = focus.path.map((call) => ({ boxes: [{ call, x: 0, width }], slivers: [] }));
    this.focusDepth = this.rows.length - 1;
  }

  /**
   * The row at `depth`, if the graph is that deep.
   * @param {number} depth
   * @returns {Row | undefined}
   */
  at(depth) {
    while (this.rows.length <= depth && !this.#isComplete) {
      const row = this.#under(this.rows[this.rows.length - 1]);
      this.#isComplete = row.boxes.length + row.slivers.length === 0;
      if (!this.#isComplete) this.rows.push(row);
    }
    return this.rows[depth];
  }

  /** @param {Row} above */
  #under({ boxes }) {
    /** @type {Row} */
    const row = { boxes: [], slivers: [] };
    for (const box of boxes) {
      let { x } = box;
      for (const call of box.call.children) {
        const width = call[this.size] && (box.width * call[this.size]) / box.call[this.size];
        if (width > 0) (width >= NARROWEST_BOX ? row.boxes : row.slivers).push({ call, x, width });
        x += width;
      }
    }
    return row;
  }

  /**
   * The depth at which the heaviest way down from the focus meets a marked function, or gets too narrow to draw.
   * @param {Marks} marks
   */
  depthOf(marks) {
    let depth = this.focusDepth;
    for (let { call } = this.rows[depth].boxes[0]; !marks.functions[call.func.id]; depth++) {
      const weights = call.children.map((child) => child.markedWeight(marks));
      const most = weights.reduce((a, b) => Math.max(a, b), 0);
      if (most === 0) break;
      const next = call.children[weights.indexOf(most)];
      if (!this.at(depth + 1)?.boxes.some((box) => box.call === next)) return depth + 1;
      call = next;
    }
    return depth;
  }
}
