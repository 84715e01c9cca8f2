// The shapes of what `unpack` gives. Only the type checker reads this file.

/**
 * @typedef {object} Func A function, a marker, or with an `id` of -1 a thread or the whole profile.
 * @property {number} id
 * @property {string} name
 * @property {string} module
 * @property {string} kind
 * @property {string} parts The short name, as `fittedName` takes it.
 * @property {string} [key] What `keyOf` gives, once it has been asked.
 */

/**
 * @typedef {object} Tree Stacks, numbered depth first: a node's callees are those up to `end[node]`.
 * @property {number} count
 * @property {Int32Array} parent
 * @property {Int32Array} callee
 * @property {Int32Array} end
 */

/**
 * @typedef {object} Lane The cells of one measure of one thread, or of one side of a comparison.
 * @property {number} measure
 * @property {string} thread
 * @property {boolean} [isBase]
 * @property {Int32Array} nodes
 * @property {Uint16Array} bins
 * @property {Uint8Array} states Running, runnable, blocked or off the CPU, from 0.
 * @property {Float64Array} weights
 * @property {number} total
 */

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {string} unit
 * @property {number} meanPeriod
 * @property {boolean} hasWaits
 * @property {number} scale What a cell's weight is multiplied by to give the unit.
 */

/**
 * @typedef {object} Source
 * @property {[number, number, number][]} sites The function, the file and the line of each label.
 * @property {{path: string, lines: Record<number, string>}[]} files
 */

/**
 * @typedef {object} Comparison
 * @property {string} setting
 * @property {string} headline
 * @property {string[]} caveats
 * @property {Record<number, string>} verdicts By function.
 */

/**
 * @typedef {object} Profile
 * @property {Tree} tree
 * @property {Func[]} functions
 * @property {Lane[]} lanes
 * @property {Measure[]} measures
 * @property {number} mainMeasure
 * @property {number} binNs
 * @property {number} firstBin
 * @property {number} binCount
 * @property {Source} [source]
 * @property {Comparison} [comparison]
 */

/** @typedef {{from: number, to: number}} Bins From the bin `from` up to the bin `to`. */

export {};
