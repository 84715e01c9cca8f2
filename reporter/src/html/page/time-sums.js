// Adds weights up by bin of time: for the hottest functions, and for the states of a thread.

/** @import { Selection } from "./stacks.js" */
/** @import { Bins, Func, Lane } from "./types.js" */

const HOTTEST = 5;
/** Bins are joined into columns until each has about this many samples, and is no longer noise. */
const SAMPLES_IN_COLUMN = 12;
const [FEWEST_COLUMNS, MOST_COLUMNS] = [20, 200];

/** In the order of a cell's `state`, with the variable that has each one's colour. */
export const STATES = [
  { name: "running", colour: "--running" },
  { name: "runnable", colour: "--runnable" },
  { name: "blocked", colour: "--blocked" },
  { name: "off the CPU", colour: "--off-cpu" },
];

/**
 * @param {Float64Array} byBin
 * @param {Bins} range
 */
export function sumOver(byBin, { from, to }) {
  return byBin.subarray(from, to).reduce((sum, weight) => sum + weight, 0);
}

/**
 * @param {number} binCount
 * @param {number} samples
 * @returns {Bins[]}
 */
export function timeColumns(binCount, samples) {
  const size = Math.ceil(binCount / Math.min(Math.max(samples / SAMPLES_IN_COLUMN, FEWEST_COLUMNS), MOST_COLUMNS));
  return Array.from({ length: Math.ceil(binCount / size) }, (_, at) => ({
    from: at * size,
    to: Math.min((at + 1) * size, binCount),
  }));
}

/**
 * The own weight of each of the hottest functions of the whole recording, and then that of the others.
 * @param {Selection} selection
 * @returns {{func: Func, byBin: Float64Array}[]}
 */
export function hottestByBin(selection) {
  const { profile, lanes, moved, tree } = selection;
  /** @param {(id: number, weight: number, bin: number) => void} visit */
  const visitAll = (visit) => {
    const whole = { from: 0, to: profile.binCount };
    for (const lane of lanes) {
      selection.visitCells(
        lane,
        (node, weight, bin) => moved[node] >= 0 && visit(tree.callee[moved[node]], weight, bin),
        whole,
      );
    }
  };
  const own = new Float64Array(profile.functions.length);
  visitAll((id, weight) => (own[id] += weight));
  const ranked = profile.functions.filter(({ id }) => id > 0 && own[id] > 0).sort((a, b) => own[b.id] - own[a.id]);
  /** @param {Func} func */
  const rowOf = (func) => ({ func, byBin: new Float64Array(profile.binCount) });
  const rows = new Map(ranked.slice(0, HOTTEST).map((func) => [func.id, rowOf(func)]));
  const others = rowOf({ id: -1, name: "other functions", module: "", kind: "", parts: "" });
  visitAll((id, weight, bin) => ((rows.get(id) ?? others).byBin[bin] += weight));
  return [...rows.values(), ...(others.byBin.some(Boolean) ? [others] : [])];
}

/**
 * A thread's weight in each of `STATES`, whatever the edits and the clock.
 * @param {Lane} lane
 * @param {number} binCount
 */
export function statesByBin({ bins, states, weights }, binCount) {
  const sums = STATES.map(() => new Float64Array(binCount));
  weights.forEach((weight, cell) => (sums[states[cell]][bins[cell]] += weight));
  return sums;
}
