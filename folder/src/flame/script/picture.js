// Joins the mouse and the keyboard to the picture. The zoom and the search are kept in its address.

/** @import { Frame, Label } from "./frames.js" */
import { Boxes } from "./boxes.js";
import { callersOf, labelsMatching, outermostMatches, unpackFrames } from "./frames.js";
import { fittedName } from "./names.js";
import { PictureWindow, pictureElement, settings } from "./window.js";

class Picture {
  #frames;
  #labels;
  #window;
  #boxes;
  #focus = 0;
  #query = "";
  /** @type {Set<Label>} */
  #matches = new Set();

  /**
   * @param {{frames: Frame[], labels: Label[]}} unpacked
   * @param {PictureWindow} window
   */
  constructor({ frames, labels }, window) {
    this.#frames = frames;
    this.#labels = labels;
    this.#window = window;
    this.#boxes = new Boxes(frames, window);
    addEventListener("click", (event) => this.#click(event));
    addEventListener("keydown", (event) => this.#press(event));
    addEventListener("mouseover", ({ target }) => this.#describe(this.#boxes.placeOf(target)));
    addEventListener("resize", () => this.#draw());
    const parameters = new URLSearchParams(location.search);
    const focus = Number(parameters.get("z"));
    this.#setQuery(parameters.get("s") ?? "");
    this.#zoom(frames[focus] ? focus : 0);
  }

  /** @param {MouseEvent} event */
  #click({ target }) {
    const place = this.#boxes.placeOf(target);
    if (place !== undefined) this.#zoom(place);
    if (target === pictureElement("unzoom")) this.#zoom(0);
    if (target === pictureElement("search")) this.#search(this.#query ? "" : this.#ask());
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "Escape") this.#zoom(0);
    if (event.key === "F3" || event.key === "/" || ((event.ctrlKey || event.metaKey) && event.key === "f")) {
      event.preventDefault();
      this.#search(this.#ask());
    }
  }

  #ask() {
    return prompt("Search for text or a regular expression", this.#query) ?? this.#query;
  }

  /** @param {string} query */
  #setQuery(query) {
    this.#query = query;
    this.#matches = query ? labelsMatching(this.#labels, query) : new Set();
  }

  /** @param {string} query */
  #search(query) {
    this.#setQuery(query);
    this.#draw();
    this.#remember();
  }

  /** @param {number} place */
  #zoom(place) {
    this.#focus = place;
    this.#draw();
    if (place === 0) this.#window.scrollToRoot();
    else this.#window.makeRoomFor(this.#boxes.boxOf(place));
    this.#remember();
  }

  #draw() {
    this.#boxes.draw(this.#focus, this.#matches);
    pictureElement("unzoom").classList.toggle("hide", this.#focus === 0);
    pictureElement("search").textContent = this.#query ? "Reset Search" : "Search";
    pictureElement("matched").textContent = this.#query && this.#matchedInWords();
    this.#describe(undefined);
  }

  #remember() {
    const address = new URL(location.href);
    for (const [name, value] of Object.entries({ z: this.#focus, s: this.#query })) {
      if (value) address.searchParams.set(name, `${value}`);
      else address.searchParams.delete(name);
    }
    if (address.href !== location.href) history.replaceState(null, "", address);
  }

  #matchedInWords() {
    const [frames, matches, isComplete] = [this.#frames, this.#matches, settings.complete === "true"];
    if (matches.size === 0) return isComplete ? "Nothing matches" : "Nothing matches in the frames that were kept";
    /** @param {number} place */
    const shareOf = (place) => {
      const isUnderMatch = callersOf(frames, place).some((caller) => matches.has(frames[caller].label));
      const found = isUnderMatch ? [frames[place]] : outermostMatches(frames, place, matches);
      const share = (100 * found.reduce((sum, { width }) => sum + width, 0)) / frames[place].width;
      return `${share > 0 && share < 0.05 ? share.toPrecision(1) : share.toFixed(1)}%`;
    };
    const shares = this.#focus === 0 ? shareOf(0) : `${shareOf(this.#focus)} of the zoom, ${shareOf(0)} of all`;
    return `Matched: ${isComplete ? "" : "at least "}${shares}`;
  }

  /**
   * Writes the line of details. The name gets the room that the figures leave.
   * @param {number | undefined} place
   */
  #describe(place) {
    const details = pictureElement("details");
    details.textContent = " ";
    if (place === undefined) return;
    const [before, after] = [`${settings.nameType} `, ` (${this.#boxes.figuresOf(place)})`];
    const taken = `${before}${after}  ${pictureElement("matched").textContent}`.length;
    const room = Math.min(this.#window.width, innerWidth) / this.#boxes.letterWidth - taken;
    details.textContent = before + fittedName(this.#frames[place].label, Math.max(room, 12)) + after;
  }
}

const pictureWindow = new PictureWindow();
unpackFrames(pictureElement("tree").textContent).then((unpacked) => new Picture(unpacked, pictureWindow));
