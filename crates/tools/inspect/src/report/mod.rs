//! The reports' layouts. `docs/drop-in.md` describes them.

pub mod affinity;
pub mod metrics;
pub mod registers;

use std::fmt;

use serde::Serialize;

const RULE_COLUMNS: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pretty,
    Json,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Pretty => "txt",
            Self::Json => "json",
        }
    }

    pub fn render(self, report: &(impl Serialize + fmt::Display)) -> String {
        match self {
            Self::Pretty => report.to_string(),
            Self::Json => serde_json::to_string_pretty(report).expect("a report's keys are text") + "\n",
        }
    }
}

fn rule(f: &mut fmt::Formatter<'_>, stroke: &str) -> fmt::Result {
    writeln!(f, "{}", stroke.repeat(RULE_COLUMNS))
}

fn heading(f: &mut fmt::Formatter<'_>, title: impl fmt::Display) -> fmt::Result {
    rule(f, "=")?;
    writeln!(f, "{title}")?;
    rule(f, "=")
}

fn yes_or_no(fact: bool) -> &'static str {
    if fact { "Yes" } else { "No" }
}

/// 0 if `whole` is.
fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
