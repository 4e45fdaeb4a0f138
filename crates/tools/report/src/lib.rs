//! What each layer of a model cost: the compiler's placement joined with a run's statistics, and shown as a
//! table, as JSON, as a page and as a trace. `docs/measure.md` describes them.
#![forbid(unsafe_code)]

mod advice;
mod comparison;
mod grid;
mod layer;
mod limits;
mod operators;
mod owners;
mod page;
mod report;
mod summary;
mod table;
mod timeline;
mod trace;
mod units;

pub use advice::Change;
pub use comparison::{Comparison, Entry};
pub use coralnpu_placement::record::{Function, Placed, Placement};
pub use grid::{Align, grid};
pub use operators::Operator;
pub use report::Report;
pub use table::placement_table;
pub use units::{count, percent, printable, short_name};
