// What the views share: elements, canvases and the tooltip. Strings only ever become text nodes.

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** The value of a variable of the style sheet, in the current colour scheme. */
export function themed(variable) {
  return getComputedStyle(document.documentElement).getPropertyValue(variable).trim();
}

/** Clears a canvas at a new height, and returns a context that draws in CSS pixels. */
export function freshContext(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${themed("--code")}`;
  context.textBaseline = "middle";
  context.letterWidth = context.measureText("m").width;
  return context;
}

/** Writes as much of `text` as fits in `width`, if that is enough to read. */
export function fillFitted(context, text, x, y, width) {
  const room = Math.floor(width / context.letterWidth);
  if (room >= Math.min(3, text.length)) {
    const fitted = text.length <= room ? text : `${text.slice(0, room - 1).replace(/\p{Cs}$/u, "")}…`;
    context.fillText(fitted, x, y, width);
  }
}

/** Where a pointer's event lies in the element that listens to it. */
export function placeOf(event) {
  const { left, top } = event.currentTarget.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

/** Follows the pointer over `target` with the name and the lines that `describe` gives, if any. */
export function attachTooltip(target, describe) {
  const tooltip = byId("tooltip");
  const gap = 14;
  target.addEventListener("pointerleave", () => (tooltip.hidden = true));
  target.addEventListener("pointermove", (event) => {
    const [name, ...lines] = describe(placeOf(event)) ?? [];
    tooltip.hidden = name === undefined;
    if (tooltip.hidden) return;
    const details = lines.filter(Boolean).map((line) => element("div", "muted", line));
    tooltip.replaceChildren(element("div", "name", name), ...details);
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const fitsBelow = event.clientY + gap + height < innerHeight;
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + gap, innerWidth - width - 2 * gap))}px`;
    tooltip.style.top = `${Math.max(0, event.clientY + (fitsBelow ? gap : -gap - height))}px`;
  });
}
