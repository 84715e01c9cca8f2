// Finds the functions that the user means.

function patternOf(query) {
  try {
    return new RegExp(query, "i");
  } catch {
    // Half-typed patterns and C++ names often are no regular expressions, but still match as text.
    return null;
  }
}

/** Marks, by function, those whose names hold `query` as text or match it. No query gives null. */
export function search(functions, query) {
  if (query === "") return null;
  const text = query.toLowerCase();
  const pattern = patternOf(query);
  return functions.map(({ name }) => name.toLowerCase().includes(text) || Boolean(pattern?.test(name)));
}

/** The query that finds `name` alone. */
export function exactly(name) {
  return `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
}
