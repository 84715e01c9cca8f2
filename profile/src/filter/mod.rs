//! Which samples a user asks for. Different criteria must all hold; the values of one criterion
//! are alternatives.

mod condition;
mod criteria;
mod during;
mod selector;
mod stack_test;
mod time;

pub use condition::Condition;
pub use criteria::{Filter, state_name};
pub(crate) use during::During;
pub(crate) use selector::Selector;
pub use time::{TimeBound, TimeRange};
