// The frames that script.rs packed, with those too narrow for the picture, and the search among them.

import { shortForms } from "./names.js";

/** @typedef {{name: string, parts: string, fill: string}} Label */

/**
 * @typedef {object} Frame Frames are in depth-first order, and the first is the whole.
 * @property {Label} label
 * @property {number} depth
 * @property {number} x
 * @property {number} width
 * @property {number} parent
 * @property {number} end The place of the first frame after its callees.
 * @property {string[]} change In a differential graph: the weight before, the weight after, and the colour.
 */

/** @param {string} packed */
export async function unpackFrames(packed) {
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  const [labelLines, frameLines] = text.split("\n\n").map((lines) => lines.split("\n"));
  const labels = labelLines.map((line) => {
    const [fill, name, ...parts] = line.split("\t");
    return { fill, name, parts: parts.join("\t") };
  });
  /** @type {Frame[]} */
  const frames = [];
  for (const line of frameLines) {
    const [rise, label, step, width, ...change] = line.split(" ");
    const x = (frames.at(-1)?.x ?? 0) + Number(step);
    let parent = frames.length - 1;
    for (let level = Number(rise); level > 0; level--) {
      frames[parent].end = frames.length;
      parent = frames[parent].parent;
    }
    const depth = parent < 0 ? 0 : frames[parent].depth + 1;
    frames.push({
      label: labels[Number(label)],
      depth,
      x,
      width: Number(width),
      parent,
      end: frameLines.length,
      change,
    });
  }
  return { frames, labels: labels.filter((label) => label !== frames[0].label) };
}

/**
 * The labels that a search means, in any case: those that hold it as text, or if there are none,
 * those that match it as a regular expression. A word in brackets, such as `[blocked]`, is always text.
 * @param {Label[]} labels
 * @param {string} query
 */
export function labelsMatching(labels, query) {
  /** @param {(name: string) => boolean} test */
  const having = (test) => new Set(labels.filter((label) => test(label.name) || test(shortForms(label)[1])));
  const text = query.toLowerCase();
  const holding = having((name) => name.toLowerCase().includes(text));
  if (holding.size > 0 || /^\[[^\]]*\]$/.test(query)) return holding;
  try {
    const pattern = new RegExp(query, "i");
    return having((name) => pattern.test(name));
  } catch (error) {
    if (error instanceof SyntaxError) return holding;
    throw error;
  }
}

/**
 * The outermost matching frames among the one at `place` and its callees.
 * @param {Frame[]} frames
 * @param {number} place
 * @param {Set<Label>} matches
 */
export function outermostMatches(frames, place, matches) {
  const found = [];
  for (let at = place; at < frames[place].end; at++) {
    if (!matches.has(frames[at].label)) continue;
    found.push(frames[at]);
    at = frames[at].end - 1;
  }
  return found;
}

/**
 * The places of the callers of the frame at `place`, innermost first.
 * @param {Frame[]} frames
 * @param {number} place
 */
export function callersOf(frames, place) {
  const callers = [];
  for (let at = frames[place].parent; at >= 0; at = frames[at].parent) callers.push(at);
  return callers;
}

/**
 * The places of the frame at `place` and of those of its callees that are at least `least` wide.
 * @param {Frame[]} frames
 * @param {number} place
 * @param {number} least
 */
export function wideFrames(frames, place, least) {
  const wide = [];
  for (let at = place; at < frames[place].end; at = frames[at].width >= least ? at + 1 : frames[at].end) {
    if (frames[at].width >= least) wide.push(at);
  }
  return wide;
}
