// Moves, labels and colours the boxes that inferno drew, and adds those that a zoom makes wide enough.

/** @import { Frame, Label } from "./frames.js" */
/** @import { PictureWindow } from "./window.js" */
import { callersOf, outermostMatches, wideFrames } from "./frames.js";
import { fittedName } from "./names.js";
import { newElement, pictureElement, setAttributes, settings } from "./window.js";

const MATCH_FILL = "rgb(230,0,230)";
const SAMPLE_TEXT = "parse_Header::next";

/** @param {number} units */
function countInWords(units) {
  return (units / Number(settings.factor)).toLocaleString("en", { maximumSignificantDigits: 15 });
}

export class Boxes {
  #frames;
  #window;
  #container = pictureElement("frames");
  /** @type {Map<number, Element>} By the place of its frame. */
  #boxes = new Map();
  /** @type {Map<Element, number>} */
  #places = new Map();
  /** @type {Set<number>} */
  #visible;
  #slivers = newElement("path", { stroke: MATCH_FILL, "pointer-events": "none" });
  #rowHeight = Number(settings.frameHeight);
  #rootY = 0;
  #drawnDepth = 0;
  letterWidth;

  /**
   * @param {Frame[]} frames
   * @param {PictureWindow} window
   */
  constructor(frames, window) {
    this.#frames = frames;
    this.#window = window;
    // Each box's id is the place of its frame after a letter.
    for (const box of this.#container.children) this.#adopt(Number(box.id.slice(1)), box);
    this.#visible = new Set(this.#boxes.keys());
    for (const place of this.#visible) this.#drawnDepth = Math.max(this.#drawnDepth, frames[place].depth);
    this.#rootY = Number(this.boxOf(0).children[1].getAttribute("y"));
    const sample = this.#container.appendChild(newElement("text"));
    sample.textContent = SAMPLE_TEXT;
    this.letterWidth = sample.getComputedTextLength() / SAMPLE_TEXT.length || 0.62 * Number(settings.fontSize);
    sample.remove();
  }

  /** @param {EventTarget | null} target */
  placeOf(target) {
    return target instanceof Element && target.parentElement ? this.#places.get(target.parentElement) : undefined;
  }

  /** @param {number} place */
  boxOf(place) {
    const known = this.#boxes.get(place);
    if (known) return known;
    const [box, y] = [newElement("g"), this.#yOf(this.#frames[place])];
    const text = newElement("text", { y: y + (this.#rowHeight - 1) / 2 + 3 });
    box.append(newElement("title"), newElement("rect", { y, height: this.#rowHeight - 1 }), text);
    box.children[0].textContent = `${this.#frames[place].label.name} (${this.figuresOf(place)})`;
    return this.#adopt(place, this.#container.appendChild(box));
  }

  /** @param {number} place */
  figuresOf(place) {
    const { width, change } = this.#frames[place];
    if (change.length === 0) {
      return `${countInWords(width)} ${settings.countName}, ${((100 * width) / this.#frames[0].width).toFixed(2)}%`;
    }
    const [before, after] = change.map(Number);
    const growth = `${after > before ? "+" : ""}${((100 * (after - before)) / before).toFixed(2)}%`;
    return `${countInWords(before)} before, ${countInWords(after)} after, in ${settings.countName}; ${before ? growth : "new"}`;
  }

  /**
   * @param {number} focus The place of the frame that gets the whole width.
   * @param {Set<Label>} matches
   */
  draw(focus, matches) {
    const [frames, pixels] = [this.#frames, this.#window.width];
    const { x: start, width: whole } = frames[focus];
    let [least, wide] = [0, [focus]];
    for (const share of settings.leastShares.split(" ")) {
      least = whole * Number(share);
      wide = wideFrames(frames, focus, least);
      if (wide.length <= Number(settings.mostFrames)) break;
    }
    const visible = new Set([...callersOf(frames, focus), ...wide]);
    for (const place of this.#visible) if (!visible.has(place)) this.boxOf(place).classList.add("hide");
    this.#visible = visible;
    let deepest = this.#drawnDepth;
    for (const place of visible) {
      const { label, depth, x, width, change } = frames[place];
      const box = this.boxOf(place);
      const [, rect, text] = box.children;
      const [left, share] = place < focus ? [0, 1] : [(x - start) / whole, width / whole];
      const fill = matches.has(label) ? MATCH_FILL : (change[2] ?? label.fill);
      box.setAttribute("class", place < focus ? "parent" : "");
      setAttributes(rect, { x: `${100 * left}%`, width: `${100 * share}%`, fill });
      text.textContent = fittedName(label, (share * pixels - 5) / this.letterWidth);
      if (text.textContent) text.setAttribute("x", `${left * pixels + 3}`);
      deepest = Math.max(deepest, depth);
    }
    this.#markSlivers(wide, matches, (x) => (pixels * (x - start)) / whole);
    this.#window.resize((deepest - this.#drawnDepth) * this.#rowHeight);
  }

  /**
   * Draws a line where a callee that is too narrow to draw has a match.
   * @param {number[]} wide
   * @param {Set<Label>} matches
   * @param {(x: number) => number} toPixels
   */
  #markSlivers(wide, matches, toPixels) {
    const frames = this.#frames;
    let path = "";
    for (const place of matches.size > 0 ? wide : []) {
      for (let callee = place + 1; callee < frames[place].end; callee = frames[callee].end) {
        if (this.#visible.has(callee) || outermostMatches(frames, callee, matches).length === 0) continue;
        path += `M${toPixels(frames[callee].x).toFixed(1)} ${this.#yOf(frames[callee])}v${this.#rowHeight - 1}`;
      }
    }
    this.#container.appendChild(this.#slivers).setAttribute("d", path);
  }

  /**
   * @param {number} place
   * @param {Element} box
   */
  #adopt(place, box) {
    const { label, change } = this.#frames[place];
    if (change.length > 0) box.children[0].textContent = `${label.name} (${this.figuresOf(place)})`;
    this.#boxes.set(place, box);
    this.#places.set(box, place);
    return box;
  }

  /** @param {Frame} frame */
  #yOf({ depth }) {
    return this.#rootY + (this.#window.isInverted ? depth : -depth) * this.#rowHeight;
  }
}
