// Typed access to the template's elements, and the one tooltip.

import { element, freshContext } from "./dom.js";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function widget(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${id}`);
}

/** @param {string} id */
export function part(id) {
  return widget(id, HTMLElement);
}

/**
 * @param {string} label
 * @param {string} title
 * @param {() => void} act
 * @returns {HTMLButtonElement}
 */
export function button(label, title, act) {
  return Object.assign(element("button", "", label), { type: "button", title, onclick: act });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function blankCanvas(canvas, height) {
  return /** @type {CanvasRenderingContext2D & {letterWidth: number}} */ (freshContext(canvas, height));
}

/**
 * How many letters of a name fit in so many pixels.
 * @param {number} pixels
 */
export function lettersIn(pixels) {
  const ruler = part("ruler");
  return Math.floor((pixels * ruler.textContent.length) / ruler.getBoundingClientRect().width);
}

/** @typedef {{name: string, lines: string[]}} Tip */

export function hideTooltip() {
  part("tooltip").hidden = true;
}

/**
 * Shows what `describe` gives under a mouse, or where a finger taps. The figures come first, so that
 * no name is long enough to push them out.
 * @param {HTMLElement} target
 * @param {(event: PointerEvent) => Tip | undefined} describe
 */
export function addTooltip(target, describe) {
  const [tooltip, gap] = [part("tooltip"), 14];
  /** @param {PointerEvent} event */
  const show = (event) => {
    const tip = describe(event);
    tooltip.hidden = !tip;
    if (!tip) return;
    const lines = tip.lines.filter(Boolean).map((line) => element("div", "", line));
    tooltip.replaceChildren(...lines, element("div", "name", tip.name));
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const fitsBelow = event.clientY + gap + height < innerHeight;
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + gap, innerWidth - width - 2 * gap))}px`;
    tooltip.style.top = `${Math.max(0, event.clientY + (fitsBelow ? gap : -gap - height))}px`;
  };
  target.addEventListener("pointermove", (event) => event.pointerType !== "touch" && show(event));
  target.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && hideTooltip());
  target.addEventListener("pointerup", (event) => event.pointerType === "touch" && show(event));
}

for (const kind of ["scroll", "keydown", "pointerdown", "resize"]) addEventListener(kind, hideTooltip, true);
