//! Folded text: one stack and its weight on each line.
