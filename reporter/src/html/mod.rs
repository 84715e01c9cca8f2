//! A whole profile as one page that opens offline.
