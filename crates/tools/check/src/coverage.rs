//! The verdict on a model. Its three words come from one value, so only their legal combinations exist.

use coralnpu_placement::record::Placement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Screened(Screened),
    Compiled(Share),
    /// A stored measurement, with the compile of the same run if there was one.
    Measured(Option<Share>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screened {
    FullEligible,
    Partial,
    CpuOnly,
    Undetermined,
}

/// How many dispatches a compile put on the NPU. Only a placement makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    on_npu: usize,
    total: usize,
}

impl Share {
    /// `None` if there is no dispatch.
    pub fn of(placement: &Placement) -> Option<Self> {
        let on_npu = placement.dispatches.iter().filter(|placed| placed.is_on_npu()).count();
        Some(Self { on_npu, total: placement.dispatches.len() }).filter(|share| share.total > 0)
    }

    pub fn counts(self) -> (usize, usize) {
        (self.on_npu, self.total)
    }

    pub fn percent(self) -> f64 {
        100.0 * self.on_npu as f64 / self.total as f64
    }

    fn word(self) -> &'static str {
        match self.on_npu {
            0 => "cpu-only",
            all if all == self.total => "fits",
            _ => "partial",
        }
    }
}

impl Coverage {
    pub fn basis(self) -> &'static str {
        match self {
            Self::Screened(_) => "static-screen",
            Self::Compiled(_) => "compiled",
            Self::Measured(_) => "bench",
        }
    }

    pub fn confidence(self) -> &'static str {
        if let Self::Screened(_) = self { "screening" } else { "certain" }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Screened(Screened::FullEligible) => "full-eligible",
            Self::Screened(Screened::Partial) => "partial",
            Self::Screened(Screened::CpuOnly) => "cpu-only",
            Self::Screened(Screened::Undetermined) | Self::Measured(None) => "undetermined",
            Self::Compiled(share) | Self::Measured(Some(share)) => share.word(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    type Words<'a> = BTreeSet<[&'a str; 3]>;

    fn constructible() -> Words<'static> {
        let shares = (1..=3).flat_map(|total| (0..=total).map(move |on_npu| Share { on_npu, total }));
        let screened = [Screened::FullEligible, Screened::Partial, Screened::CpuOnly, Screened::Undetermined];
        let compiled = shares.flat_map(|share| [Coverage::Compiled(share), Coverage::Measured(Some(share))]);
        let all = compiled.chain(screened.map(Coverage::Screened)).chain([Coverage::Measured(None)]);
        all.map(|it| [it.basis(), it.confidence(), it.word()]).collect()
    }

    #[test]
    fn the_manual_lists_exactly_the_verdicts_that_exist() {
        let manual = include_str!("../../../../docs/measure.md");
        let (_, table) = manual.split_once("| `basis` | `confidence` | `npuCoverage` |").unwrap();
        let row = |line: &'static str| {
            let cells: Vec<_> = line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
            cells[3].split("`, `").map(move |word| [cells[1], cells[2], word])
        };
        let rows = table.lines().skip(2).take_while(|it| it.starts_with('|'));
        let documented: Words = rows.flat_map(row).collect();
        assert_eq!(documented, constructible());
    }

    #[test]
    fn the_schema_allows_exactly_the_verdicts_that_exist() {
        let schema: Value = serde_json::from_str(include_str!("../../../../docs/check.schema.json")).unwrap();
        let mut allowed = Words::new();
        for case in schema["$defs"]["backend"]["oneOf"].as_array().unwrap() {
            let fixed = |key: &str| case["properties"][key]["const"].as_str().unwrap();
            let words = case["properties"]["npuCoverage"]["enum"].as_array().unwrap();
            allowed
                .extend(words.iter().map(|it| [fixed("basis"), fixed("confidence"), it.as_str().unwrap()]));
        }
        assert_eq!(allowed, constructible());
    }
}
