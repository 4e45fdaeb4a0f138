//! An instance: for each argument of a template, the numbers that its generator takes.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// As they were written, since they also name the test.
    pub groups: Vec<Vec<String>>,
}

impl Instance {
    /// Reads `(4,8)(8,4)`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let group = |text: &str| {
            let inside = text.trim().strip_prefix('(')?.strip_suffix(')')?.trim();
            let numbers = inside.split_terminator(',').map(str::trim);
            numbers.map(|number| number.parse::<f64>().ok().map(|_| number.to_owned())).collect()
        };
        let groups = text.trim().split_inclusive(')').map(group).collect::<Option<_>>();
        let malformed =
            || format!("instance {text:?} is not bracketed groups of numbers, such as \"(4,8)(8,4)\"");
        groups.map(|groups| Self { groups }).ok_or_else(malformed)
    }

    /// As in `4_8-8_4`.
    pub fn suffix(&self) -> String {
        self.groups.iter().map(|group| group.join("_")).collect::<Vec<_>>().join("-")
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.groups.iter().try_for_each(|group| write!(f, "({})", group.join(",")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_may_be_empty_or_spaced_and_hold_only_numbers() {
        assert_eq!(Instance::parse(" (4, 8) ()(-1.5,2)").unwrap().suffix(), "4_8---1.5_2");
        for bad in ["4,8", "(4", "(4))", "((4))", "(4,,8)", "(../x)", "(4)x"] {
            assert!(Instance::parse(bad).is_err(), "{bad}");
        }
    }
}
