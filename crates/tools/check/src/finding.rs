//! All that is known about one model: the screen, and any compile or stored measurement.

use std::path::PathBuf;

use crate::bench::Point;
use crate::coverage::Coverage;
use crate::exact::{self, Compiled, Failure};
use crate::fit::{Compilation, Limits, kib};
use crate::screen::{Screen, Status};
use crate::targets::Target;

#[derive(Clone, Debug)]
pub struct Finding {
    /// As the user gave it.
    pub(crate) path: PathBuf,
    pub(crate) target: &'static Target,
    pub(crate) screen: Screen,
    pub(crate) compiled: Option<Compiled>,
    pub(crate) measured: Option<Point>,
    /// Why no target has room, if that is certain.
    pub(crate) no_fit: Option<String>,
    notes: Vec<String>,
}

impl Finding {
    pub fn new(path: PathBuf, target: &'static Target, screen: Screen) -> Self {
        Self { path, target, screen, compiled: None, measured: None, no_fit: None, notes: Vec::new() }
    }

    /// Adds the real compiler's answer. The error is the cause for which it refuses the model on every target.
    pub fn compile(
        &mut self,
        targets: &[&'static Target],
        limits: &Limits,
        compile: impl FnMut(&Target) -> Result<Compilation, Failure>,
    ) -> Result<(), String> {
        let choice = exact::choose(targets, limits, compile)?;
        self.notes.extend(choice.compiled.iter().flat_map(Compiled::notes).chain(choice.notes));
        (self.target, self.compiled, self.no_fit) = (choice.target, choice.compiled, choice.no_fit);
        let has_unlisted = self.screen.with(Status::HostCertain).next().is_some();
        if has_unlisted && self.compiled.as_ref().is_some_and(|compiled| compiled.share.percent() == 100.0) {
            self.notes.push("The compile left nothing on the host, whatever the table lacks.".into());
        }
        Ok(())
    }

    /// Adds the stored measurement of the model with this hash, if there is one for the reported target.
    pub fn measure(&mut self, points: &[Point], sha256: &str) {
        let found = Point::matching(points, sha256, self.target);
        let Some(&point) = found.first() else {
            self.notes.push(format!("No bench point matches this file on {}.", self.target.name));
            return;
        };
        let origin = if point.is_simulated() { "a simulator's figures, not hardware's" } else { "measured" };
        let others = if found.len() > 1 {
            format!(", the first of {} that match", found.len())
        } else {
            String::new()
        };
        self.notes.push(format!(
            "Footprint and latency are {origin}: they come from the bench point {}{others}. A bench point says \
             nothing about placement.",
            point.reference()
        ));
        self.measured = Some(point.clone());
    }

    pub(crate) fn coverage(&self) -> Coverage {
        match (self.compiled.as_ref().map(|compiled| compiled.share), &self.measured) {
            (share, Some(_)) => Coverage::Measured(share),
            (Some(share), None) => Coverage::Compiled(share),
            (None, None) => Coverage::Screened(self.screen.coverage()),
        }
    }

    /// The upper bound, which only the static screen reports.
    pub(crate) fn percent_max(&self) -> Option<f64> {
        self.screen.percent_max().filter(|_| matches!(self.coverage(), Coverage::Screened(_)))
    }

    /// `arenaBytes` and `reqSramKib`.
    pub(crate) fn footprint(&self) -> (Option<u64>, Option<u64>) {
        if let Some(point) = &self.measured {
            return (point.arena_bytes, point.req_sram_kib);
        }
        let peak = self.compiled.as_ref().map(|compiled| compiled.placement.peak_buffers);
        let bytes = peak.filter(|peak| !peak.is_lower_bound).map(|peak| peak.bytes);
        (bytes, bytes.map(kib))
    }

    /// The screen's notes explain its figures, so a compile makes them needless.
    pub(crate) fn notes(&self) -> impl Iterator<Item = &String> {
        self.screen.notes.iter().filter(|_| self.compiled.is_none()).chain(&self.notes)
    }
}
