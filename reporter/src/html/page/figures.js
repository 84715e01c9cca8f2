// Puts the weights of a selection into words, for one profile or for a comparison.

/** @import { Selection, Weights } from "./stacks.js" */
import { amount, amountInFull, percent } from "./format.js";

/**
 * @param {number} weight
 * @param {Selection} selection
 * @returns {string}
 */
export function figure(weight, { measure }) {
  const value = weight * measure.scale;
  const isFraction = measure.unit !== "nanoseconds" && value < 100 && !Number.isInteger(value);
  return isFraction ? `${Number(value.toPrecision(3))}` : amount(value, measure);
}

/**
 * @param {number} weight
 * @param {Selection} selection
 */
export function figureWithUnit(weight, selection) {
  const { measure } = selection;
  return measure.unit === "nanoseconds"
    ? amountInFull(weight * measure.scale, measure)
    : `${figure(weight, selection)} ${measure.unit}`;
}

/**
 * @param {number} change
 * @param {string} size The change without its sign.
 */
export function signed(change, size) {
  return `${change > 0 ? "+" : change < 0 ? "−" : ""}${size}`;
}

/**
 * @param {number} before
 * @param {number} after
 */
export function growth(before, after) {
  if (before === after) return "no change";
  if (before === 0 || after === 0) return before === 0 ? "new" : "gone";
  return signed(after - before, percent(Math.abs(after - before), before));
}

/**
 * @param {number} weight
 * @param {number} base
 * @param {Selection} selection
 */
export function weightInWords(weight, base, selection) {
  const after = figureWithUnit(weight, selection);
  return selection.profile.comparison
    ? `${figure(base, selection)} before, ${after} after, ${growth(base, weight)}`
    : `${percent(weight, selection.stacks.total)}, ${after}`;
}

/**
 * @param {Weights} weights
 * @param {Selection} selection
 */
export function totalAndSelf({ total, baseTotal, self, baseSelf }, selection) {
  return [`Total: ${weightInWords(total, baseTotal, selection)}`, `Self: ${weightInWords(self, baseSelf, selection)}`];
}
