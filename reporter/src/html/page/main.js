// Joins the controls to the views. Each step redoes the steps after it: the event, the thread, the
// range of time, and then the boxes and the search.

import { rootBox } from "./boxes.js";
import { byId } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { percent } from "./format.js";
import { HeatMap } from "./heat.js";
import { showLedger } from "./ledger.js";
import { unpack } from "./profile.js";
import { exactly, search } from "./search.js";
import { Selection } from "./selection.js";
import { FunctionTable } from "./table.js";

class Page {
  #profile;
  #flame = new FlameGraph();
  #table = new FunctionTable((name) => this.#toggleSearch(exactly(name)));
  #heat;
  #measure;
  #lanes;
  #selection;
  #matches = null;

  constructor(profile) {
    this.#profile = profile;
    this.#heat = new HeatMap(profile, () => this.#select());
    const measures = [...new Set(profile.lanes.map((lane) => lane.measure))].sort((a, b) => a - b);
    const option = (at) => new Option(profile.measures[at].name, at, false, at === profile.mainMeasure);
    measures.forEach((at) => byId("event").add(option(at)));
    this.#listen();
    this.#chooseEvent();
  }

  #listen() {
    byId("event").addEventListener("change", () => this.#chooseEvent());
    byId("thread").addEventListener("change", () => this.#chooseThread());
    byId("reverse").addEventListener("change", () => this.#arrange());
    byId("by-thread").addEventListener("change", () => this.#arrange());
    byId("search").addEventListener("input", () => this.#search());
    addEventListener("keydown", (event) => this.#press(event));
    addEventListener("resize", () => this.#redraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#redraw());
  }

  #lanesOfEvent() {
    return this.#profile.lanes.filter((lane) => lane.measure === Number(byId("event").value));
  }

  #chooseEvent() {
    const lanes = this.#lanesOfEvent();
    const total = lanes.reduce((sum, lane) => sum + lane.total, 0);
    const chosen = byId("thread").value;
    const option = ({ thread, total: own }) =>
      new Option(`${thread}: ${percent(own, total)}`, thread, false, thread === chosen);
    byId("thread").replaceChildren(new Option("all threads", ""), ...lanes.map(option));
    this.#measure = this.#profile.measures[byId("event").value];
    this.#chooseThread();
  }

  #chooseThread() {
    const chosen = byId("thread").value;
    this.#lanes = this.#lanesOfEvent().filter((lane) => chosen === "" || lane.thread === chosen);
    this.#heat.show(this.#measure, this.#lanes);
    this.#select();
  }

  #select() {
    this.#selection = new Selection(this.#profile, this.#measure, this.#lanes, this.#heat.range);
    this.#table.show(this.#selection);
    this.#arrange();
    this.#showMatched();
  }

  #arrange() {
    const layout = { isReversed: byId("reverse").checked, isByThread: byId("by-thread").checked };
    this.#flame.show(rootBox(this.#selection, layout), this.#measure);
  }

  #search() {
    this.#matches = search(this.#profile.functions, byId("search").value);
    this.#flame.highlight(this.#matches);
    this.#table.narrow(this.#matches);
    this.#showMatched();
  }

  #toggleSearch(query) {
    byId("search").value = byId("search").value === query ? "" : query;
    this.#search();
  }

  #showMatched() {
    const share = this.#matches && percent(this.#selection.weightWith(this.#matches), this.#selection.weight);
    byId("matched").textContent = share ? `${share} matched` : "";
  }

  #press(event) {
    if (event.target === byId("search")) return;
    if (event.key === "Escape") this.#flame.unzoom();
    if (event.key === "/") {
      event.preventDefault();
      byId("search").select();
    }
  }

  #redraw() {
    this.#heat.redraw();
    this.#flame.redraw();
  }
}

const profile = unpack(byId("profile").textContent);
showLedger(profile);
if (profile.lanes.length > 0) {
  new Page(profile);
} else {
  document.querySelector("nav").hidden = true;
  document.querySelector("main").textContent = "There are no samples to show.";
}
