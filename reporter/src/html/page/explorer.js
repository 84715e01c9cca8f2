// Draws the whole page from a view, and redoes only the steps whose inputs have changed.

/** @import { ChangeView, Edit, View } from "./address.js" */
/** @import { Found } from "./finder.js" */
/** @import { Weights } from "./stacks.js" */
/** @import { Func, Profile } from "./types.js" */
import { functionWithKey, keyOf, keysIn, readView, writeView } from "./address.js";
import { rootCall } from "./calls.js";
import { listenToControls, showChoices, showEdits, showSettings } from "./controls.js";
import { Details } from "./details.js";
import { editTree } from "./edits.js";
import { figureWithUnit, weightInWords } from "./figures.js";
import { Finder } from "./finder.js";
import { percent } from "./format.js";
import { FunctionTable } from "./function-table.js";
import { FlameGraph } from "./graph.js";
import { showGraphLegend } from "./legend.js";
import { Marks, Selection } from "./stacks.js";
import { TimeRange } from "./time-range.js";
import { Timeline } from "./timeline.js";
import { TreeTable } from "./tree-table.js";
import { hideTooltip, part } from "./widgets.js";

/** Rows of the call tree with this share are open at first. */
const OPEN_SHARE = 0.15;

export class Explorer {
  #profile;
  #view = readView();
  /** @type {Map<string, {inputs: unknown[], result: unknown}>} */
  #steps = new Map();
  /** It grows whenever the window's size or colours change. */
  #looks = 0;
  /** @type {Found} */
  #found = { matches: null, problem: "" };

  /** @type {ChangeView} */
  #change = (changes, manner = "push") => {
    const before = this.#view;
    this.#view = { ...before, ...changes };
    const isEdit = this.#view.edits !== before.edits || this.#view.collapse !== before.collapse;
    if (isEdit) this.#view.zoom = this.#zoomAfterEdit();
    // A click on a box zooms and chooses. The zoom is put on the screen before the rest is worked out.
    const isZoomFirst = "zoom" in changes && this.#view.chosen !== before.chosen;
    this.#draw(isZoomFirst);
    writeView(this.#view, manner);
    if (isZoomFirst) requestAnimationFrame(() => setTimeout(() => this.#draw()));
  };
  /** @param {Func} func */
  #choose = (func) => this.#change({ chosen: func.id < 0 || this.#view.chosen === keyOf(func) ? "" : keyOf(func) });
  /** @param {Edit} edit */
  #addEdit = (edit) => {
    const others = this.#view.edits.filter(({ kind, pattern }) => kind !== edit.kind || pattern !== edit.pattern);
    this.#change({ edits: [...others, edit] });
  };

  #graph = new FlameGraph(this.#change);
  #functions = new FunctionTable(this.#change);
  #tree = new TreeTable("tree", this.#change, ["total", "self"], OPEN_SHARE);
  #details = new Details(this.#change, this.#addEdit);
  #finder;
  #range;
  #timeline;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#finder = new Finder(profile.functions);
    this.#range = new TimeRange(profile, this.#change);
    this.#timeline = new Timeline(this.#range, this.#change);
    listenToControls(this.#change, this.#addEdit);
    addEventListener("hashchange", () => {
      this.#view = readView();
      this.#draw();
    });
    const redraw = () => {
      this.#looks++;
      this.#draw();
    };
    addEventListener("resize", redraw);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
    this.#draw();
  }

  /**
   * Does `work` if any input differs from the last time, and gives its latest result.
   * @template T
   * @param {string} name
   * @param {unknown[]} inputs
   * @param {() => T} work
   */
  #step(name, inputs, work) {
    const last = this.#steps.get(name);
    if (last?.inputs.every((input, at) => input === inputs[at])) return /** @type {T} */ (last.result);
    const result = work();
    this.#steps.set(name, { inputs, result });
    return result;
  }

  #select() {
    const [profile, view] = [this.#profile, this.#view];
    const { lanes, measures } = profile;
    const named = lanes.find(({ measure }) => measures[measure].name === view.event);
    const main = named ?? lanes.find(({ measure }) => measure === profile.mainMeasure) ?? lanes[0];
    const measure = measures[main.measure];
    const threads = this.#step("threads", [measure], () => lanes.filter((lane) => lane.measure === main.measure));
    this.#step("choices", [threads], () => showChoices(profile, measure, threads));
    const thread = threads.some((lane) => lane.thread === view.thread) ? view.thread : "";
    const edited = this.#step("edited", [JSON.stringify(view.edits), view.collapse], () =>
      editTree(profile, view.edits, Boolean(view.collapse)),
    );
    const selection = this.#step("selection", [edited, measure, thread, view.clock, view.time], () => {
      const scope = {
        measure,
        lanes: threads.filter((lane) => !thread || lane.thread === thread),
        isCpuOnly: view.clock === "cpu",
      };
      return new Selection(profile, edited, scope, this.#range.binsOf(view.time));
    });
    const shape = { isReversed: Boolean(view.reverse), isByThread: Boolean(view.byThread) && !profile.comparison };
    const root = this.#step("root", [selection, view.reverse, view.byThread], () => rootCall(selection, shape));
    return { selection, root, edited, threads, view: { ...view, event: measure.name, thread } };
  }

  /** The same box if the edits leave it, without the callers that they remove; otherwise no zoom. */
  #zoomAfterEdit() {
    const { root } = this.#select();
    const keys = keysIn(this.#view.zoom);
    const call = keys.reduce((caller, key) => caller.follow([key]).call, root);
    const kept = call.path.slice(1).map(({ func }) => keyOf(func));
    return kept.at(-1) === keys.at(-1) ? kept.join(".") : "";
  }

  #draw(skipsChosen = false) {
    part("views").ariaBusy = `${skipsChosen}`;
    const profile = this.#profile;
    const { selection, root, edited, threads, view } = this.#select();
    hideTooltip();
    showSettings(view);
    this.#step("edits", [edited], () => showEdits(profile, view.edits, edited.isMatched, this.#change));
    this.#step("dropped", [selection], () => showDropped(selection));
    this.#step("timeline", [selection, view.tracks, this.#looks], () => {
      if (!profile.comparison) this.#timeline.show(selection, threads, view, this.#choose);
    });
    const weights = this.#step("weights", [selection], () => selection.byFunction());
    const func = this.#step("function", [view.chosen, skipsChosen], () =>
      view.chosen && !skipsChosen ? functionWithKey(profile.functions, view.chosen) : undefined,
    );
    const chosen = this.#step("chosen", [edited, func], () =>
      func ? new Marks(edited.tree, new Uint8Array(profile.functions.length).fill(1, func.id, func.id + 1)) : null,
    );
    const found = this.#search(selection);
    const largestChange = this.#step("legend", [weights], () => showGraphLegend(selection, weights));
    const size = profile.comparison && view.widths === "before" ? "baseTotal" : "total";
    this.#step("graph", [root, view.zoom, size, found, chosen, this.#looks], () => {
      const shape = `${view.reverse},${view.byThread}`;
      this.#graph.show({ selection, root, shape, zoom: view.zoom, size, largestChange, found, chosen });
    });
    if (!skipsChosen) this.#drawTables(selection, weights, func);
  }

  /** @param {Selection} selection */
  #search(selection) {
    this.#step("search", [this.#view.search], () => {
      this.#found = this.#finder.find(this.#view.search, (found) => {
        this.#found = found;
        this.#draw();
      });
    });
    const { matches, problem } = this.#found;
    const found = this.#step("found", [selection.tree, matches], () => matches && new Marks(selection.tree, matches));
    part("matched").textContent = this.#step("matched", [selection, found, problem], () =>
      found ? matchedInWords(selection, found) : problem,
    );
    return found;
  }

  /**
   * @param {Selection} selection
   * @param {Weights[]} weights
   * @param {Func | undefined} func
   */
  #drawTables(selection, weights, func) {
    const [view, looks, { matches }] = [this.#view, this.#looks, this.#found];
    const isTree = view.table === "tree";
    part("tree").hidden = !isTree;
    part("function-list").hidden = part("count").hidden = isTree;
    if (isTree) {
      const root = this.#step("tree root", [selection], () =>
        rootCall(selection, { isReversed: false, isByThread: false }),
      );
      this.#step("tree", [root, view.toggled, looks], () =>
        this.#tree.show(selection, root, view.toggled, this.#choose),
      );
    } else {
      this.#step("functions", [weights, matches, view.sort, view.rows, looks], () =>
        this.#functions.show(selection, weights, matches, view, this.#choose),
      );
    }
    (isTree ? this.#tree : this.#functions).grid.markChosen(func);
    this.#step("details", [selection, func], () => this.#details.show(selection, func, weights));
    this.#step("calls", [selection, func, view.toggled, looks], () => {
      if (func) this.#details.showCalls(selection, func, view.toggled, this.#choose);
    });
  }
}

/**
 * @param {Selection} selection
 * @param {Marks} found
 */
function matchedInWords(selection, found) {
  const { total, baseTotal } = found.weightsIn(selection.stacks);
  if (total + baseTotal === 0) return "Nothing matches";
  if (selection.profile.comparison) return `Matched: ${weightInWords(total, baseTotal, selection)}`;
  return `${percent(total, selection.stacks.total)} matched`;
}

/** @param {Selection} selection */
function showDropped(selection) {
  const dropped = selection.droppedWeight();
  const share = percent(dropped, dropped + selection.stacks.total);
  part("dropped").textContent = dropped > 0 ? `The edits drop ${share}, ${figureWithUnit(dropped, selection)}` : "";
}
