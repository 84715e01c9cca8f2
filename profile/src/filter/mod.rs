//! Which samples a user asks for. Different criteria must all hold; the values of one criterion
//! are alternatives.

mod condition;
mod criteria;
mod names;
mod selector;
mod time;

pub use condition::Condition;
pub use criteria::Filter;
pub use names::NamePattern;
pub(crate) use selector::Selector;
pub use time::{TimeBound, TimeRange};
