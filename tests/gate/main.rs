//! What a CI job uses: `pdiff` and `scripts/ci-profile`.

#[path = "../support/mod.rs"]
mod support;

mod files;
mod recipe;
mod recording;
mod runs;
