//! What a CI job uses: `pdiff`, `preport html` and `scripts/ci-profile`.

#[path = "../browser/mod.rs"]
mod browser;
#[path = "../support/mod.rs"]
mod support;

mod files;
mod page;
mod recipe;
mod recording;
mod runs;
