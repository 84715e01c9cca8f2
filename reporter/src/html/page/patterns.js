// Matches the names that stack edits are given, as the tools' flags do (profile/src/names.rs).

/** @import { Edit } from "./address.js" */
/** @import { Func } from "./types.js" */
import { shortForms } from "../../../../folder/src/flame/script/names.js";

/**
 * Whether all of `text` matches, where `*` stands for any text and `?` for one character. Only the
 * last `*` is ever tried again, so no pattern takes long.
 * @param {string} pattern
 * @param {string} text
 */
function matchesWildcards(pattern, text) {
  let [at, star, retry] = [0, -1, 0];
  for (let letter = 0; letter < text.length;) {
    if (pattern[at] === "*") [star, retry] = [at++, letter];
    else if (pattern[at] === "?" || pattern[at] === text[letter]) [at, letter] = [at + 1, letter + 1];
    else if (star >= 0) [at, letter] = [star + 1, ++retry];
    else return false;
  }
  return /^\**$/.test(pattern.slice(at));
}

/** @param {Func} func */
function namesOfModule({ module }) {
  return module ? [module, module.replace(/^\[(.*)\]$/, "$1"), module.split(".so")[0]] : [];
}

/**
 * The functions that an edit names. A function's whole name stands for it alone, even with a `*` in it.
 * @param {Func[]} functions
 * @param {Edit} edit
 */
export function functionsNamed(functions, { kind, pattern }) {
  /** @param {string[]} names */
  const matchesAny = (names) => names.some((name) => matchesWildcards(pattern, name));
  if (kind === "hide-module") return functions.filter((func) => matchesAny(namesOfModule(func)));
  const exact = pattern.includes("*") ? functions.filter(({ name }) => name === pattern) : [];
  if (exact.length > 0) return exact;
  return functions.slice(1).filter((func) => {
    const forms = shortForms(func);
    return matchesAny([func.name, ...forms, ...(pattern.startsWith("::") ? [`::${forms[1]}`] : [])]);
  });
}
