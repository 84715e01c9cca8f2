//! The manual: its examples run, its links lead somewhere, and old streams and commands still work.

#[path = "../support/mod.rs"]
mod support;

mod compatibility;
mod decoder;
mod pages;
