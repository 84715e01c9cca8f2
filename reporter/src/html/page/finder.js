// Finds the functions that a search means.

/** @import { Func } from "./types.js" */
import { shortForms } from "../../../../folder/src/flame/script/names.js";

const PATIENCE_MS = 3000;

/** A pattern can take for ever, and only a worker can be stopped. */
const PATTERN_WORKER = `let names;
onmessage = ({ data }) => data instanceof RegExp
  ? postMessage(Uint8Array.from(names, (texts) => texts.some((text) => text !== "" && data.test(text))))
  : (names = data);`;

/** @typedef {{matches: Uint8Array | null, problem: string}} Found `matches` is 1 for each function that matches. */

/** @param {Func} func */
function searchedNames(func) {
  return [func.name, shortForms(func)[1], func.module];
}

export class Finder {
  #functions;
  /** @type {string[] | null} */
  #lowerCase = null;
  /** @type {Worker | null} */
  #worker = null;
  /** Set while the worker is busy. */
  #timer = 0;

  /** @param {Func[]} functions */
  constructor(functions) {
    this.#functions = functions;
  }

  /**
   * Text is found at once. What starts with a slash is a pattern, whose result goes to `later`,
   * unless another search comes first.
   * @param {string} query
   * @param {(found: Found) => void} later
   * @returns {Found}
   */
  find(query, later) {
    if (this.#timer) this.#stop();
    const pattern = query.startsWith("/") ? query.slice(1).replace(/(?<!\\)\/i?$/, "") : null;
    if ((pattern ?? query) === "") return { matches: null, problem: "" };
    if (pattern === null) return { matches: this.#holding(query.toLowerCase()), problem: "" };
    try {
      this.#start(new RegExp(pattern, "i"), later);
      return { matches: null, problem: "Searching…" };
    } catch (error) {
      if (error instanceof SyntaxError) return { matches: null, problem: "This is not a regular expression" };
      throw error;
    }
  }

  /** @param {string} text */
  #holding(text) {
    this.#lowerCase ??= this.#functions.map((func) => searchedNames(func).join("\n").toLowerCase());
    return Uint8Array.from(this.#lowerCase, (names) => Number(names.includes(text)));
  }

  /**
   * @param {RegExp} pattern
   * @param {(found: Found) => void} later
   */
  #start(pattern, later) {
    if (!this.#worker) {
      this.#worker = new Worker(`data:text/javascript,${encodeURIComponent(PATTERN_WORKER)}`);
      this.#worker.postMessage(this.#functions.map(searchedNames));
    }
    this.#worker.onmessage = ({ data }) => {
      clearTimeout(this.#timer);
      this.#timer = 0;
      later({ matches: data, problem: "" });
    };
    this.#worker.postMessage(pattern);
    this.#timer = setTimeout(() => {
      this.#stop();
      later({ matches: null, problem: "This pattern takes too long" });
    }, PATIENCE_MS);
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    if (this.#worker) this.#worker.onmessage = null;
    this.#worker?.terminate();
    this.#worker = null;
  }
}
