//! Filters, weighs and folds samples, and draws and exports them.

#![forbid(unsafe_code)]
