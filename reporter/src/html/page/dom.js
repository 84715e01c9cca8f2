// What the views share: elements and canvases. Strings only ever become text nodes.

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

/** Where a pointer's event lies in the element that listens to it. */
export function placeOf(event) {
  const { left, top } = event.currentTarget.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}
