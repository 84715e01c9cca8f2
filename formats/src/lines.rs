//! Reads text line by line, however it was saved.
