//! Compares runs, and decides whether a change is a regression.
