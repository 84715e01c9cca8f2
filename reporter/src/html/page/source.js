// The hot lines of the chosen function, from the source that `--source` embedded.

/** @import { Selection } from "./stacks.js" */
/** @import { Func, Source } from "./types.js" */
import { element } from "./dom.js";
import { weightColumns } from "./grid.js";
import { noWeights } from "./stacks.js";
import { part } from "./widgets.js";

/** The lines shown on each side of one that has weight. source.rs embeds as many. */
const CONTEXT_LINES = 2;

/**
 * The weights of a function's sites. A line's own weight includes that of callees which the edits remove.
 * @param {Selection} selection
 * @param {Source} source
 * @param {Func} func
 */
function weightsBySite(selection, { sites }, func) {
  const { count, parent, callee } = selection.profile.tree;
  const { moved, tree } = selection;
  // By node of the unedited tree, the innermost node of its stack that is a call of the function.
  const inner = new Int32Array(count);
  for (let node = 1; node < count; node++) {
    const isCall = sites[callee[node]][0] === func.id && moved[node] > 0 && tree.callee[moved[node]] === func.id;
    inner[node] = isCall ? node : inner[parent[node]];
  }
  const own = new Float64Array(count);
  for (const lane of selection.lanes) selection.visitCells(lane, (node, weight) => (own[node] += weight));
  /** @type {Map<number, ReturnType<typeof noWeights> & {lastStack: number}>} */
  const bySite = new Map();
  own.forEach((weight, node) => {
    if (weight === 0 || moved[node] < 0) return;
    for (let call = inner[node]; call > 0; call = inner[parent[call]]) {
      const sum = bySite.get(callee[call]) ?? { ...noWeights(), lastStack: -1 };
      bySite.set(callee[call], sum);
      if (call === inner[node] && moved[call] === moved[node]) sum.self += weight;
      if (sum.lastStack !== node) sum.total += weight;
      sum.lastStack = node;
    }
  });
  return bySite;
}

/**
 * @param {Selection} selection
 * @param {Func} func
 */
export function showSource(selection, func) {
  const { source, comparison } = selection.profile;
  part("source-part").hidden = Boolean(comparison);
  if (!source)
    return part("source").replaceChildren(element("p", "muted", "To see hot lines, give preport html --source."));
  const columns = weightColumns(selection, ["self", "total"]);
  const hot = [...weightsBySite(selection, source, func)]
    .map(([site, weights]) => ({ file: source.sites[site][1], line: source.sites[site][2], weights }))
    .filter(({ line }) => line > 0)
    .sort((a, b) => b.weights.total - a.weights.total);
  const listings = [...new Set(hot.map(({ file }) => file))].flatMap((file) => {
    const { path, lines } = source.files[file];
    const weights = new Map(hot.filter((site) => site.file === file).map((site) => [site.line, site.weights]));
    const near = [...weights.keys()].flatMap((line) =>
      Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, at) => line + at - CONTEXT_LINES),
    );
    const shown = [...new Set(near)].filter((line) => weights.has(line) || line in lines).sort((a, b) => a - b);
    const indents = shown.map((line) => lines[line]?.search(/\S/) ?? -1).filter((indent) => indent >= 0);
    const indent = Math.min(...indents, 80);
    const rows = shown.map((line, at) => {
      const sums = weights.get(line);
      const cells = columns.map(({ cell }) => (sums ? cell(sums) : element("td", "")));
      const text = element("td", "code", lines[line]?.slice(indent) ?? "");
      const row = element("tr", "", ...cells, element("td", "number muted", `${line}`), text);
      row.classList.toggle("after-gap", at > 0 && shown[at - 1] < line - 1);
      row.classList.toggle("hottest", sums === hot[0].weights);
      return row;
    });
    const head = element(
      "tr",
      "",
      ...["Self", "Total", "Line"].map((title) => element("th", "number", title)),
      element("th", ""),
    );
    const table = element("table", "", element("thead", "", head), element("tbody", "", ...rows));
    const missing = shown.some((line) => line in lines) ? "" : " (not found when the page was made)";
    return [
      element("p", "name", path, element("span", "muted", missing)),
      Object.assign(element("div", "listing", table), { tabIndex: 0 }),
    ];
  });
  part("source").replaceChildren(...listings);
  const hottest = part("source").querySelector(".hottest");
  if (hottest instanceof HTMLElement)
    hottest.closest(".listing")?.scrollTo(0, hottest.offsetTop - 4 * hottest.offsetHeight);
  if (hot.length === 0) part("source").append(element("p", "muted", "The recording has no lines for this function."));
}
