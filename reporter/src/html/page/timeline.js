// Draws time from left to right: a heat map of the hottest functions, so that a program's phases
// show even when it is always busy, and a track for each thread with what it was doing.

/** @import { ChangeView, View } from "./address.js" */
/** @import { Selection } from "./stacks.js" */
/** @import { TimeRange } from "./time-range.js" */
/** @import { Bins, Func, Lane } from "./types.js" */
/** @import { Tip } from "./widgets.js" */
import { fittedName } from "../../../../folder/src/flame/script/names.js";
import { element, placeOf, themed } from "./dom.js";
import { figure, figureWithUnit } from "./figures.js";
import { counted, duration, percent } from "./format.js";
import { legendItem } from "./legend.js";
import { STATES, hottestByBin, statesByBin, sumOver, timeColumns } from "./time-sums.js";
import { addTooltip, button, lettersIn, part } from "./widgets.js";

const TIME_ROW = 15;
/** The opacity of the least weight that is not none. */
const FAINTEST = 0.1;
const FIRST_TRACKS = 5;

/**
 * @param {Float64Array} byBin
 * @param {Bins} column
 */
const meanOver = (byBin, column) => sumOver(byBin, column) / (column.to - column.from);

/** @typedef {{pixels: number, bins: number, letters: number}} RowRoom That of a row's canvas, and of its name. */

export class Timeline {
  #range;
  #change;
  /** @type {Map<HTMLElement, (bin: number) => Tip>} */
  #tips = new Map();
  /** @type {RowRoom} */
  #room = { pixels: 0, letters: 0, bins: 0 };

  /**
   * @param {TimeRange} range
   * @param {ChangeView} change
   */
  constructor(range, change) {
    this.#range = range;
    this.#change = change;
    addTooltip(part("plot"), (event) => {
      const isUnder = (/** @type {DOMRect} */ { top, bottom }) => event.clientY >= top && event.clientY < bottom;
      return [...this.#tips].find(([row]) => isUnder(row.getBoundingClientRect()))?.[1](range.binAt(placeOf(event).x));
    });
  }

  /**
   * @param {Selection} selection
   * @param {Lane[]} threads All those of the event.
   * @param {View} view
   * @param {(func: Func) => void} choose
   */
  show(selection, threads, view, choose) {
    const buttons = () => [...part("timeline").querySelectorAll("button")];
    const focused = buttons().find((each) => each === document.activeElement)?.title;
    const weight = selection.lanes.reduce((sum, lane) => sum + lane.total, 0);
    const columns = timeColumns(selection.profile.binCount, weight / selection.measure.meanPeriod);
    part("timeline").classList.toggle("has-waits", selection.measure.hasWaits);
    // Nothing is measured while rows are missing, which would make the page shorter and scroll it.
    const { clientWidth, offsetLeft } = part("plot");
    this.#room = {
      pixels: Math.round(clientWidth * devicePixelRatio),
      letters: lettersIn(offsetLeft - 8),
      bins: selection.profile.binCount,
    };
    this.#tips.clear();
    this.#showHeat(selection, columns, choose);
    this.#showTracks(selection, columns, threads, view);
    this.#range.show(selection.range);
    buttons()
      .find(({ title }) => title === focused)
      ?.focus();
  }

  /**
   * @param {Selection} selection
   * @param {Bins[]} columns
   * @param {(func: Func) => void} choose
   */
  #showHeat(selection, columns, choose) {
    const rows = hottestByBin(selection);
    const peak = Math.max(0, ...rows.flatMap(({ byBin }) => columns.map((column) => meanOver(byBin, column))));
    const colour = themed("--heat");
    part("heat").replaceChildren();
    for (const { func, byBin } of rows) {
      const share = percent(sumOver(byBin, selection.range), selection.stacks.total);
      const { row, fill } = addRow("heat", this.#room, func, func.id < 0 ? null : () => choose(func), [share]);
      for (const column of columns) {
        const heat = meanOver(byBin, column) / peak;
        if (heat > 0) fill(column, colour, FAINTEST + (1 - FAINTEST) * heat, 0, 1);
      }
      this.#addTip(row, func.name, columns, (column) => [figureWithUnit(sumOver(byBin, column), selection)]);
    }
    const length = columns[0].to - columns[0].from;
    const most = `${figureWithUnit(peak * length, selection)} in ${duration(length * selection.profile.binNs)}`;
    const scale = legendItem("linear-gradient(to right, var(--panel), var(--heat))", most);
    part("heat-legend").replaceChildren("Self: 0", Object.assign(scale, { className: "scale" }));
  }

  /**
   * @param {Selection} selection
   * @param {Bins[]} columns
   * @param {Lane[]} threads
   * @param {View} view
   */
  #showTracks(selection, columns, threads, view) {
    const { measure, profile, range } = selection;
    const count = Math.max(Number(view.tracks) || 0, FIRST_TRACKS);
    const lanes = threads.filter(({ thread }, at) => at < count || thread === view.thread);
    const tracks = lanes.map(({ thread }, at) => ({ thread, sums: statesByBin(lanes[at], profile.binCount) }));
    const isTime = measure.unit === "nanoseconds";
    const states = STATES.map((state, id) => ({ ...state, id })).filter(
      ({ id }) => id === 0 || (measure.hasWaits && (id < 3 || tracks.some(({ sums }) => sums[id].some(Boolean)))),
    );
    const peak = Math.max(...tracks.map(({ sums }) => Math.max(...columns.map((column) => meanOver(sums[0], column)))));
    const colours = STATES.map(({ colour }) => themed(colour));
    part("tracks").replaceChildren();
    for (const { thread, sums } of tracks) {
      const whole = sums.reduce((sum, byBin) => sum + sumOver(byBin, range), 0);
      const figures = states.map(({ id, name, colour }) => {
        const text = measure.hasWaits
          ? `${Math.round((100 * sumOver(sums[id], range)) / (whole || 1))}%`
          : figure(whole, selection);
        return Object.assign(element("span", "", text), { title: name, style: `border-color: var(${colour})` });
      });
      const toggle = () => this.#change({ thread: view.thread === thread ? "" : thread });
      const { row, fill } = addRow("tracks", this.#room, { name: thread, parts: "" }, toggle, figures);
      row.classList.toggle("muted", view.thread !== "" && view.thread !== thread);
      for (const column of columns) {
        const means = sums.map((byBin) => meanOver(byBin, column));
        const full = Math.max(
          isTime ? profile.binNs : peak,
          means.reduce((a, b) => a + b),
        );
        let below = 0;
        means.forEach((mean, id) => {
          // A thread that hardly runs still shows when it does.
          if (mean > 0) fill(column, colours[id], 1, below / full, Math.max(mean / full, id === 0 ? 1 / TIME_ROW : 0));
          below += mean;
        });
      }
      this.#addTip(row, thread, columns, (column) =>
        states.map(
          ({ id, name }) => `${figureWithUnit(sumOver(sums[id], column), selection)}${isTime ? ` ${name}` : ""}`,
        ),
      );
    }
    const items = states.map(({ name, colour }) => legendItem(`var(${colour})`, isTime ? name : measure.name));
    part("track-legend").replaceChildren("Threads:", ...items);
    const more = Object.assign(part("more-tracks"), { hidden: threads.length <= count });
    more.textContent = `+ ${counted(threads.length - count, "thread")}`;
    more.onclick = () => this.#change({ tracks: `${4 * count}` }, "replace");
  }

  /**
   * @param {HTMLElement} row
   * @param {string} name
   * @param {Bins[]} columns
   * @param {(column: Bins) => string[]} figures
   */
  #addTip(row, name, columns, figures) {
    this.#tips.set(row, (bin) => {
      const column = columns.find(({ to }) => bin < to) ?? columns[0];
      return { name, lines: [this.#range.inWords(column), ...figures(column)] };
    });
  }
}

/**
 * Adds a row with a name, a canvas and figures. `fill` paints a part of a column's height.
 * @param {string} id Where it goes.
 * @param {RowRoom} room
 * @param {{name: string, parts: string}} names
 * @param {(() => void) | null} act What a click on the name does.
 * @param {(string | HTMLElement)[]} figures
 */
function addRow(id, room, names, act, figures) {
  const text = fittedName(names, room.letters);
  const label = act ? button(text, names.name, act) : element("span", "", text);
  const canvas = Object.assign(document.createElement("canvas"), { width: room.pixels, height: TIME_ROW });
  const row = element("div", "time-row", label, canvas, element("span", "figures", ...figures));
  part(id).append(row);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  /** @type {(column: Bins, colour: string, opacity: number, bottom: number, height: number) => void} */
  const fill = ({ from, to }, colour, opacity, bottom, height) => {
    const [left, right] = [from, to].map((bin) => Math.round((room.pixels * bin) / room.bins));
    Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
    context.fillRect(left, TIME_ROW * (1 - bottom - height), right - left, TIME_ROW * height);
  };
  return { row, fill };
}
