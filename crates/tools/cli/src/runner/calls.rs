//! Runs a function on the user's values: once, or once for each row of those that have one more axis.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use coralnpu_stats::Settings;

use super::flags::passable;
use super::function::Function;
use super::invoke;
use super::stream::{Feed, Streams};
use super::values::Value;
use crate::arguments::joined;
use crate::error::{Error, Result};
use crate::process::Finished;
use crate::toolchain::Tools;

pub struct Calls<'a> {
    pub iree: &'a Tools,
    /// The last has the function.
    pub modules: &'a [PathBuf],
    pub function: &'a Function,
    pub inputs: &'a [Value],
    /// The others for `iree-run-module`.
    pub flags: &'a [OsString],
    pub scratch: &'a Path,
    pub verbose: bool,
}

impl Calls<'_> {
    /// Gives the number of calls too.
    pub fn run(&self, settings: &Settings) -> Result<(Finished, usize)> {
        let parameters = &self.function.parameters;
        for (index, (value, parameter)) in self.inputs.iter().zip(parameters).enumerate() {
            value.check(index, parameter)?;
        }
        let expected = |index: usize| parameters.get(index)?.ty.as_ref();
        let (finished, calls) =
            self.attempt(settings, |index, row| expected(index).is_some_and(|it| it.admits(row)))?;
        // A function that came through Torch records no shapes, and checks them before it does anything else.
        let is_untyped = (0..self.inputs.len()).all(|index| expected(index).is_none());
        if is_untyped && !finished.status.success() && has_one_more_axis(&finished.runtime_cause()).is_some()
        {
            return self.attempt(settings, |_, _| true);
        }
        Ok((finished, calls))
    }

    /// `is_row` says whether a shape is that of one call of the argument at a position.
    fn attempt(
        &self,
        settings: &Settings,
        is_row: impl Fn(usize, &[usize]) -> bool,
    ) -> Result<(Finished, usize)> {
        let feed = |(index, value): (usize, &Value)| {
            let shape: Vec<_> = value.ty.iter().flat_map(|ty| &ty.shape).flatten().copied().collect();
            match shape.split_first().filter(|(_, row)| is_row(index, row)) {
                Some((0, _)) => Err(value.error("holds no calls: its first axis is empty")),
                Some(_) => value.tensor().map(Feed::Stack),
                None => Ok(Feed::Fixed(value.flag.clone())),
            }
        };
        let feeds: Vec<_> = self.inputs.iter().enumerate().map(feed).collect::<Result<_>>()?;
        let counts: Vec<_> = feeds
            .iter()
            .filter_map(|it| if let Feed::Stack(stack) = it { Some(stack.shape[0]) } else { None })
            .collect();
        let (mut modules, mut flags) =
            (self.modules.to_vec(), vec![joined("--function=", &self.function.name)]);
        let streams = Streams::default();
        let calls = counts.iter().copied().max();
        match calls {
            None => flags.extend(self.inputs.iter().map(|value| value.flag.clone())),
            Some(calls) if counts.iter().any(|count| ![1, calls].contains(count)) => {
                let cause = format!("the --input arrays hold different numbers of calls: {counts:?}");
                return Err(Error::file(&self.function.file, cause));
            }
            Some(calls) => {
                let stream = streams.stream(self.function, &feeds, calls, self.iree, self.scratch)?;
                modules.push(stream.module);
                flags.extend(stream.inputs);
            }
        }
        flags.extend_from_slice(self.flags);
        let finished = invoke(self.iree, &modules, &passable(flags, self.scratch)?, settings, self.verbose)?;
        Ok((finished, calls.unwrap_or(1)))
    }
}

/// Reads `shape rank mismatch; expected 4 dimensions but have 5`.
fn has_one_more_axis(cause: &str) -> Option<()> {
    let words = cause.split_once("shape rank mismatch")?.1.split(' ');
    let mut ranks = words.filter_map(|word| word.trim_end_matches(';').parse::<usize>().ok());
    (ranks.next()? + 1 == ranks.next()?).then_some(())
}
