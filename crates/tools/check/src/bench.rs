//! Bench points: stored measurements of one model on one target.

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::targets::{BACKEND, Target};

const SCHEMA: &str = "coralnpu.bench-point.v1";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("is not a bench point: {0}")]
    Json(#[from] serde_json::Error),
    #[error("has the schema {0:?}; expected {SCHEMA:?}")]
    Schema(String),
    #[error("has a {0} that is not above zero; leave out what was not measured")]
    NotPositive(&'static str),
    #[error("has no measurement")]
    Empty,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    schema: String,
    model_sha256: String,
    target: String,
    hardware_revision: String,
    backend: String,
    measured_on: Platform,
    /// The name of the rig or the simulator.
    rig: String,
    pub(crate) arena_bytes: Option<u64>,
    pub(crate) req_sram_kib: Option<u64>,
    pub(crate) latency_ms_mean: Option<f64>,
    pub(crate) latency_ms_p95: Option<f64>,
    pub(crate) latency_runs: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Platform {
    Hardware,
    Simulator,
}

/// The hash by which points name a model.
pub fn sha256(model: &[u8]) -> String {
    format!("{:x}", Sha256::digest(model))
}

impl Point {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let point: Self = serde_json::from_str(text)?;
        let count = |count: Option<u64>| count.map(|count| count as f64);
        let figures = [
            ("arenaBytes", count(point.arena_bytes)),
            ("reqSramKib", count(point.req_sram_kib)),
            ("latencyMsMean", point.latency_ms_mean),
            ("latencyMsP95", point.latency_ms_p95),
            ("latencyRuns", count(point.latency_runs)),
        ];
        match figures.iter().find(|(_, figure)| figure.is_some_and(|figure| figure <= 0.0)) {
            _ if point.schema != SCHEMA => Err(Error::Schema(point.schema)),
            Some((key, _)) => Err(Error::NotPositive(key)),
            None if figures.iter().all(|(_, figure)| figure.is_none()) => Err(Error::Empty),
            None => Ok(point),
        }
    }

    /// The points for this model and target, those from hardware first.
    pub(crate) fn matching<'a>(points: &'a [Self], sha256: &str, target: &Target) -> Vec<&'a Self> {
        let matches = |point: &&Self| {
            point.model_sha256.eq_ignore_ascii_case(sha256)
                && (&*point.target, &*point.hardware_revision, &*point.backend)
                    == (target.name, target.hardware_revision, BACKEND)
        };
        let mut found: Vec<_> = points.iter().filter(matches).collect();
        found.sort_by_key(|point| point.is_simulated());
        found
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.measured_on == Platform::Simulator
    }

    /// The `perfRef`.
    pub(crate) fn reference(&self) -> String {
        format!("{}:{}", if self.is_simulated() { "simulator" } else { "hardware" }, self.rig)
    }
}
