// The axis of time, and the range that is selected on it with a mouse, a finger or the keyboard.

/** @import { ChangeView } from "./address.js" */
/** @import { Bins, Profile } from "./types.js" */
import { placeOf, themed } from "./dom.js";
import { duration, timeUnit } from "./format.js";
import { blankCanvas, hideTooltip, part, widget } from "./widgets.js";

const AXIS_HEIGHT = 18;
const LEAST_TICK_GAP = 64;
/** A press that moves fewer pixels sideways is a click or a tap. */
const LEAST_DRAG = 6;
/** The arrow keys cross the whole recording in this many steps. */
const KEY_STEPS = 40;
const MILLISECOND = 1e6;

/**
 * The smallest round length of time that is at least `ns`.
 * @param {number} ns
 */
function roundStep(ns) {
  const unit = Number(timeUnit(ns)[0]);
  const decade = unit * 10 ** Math.floor(Math.log10(ns / unit));
  return [1, 2, 5].map((factor) => factor * decade).find((step) => step >= ns) ?? 10 * decade;
}

export class TimeRange {
  #plot = part("plot");
  #profile;
  #change;
  /** @type {Bins} */
  #range;
  /** @type {{x: number, range: Bins | null} | null} Where a press began, and what it has selected so far. */
  #drag = null;

  /**
   * @param {Profile} profile
   * @param {ChangeView} change
   */
  constructor(profile, change) {
    this.#profile = profile;
    this.#change = change;
    this.#range = this.binsOf("");
    this.#plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#drag = { x: placeOf(event).x, range: null };
      this.#plot.setPointerCapture(event.pointerId);
    });
    this.#plot.addEventListener("pointermove", (event) => this.#move(placeOf(event).x));
    this.#plot.addEventListener("pointerup", () => this.#endDrag(this.#drag?.range));
    // The browser has taken the gesture for a scroll.
    this.#plot.addEventListener("pointercancel", () => this.#endDrag(null));
    this.#plot.addEventListener("keydown", (event) => this.#press(event));
    part("whole").addEventListener("click", () => change({ time: "" }));
  }

  /**
   * The bins of the view's `time`.
   * @param {string} time
   * @returns {Bins}
   */
  binsOf(time) {
    const { binNs, binCount } = this.#profile;
    const [start, end] = time.split(",").map((ms) => (parseFloat(ms) * MILLISECOND - this.#timeOf(0)) / binNs);
    const [from, to] = [Math.max(Math.floor(start), 0), Math.min(Math.ceil(end), binCount)];
    return from < to ? { from, to } : { from: 0, to: binCount };
  }

  /** @param {Bins} range */
  show(range) {
    this.#range = range;
    this.#showRange(range);
    const canvas = widget("axis", HTMLCanvasElement);
    const [context, width] = [blankCanvas(canvas, AXIS_HEIGHT), canvas.clientWidth];
    const [start, end] = [this.#timeOf(0), this.#timeOf(this.#profile.binCount)];
    const step = roundStep((LEAST_TICK_GAP * (end - start)) / width);
    context.fillStyle = themed("--muted");
    for (let tick = Math.ceil(start / step) * step; tick < end; tick += step) {
      const [x, label] = [Math.round((width * (tick - start)) / (end - start)), duration(tick, 6)];
      context.fillRect(x, 0, 1, AXIS_HEIGHT - 4);
      if (x + 4 + label.length * context.letterWidth < width) context.fillText(label, x + 4, AXIS_HEIGHT / 2);
    }
  }

  /** @param {number} x In pixels from the start of the axis. */
  binAt(x) {
    const { binCount } = this.#profile;
    return Math.max(0, Math.min(Math.floor((binCount * x) / this.#plot.clientWidth), binCount - 1));
  }

  /** @param {Bins} range */
  inWords({ from, to }) {
    return `${duration(this.#timeOf(from), 4)} to ${duration(this.#timeOf(to), 4)}`;
  }

  /**
   * Time since the first recording began, or since an earlier one that came later in the input.
   * @param {number} bin
   */
  #timeOf(bin) {
    return (Math.max(this.#profile.firstBin, 0) + bin) * this.#profile.binNs;
  }

  /** @param {Bins} range */
  #showRange(range) {
    const { binCount } = this.#profile;
    const isWhole = range.to - range.from === binCount;
    widget("whole", HTMLButtonElement).disabled = part("brush").hidden = isWhole;
    part("range").textContent = this.inWords(range) + (isWhole ? ". Drag to select a range." : "");
    part("brush").style.inset = `0 ${100 - (100 * range.to) / binCount}% 0 ${(100 * range.from) / binCount}%`;
  }

  /** @param {number} x */
  #move(x) {
    const drag = this.#drag;
    if (!drag || (!drag.range && Math.abs(x - drag.x) < LEAST_DRAG)) return;
    drag.range = { from: this.binAt(Math.min(x, drag.x)), to: this.binAt(Math.max(x, drag.x)) + 1 };
    this.#showRange(drag.range);
  }

  /** @param {Bins | null | undefined} range */
  #endDrag(range) {
    this.#drag = null;
    if (!range) return this.#showRange(this.#range);
    hideTooltip();
    this.#select(range, "push");
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const [{ from, to }, { binCount }] = [this.#range, this.#profile];
    const step = Math.ceil(binCount / KEY_STEPS);
    if (to - from === binCount) return this.#select({ from: 0, to: step }, "push");
    const shift = Math.max(-from, Math.min(direction * step, binCount - to));
    const end = Math.max(from + 1, Math.min(to + direction * step, binCount));
    this.#select(event.shiftKey ? { from, to: end } : { from: from + shift, to: to + shift }, "replace");
  }

  /**
   * @param {Bins} range
   * @param {"push" | "replace"} manner
   */
  #select({ from, to }, manner) {
    const time = [from, to].map((bin) => this.#timeOf(bin) / MILLISECOND).join(",");
    this.#change({ time: to - from === this.#profile.binCount ? "" : time }, manner);
  }
}
