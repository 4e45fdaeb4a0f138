//! What each layer of a model cost: the compiler's placement joined with a run's statistics, and shown as a
//! table, as JSON, as a page and as a trace. `docs/profiling.md` describes them.
#![forbid(unsafe_code)]

mod grid;
mod layer;
mod page;
mod placement;
mod report;
mod table;
mod timeline;
mod units;

pub use grid::{Align, grid};
pub use placement::{Function, Placed, Placement};
pub use report::Report;
pub use table::placement_table;
pub use units::{count, percent, printable, short_name};
