//! Counts events without sampling them.
