// Fits the picture to the browser's window, and keeps its controls in view while it scrolls.

/** inferno's margin on each side. */
const MARGIN = 10;

/** @param {string} id */
export function pictureElement(id) {
  return /** @type {SVGSVGElement} */ (document.querySelector(`#${id}`));
}

/**
 * @param {Element} target
 * @param {Record<string, string | number>} attributes
 */
export function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, `${value}`);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, string | number>} attributes
 */
export function newElement(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(made, attributes);
  return made;
}

/** What script.rs says of the picture. */
export const settings = /** @type {Record<string, string>} */ (pictureElement("tree").dataset);

export class PictureWindow {
  isInverted = settings.inverted === "true";
  #picture = document.documentElement;
  #fullHeight = Number(this.#picture.getAttribute("height"));
  #fullWidth = Number(this.#picture.getAttribute("width"));
  #fontSize = Number(settings.fontSize);
  #topHeight = this.#fontSize * (pictureElement("subtitle") ? 4.6 : 2.6);
  /** The line of details, and any legend under it. */
  #bottomHeight = this.#fullHeight - Number(pictureElement("matched").getAttribute("y")) + this.#fontSize + 1;
  #top = this.#bar(0, this.#topHeight, 0, ["title", "subtitle", "unzoom", "search"]);
  #bottom = this.#bar(this.#fullHeight - this.#bottomHeight, this.#bottomHeight + 1, 1, [
    "details",
    "matched",
    "legend",
  ]);
  /** The height that a zoom has added, for frames that were too narrow before it. */
  extraHeight = 0;

  constructor() {
    pictureElement("details").setAttribute("y", `${pictureElement("matched").getAttribute("y")}`);
    pictureElement("search").classList.add("show");
    pictureElement("frames").style.overflow = "visible";
    this.#picture.removeAttribute("viewBox");
    if (settings.fluid === "true") this.#picture.setAttribute("width", "100%");
    history.scrollRestoration = "manual";
    addEventListener("scroll", () => this.#pin());
    this.resize(0);
    this.scrollToRoot();
  }

  /** The width that the frames have. */
  get width() {
    return this.#picture.getBoundingClientRect().width - 2 * MARGIN;
  }

  /**
   * The frames that are on the screen stay where they are.
   * @param {number} extraHeight
   */
  resize(extraHeight) {
    const top = scrollY + (this.isInverted ? 0 : extraHeight - this.extraHeight);
    this.extraHeight = extraHeight;
    for (const each of [this.#picture, document.querySelector(":root > rect")]) {
      each?.setAttribute("height", `${this.#fullHeight + extraHeight}`);
    }
    setAttributes(pictureElement("frames"), { width: Math.max(this.width, 1), y: this.isInverted ? 0 : extraHeight });
    const subtitle = document.querySelector("#subtitle");
    subtitle?.removeAttribute("textLength");
    if (subtitle instanceof SVGTextElement && subtitle.getComputedTextLength() > this.width) {
      setAttributes(subtitle, { textLength: this.width, lengthAdjust: "spacingAndGlyphs" });
    }
    scrollTo(scrollX, top);
    this.#pin();
  }

  scrollToRoot() {
    scrollTo(scrollX, this.isInverted ? 0 : this.#fullHeight + this.extraHeight);
    this.#pin();
  }

  /**
   * Scrolls if a frame is out of sight, or has too little of the window for its callees.
   * @param {Element} frame
   */
  makeRoomFor(frame) {
    const { top, bottom } = frame.getBoundingClientRect();
    const room = this.isInverted ? innerHeight - bottom : top;
    if (room > 0.4 * innerHeight && top > this.#topHeight && bottom < innerHeight - this.#bottomHeight) return;
    scrollBy(0, top - (this.isInverted ? 0.2 : 0.8) * innerHeight);
    this.#pin();
  }

  /**
   * @param {number} y
   * @param {number} height
   * @param {number} stop Which end of the background's gradient gives its colour.
   * @param {string[]} ids What it holds.
   */
  #bar(y, height, stop, ids) {
    const fill = pictureElement("background").children[stop].getAttribute("stop-color") ?? "white";
    const bar = newElement("g");
    bar.append(newElement("rect", { y, height, width: "100%", fill }), ...ids.map(pictureElement).filter(Boolean));
    return this.#picture.appendChild(bar);
  }

  /** SVG has no fixed positions. */
  #pin() {
    const { width, height } = visualViewport?.scale === 1 ? visualViewport : { width: innerWidth, height: innerHeight };
    const below = Math.max(0, this.#fullHeight + this.extraHeight - scrollY - height);
    this.#top.setAttribute("transform", `translate(0 ${scrollY})`);
    this.#bottom.setAttribute("transform", `translate(0 ${this.extraHeight - below})`);
    const right = settings.fluid === "true" ? this.width + 2 * MARGIN : Math.min(this.#fullWidth, scrollX + width);
    for (const id of ["search", "matched"]) pictureElement(id).setAttribute("x", `${right - MARGIN}`);
    for (const id of ["unzoom", "details"]) pictureElement(id).setAttribute("x", `${scrollX + MARGIN}`);
  }
}
