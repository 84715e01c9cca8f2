// Fits a function's name into a box or a cell. The SVG and the HTML report share this.

/** @typedef {{name: string, parts: string}} Names `parts` is what `name_parts` in script.rs gives. */

/**
 * A name without its parameters and template arguments, then without any remark such as a script's
 * file, and then with one outer scope fewer each time. The last is the function's own name.
 * @param {Names} names
 */
export function shortForms({ name, parts }) {
  const [remark, ...scopes] = parts ? parts.split("\t") : ["", name];
  return [scopes.join("") + remark, ...scopes.map((_, at) => scopes.slice(at).join(""))];
}

/**
 * @param {string} text
 * @param {number} room
 */
function cutTo(text, room) {
  return `${text.slice(0, Math.floor(room) - 1).replace(/\p{Cs}$/u, "")}…`;
}

/**
 * The longest form of a name that has at most `room` characters, or else the start of the shortest.
 * @param {Names} names
 * @param {number} room
 */
export function fittedName(names, room) {
  if (names.name.length <= room) return names.name;
  if (room < 3) return "";
  const forms = shortForms(names);
  const [scoped, own] = forms.slice(-2);
  if (own.length > room) return cutTo(own, room);
  const form = forms.find((each) => each.length <= room) ?? own;
  // A bare `run` says little, so the start of its class takes any room that is left.
  const ending = `${scoped.slice(0, -own.length).match(/[:./#]+$/)?.[0]}${own}`;
  return form === own && forms.length > 2 && scoped.endsWith(ending) && room >= ending.length + 5
    ? cutTo(scoped, room - ending.length) + ending
    : form;
}
