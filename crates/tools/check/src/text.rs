//! The report for a terminal: one block for each model.

use coralnpu_report::printable;

use crate::bench::Point;
use crate::coverage::{Coverage, Screened};
use crate::envelope::Envelope;
use crate::exact::Compiled;
use crate::finding::Finding;
use crate::fit::Axis;
use crate::screen::{Screen, Status};
use crate::words::{counted, tallied};

impl Envelope {
    /// `flags` are those that a later `--exact` run should repeat, and `system` is named in place of a target.
    pub fn to_text(&self, flags: &[String], system: Option<&str>) -> String {
        let block = |finding: &Finding| {
            let name = finding.path.to_string_lossy();
            let mut lines = figures(finding, system.unwrap_or(finding.target.name));
            lines.extend(finding.notes().map(|note| format!("note: {note}")));
            if !self.exact {
                let words = flags.iter().map(String::as_str).chain([&*name]).map(quoted);
                lines.push(format!(
                    "to be sure: coralnpu check --exact {}",
                    words.collect::<Vec<_>>().join(" ")
                ));
            }
            let verdict = if finding.no_fit.is_some() { "no-fit" } else { finding.coverage().word() };
            let header = format!("Coral NPU  {}  {verdict}\n", printable(&name));
            lines.iter().fold(header, |text, line| text + "  " + &printable(line) + "\n")
        };
        self.findings.iter().map(block).collect::<Vec<_>>().join("\n")
    }
}

fn figures(finding: &Finding, target: &str) -> Vec<String> {
    let mut lines = match (finding.coverage(), &finding.compiled) {
        (_, Some(compiled)) => placement(compiled, target),
        (Coverage::Screened(Screened::Undetermined) | Coverage::Measured(_), _) => Vec::new(),
        _ => screening(&finding.screen),
    };
    lines.extend(finding.measured.as_ref().map(measurement));
    lines
}

fn screening(screen: &Screen) -> Vec<String> {
    let (eligible, host) = (screen.with(Status::Eligible).count(), screen.with(Status::HostCertain).count());
    let ops = format!("{eligible}/{} ops", eligible + host);
    let share = match screen.percent_max() {
        Some(share) => format!("up to {} of compute can go to the NPU ({ops})", percent(share)),
        None => format!("up to {ops} can go to the NPU; none is priced"),
    };
    let mut lines = vec![format!("{share}   [static screen, upper bound]")];
    if host > 0 {
        let names = tallied(screen.with(Status::HostCertain).map(|operator| operator.name.as_str()));
        let verb = if host == 1 { "stays" } else { "stay" };
        lines.push(format!("{} {verb} on the host: {}", counted(host, "op"), names.join(", ")));
    }
    lines
}

fn placement(Compiled { share, fit, placement }: &Compiled, target: &str) -> Vec<String> {
    let ((on_npu, total), share) = (share.counts(), percent(share.percent()));
    let mut lines =
        vec![format!("{share} of dispatches run on the NPU ({on_npu}/{total})   [compiled for {target}]")];
    for (name, Axis { verdict, needed_kib, limit_kib, reason }) in fit.axes() {
        let sizes = match (needed_kib, limit_kib) {
            (Some(needed), Some(limit)) => format!(", needs {needed} of {limit} KiB"),
            (Some(needed), None) => format!(", needs {needed} KiB"),
            (None, Some(limit)) => format!(", has {limit} KiB"),
            (None, None) => String::new(),
        };
        let reason = reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
        lines.push(format!("{name:<5}  {}{sizes}{reason}", verdict.word()));
    }
    let peak = placement.peak_buffers;
    let bound = if peak.is_lower_bound { "at least " } else { "" };
    lines
        .push(format!("the module takes {} KiB, and live tensors {bound}{} bytes", fit.blob_kib, peak.bytes));
    lines
}

fn measurement(point: &Point) -> String {
    let figures = [
        point.latency_ms_mean.map(|ms| format!("mean {ms} ms")),
        point.latency_ms_p95.map(|ms| format!("p95 {ms} ms")),
        point.latency_runs.map(|runs| counted(runs as usize, "run")),
        point.arena_bytes.map(|bytes| format!("arena {bytes} bytes")),
        point.req_sram_kib.map(|kib| format!("SRAM {kib} KiB")),
    ];
    format!(
        "{}   [bench, {}]",
        figures.into_iter().flatten().collect::<Vec<_>>().join(", "),
        point.reference()
    )
}

/// Rounds to a whole number, but never so that "some" reads as none or all.
fn percent(share: f64) -> String {
    match share {
        0.0 | 100.0 | 1.0..=99.0 => format!("{share:.0}%"),
        _ => format!("{:.1}%", share.clamp(0.1, 99.9)),
    }
}

/// As one word for a shell.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "_-+=.,/:@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_none_and_all_print_as_0_and_100() {
        let printed = [0.0, 0.001, 0.6, 96.4, 99.6, 99.999, 100.0].map(percent);
        assert_eq!(printed, ["0%", "0.1%", "0.6%", "96%", "99.6%", "99.9%", "100%"]);
    }
}
