//! Gets hold of what `psym` may be unable to read later, and puts it in the stream.
