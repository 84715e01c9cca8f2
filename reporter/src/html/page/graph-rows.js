// Where the boxes of the flame graph lie. Rows are laid out only as far down as they are needed.

/** @import { Call } from "./calls.js" */
/** @import { Marks } from "./stacks.js" */

const NARROWEST_BOX = 0.7;

/** @typedef {{call: Call, x: number, width: number}} Box */

/**
 * @typedef {object} Row
 * @property {Box[]} boxes
 * @property {Box[]} slivers Those too narrow to draw, whose callees are not laid out.
 */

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
      for (const call of box.call.children.filter((child) => child[this.size] > 0)) {
        const width = (box.width * call[this.size]) / box.call[this.size];
        (width >= NARROWEST_BOX ? row.boxes : row.slivers).push({ call, x, width });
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
