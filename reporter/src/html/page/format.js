// Puts numbers into words.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
/** Each unit's length and name, and how many of it make it worth using. */
const TIME_UNITS = [[3600e9, "h", 5], [60e9, "min", 10], [1e9, "s", 1], [1e6, "ms", 1], [1e3, "µs", 1]];

export function grouped(number) {
  return WHOLE.format(number);
}

export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** The length and the name of the unit that suits `ns`. */
export function timeUnit(ns) {
  return TIME_UNITS.find(([length, , least]) => Math.abs(ns) >= least * length) ?? [1, "ns"];
}

export function duration(ns, digits = 3) {
  const [length, unit] = timeUnit(ns);
  return ns === 0 ? "0" : `${Number((ns / length).toPrecision(digits))} ${unit}`;
}

/** A weight as time if the measure is time, and otherwise as a count. */
export function amount(weight, measure) {
  return measure.unit === "nanoseconds" ? duration(weight) : grouped(weight);
}

/** The same with its unit. */
export function amountInFull(weight, measure) {
  return amount(weight, measure) + (measure.unit === "nanoseconds" ? "" : ` ${measure.unit}`);
}
