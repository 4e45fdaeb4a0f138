//! The result of a whole run, its exit status, and its JSON form, which `docs/check.schema.json` describes.

use std::fmt::Display;
use std::path;

use serde::Serialize;

use crate::finding::Finding;
use crate::fit::Fit;
use crate::targets::{BACKEND, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Code {
    #[serde(rename = "model.bench-point-unreadable")]
    BenchPointUnreadable,
    #[serde(rename = "model.check-failed")]
    CheckFailed,
    #[serde(rename = "model.check-usage")]
    Usage,
    #[serde(rename = "model.check-sku-unresolved")]
    UnknownTarget,
    #[serde(rename = "model.sram-no-fit")]
    NoFit,
    #[serde(rename = "model.internal-failure")]
    Internal,
}

#[derive(Clone, Debug, Serialize)]
struct Issue {
    code: Code,
    severity: &'static str,
    message: String,
}

#[derive(Clone, Debug)]
pub struct Envelope {
    /// The name of the first target.
    pub sku: String,
    pub(crate) exact: bool,
    pub(crate) findings: Vec<Finding>,
    issues: Vec<Issue>,
}

impl Code {
    fn exit_status(self) -> u8 {
        match self {
            Self::BenchPointUnreadable => 0,
            Self::CheckFailed => 1,
            Self::Usage | Self::UnknownTarget | Self::NoFit => 2,
            Self::Internal => 5,
        }
    }
}

impl Envelope {
    pub fn new(exact: bool) -> Self {
        Self { sku: Target::standard().name.into(), exact, findings: Vec::new(), issues: Vec::new() }
    }

    pub fn add(&mut self, finding: Finding) {
        if let Some(cause) = &finding.no_fit {
            self.raise(Code::NoFit, format_args!("{}: does not fit: {cause}", finding.path.display()));
        }
        self.findings.push(finding);
    }

    pub fn raise(&mut self, code: Code, message: impl Display) {
        let severity = if code.exit_status() == 0 { "warning" } else { "error" };
        self.issues.push(Issue { code, severity, message: message.to_string() });
    }

    /// The severity and the message of each issue.
    pub fn issues(&self) -> impl Iterator<Item = (&str, &str)> {
        self.issues.iter().map(|issue| (issue.severity, issue.message.as_str()))
    }

    pub fn exit_status(&self) -> u8 {
        self.issues.iter().map(|issue| issue.code.exit_status()).max().unwrap_or(0)
    }

    pub fn to_json(&self) -> String {
        let document = Document {
            command: "check",
            ok: self.exit_status() == 0,
            exit_code: self.exit_status(),
            project: (),
            data: Data {
                schema_version: "1",
                sku: &self.sku,
                exact: self.exact,
                models: self.findings.iter().map(Model::new).collect(),
            },
            issues: &self.issues,
            sdk: Sdk { version: env!("CARGO_PKG_VERSION") },
        };
        serde_json::to_string_pretty(&document).expect("the document is plain data") + "\n"
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    command: &'a str,
    ok: bool,
    exit_code: u8,
    project: (),
    data: Data<'a>,
    issues: &'a [Issue],
    sdk: Sdk,
}

#[derive(Serialize)]
struct Sdk {
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    schema_version: &'a str,
    sku: &'a str,
    exact: bool,
    models: Vec<Model<'a>>,
}

#[derive(Serialize)]
struct Model<'a> {
    name: String,
    source: String,
    backends: [Backend<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Backend<'a> {
    backend: &'a str,
    variant: &'a str,
    table: Option<&'a str>,
    npu_coverage: &'a str,
    compute_on_npu_pct_max: Option<f64>,
    npu_placement_pct_real: Option<f64>,
    uncosted_cpu_op_count: usize,
    basis: &'a str,
    confidence: &'a str,
    arena_bytes: Option<u64>,
    req_sram_kib: Option<u64>,
    latency_ms_mean: Option<f64>,
    latency_ms_p95: Option<f64>,
    latency_runs: Option<u64>,
    perf_ref: Option<String>,
    sram_fit: Option<&'a Fit>,
    notes: Vec<&'a String>,
    ops: Vec<Op<'a>>,
}

#[derive(Serialize)]
struct Op<'a> {
    op: &'a str,
    status: &'a str,
    reason: &'a str,
    macs: u64,
}

impl<'a> Model<'a> {
    fn new(finding: &'a Finding) -> Self {
        let Finding { path, screen, compiled, measured, .. } = finding;
        let (coverage, point) = (finding.coverage(), measured.as_ref());
        let (arena_bytes, req_sram_kib) = finding.footprint();
        let ops = screen.operators.iter().map(|(operator, status)| {
            let (status, reason) = status.words();
            Op { op: &operator.name, status, reason, macs: operator.price.macs() }
        });
        let backend = Backend {
            backend: BACKEND,
            variant: finding.target.variant,
            table: screen.table.as_deref(),
            npu_coverage: coverage.word(),
            compute_on_npu_pct_max: finding.percent_max(),
            npu_placement_pct_real: compiled.as_ref().map(|compiled| compiled.share.percent()),
            uncosted_cpu_op_count: screen.uncosted_host_count(),
            basis: coverage.basis(),
            confidence: coverage.confidence(),
            arena_bytes,
            req_sram_kib,
            latency_ms_mean: point.and_then(|point| point.latency_ms_mean),
            latency_ms_p95: point.and_then(|point| point.latency_ms_p95),
            latency_runs: point.and_then(|point| point.latency_runs),
            perf_ref: point.map(|point| point.reference()),
            sram_fit: compiled.as_ref().map(|compiled| &compiled.fit),
            notes: finding.notes().collect(),
            ops: ops.collect(),
        };
        // Links are not followed, and `..` is removed only by following them.
        let has_parent = path.components().any(|part| part == path::Component::ParentDir);
        let source = if has_parent { path.canonicalize() } else { path::absolute(path) };
        Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            source: source.as_ref().unwrap_or(path).to_string_lossy().into_owned(),
            backends: [backend],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_status_wins() {
        let mut envelope = Envelope::new(false);
        let codes =
            [Code::BenchPointUnreadable, Code::CheckFailed, Code::NoFit, Code::Internal, Code::CheckFailed];
        let raise = |code| {
            envelope.raise(code, "");
            envelope.exit_status()
        };
        assert_eq!(codes.map(raise), [0, 1, 2, 5, 5]);
    }
}
