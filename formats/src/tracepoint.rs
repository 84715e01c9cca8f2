//! Parses the description of a tracepoint's fields that tracefs gives.
