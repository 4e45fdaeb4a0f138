//! A run as it would unfold on a chip: host layers, kernels and DMA transfers, one after another.
//!
//! No clock is read. Kernels take their cycles at the system's clock, and host layers the roofline model's time.

use coralnpu_stats::Record;
use coralnpu_stats::simulator::basis;

use crate::report::Report;
use crate::trace::{Basis, Span, Trace};

pub const TRACKS: [&str; 3] = ["Host", "Core", "DMA"];

#[derive(Clone, Copy)]
pub enum Activity<'a> {
    HostLayer,
    /// The host copies a kernel into the TCMs.
    Load(&'a Record),
    Kernel(&'a Record),
    Transfer {
        bytes: u64,
    },
}

pub struct Event<'a> {
    pub activity: Activity<'a>,
    /// The position of its layer.
    pub layer: usize,
    pub start_ns: f64,
    pub duration_ns: f64,
}

impl Activity<'_> {
    /// A position in [`TRACKS`].
    pub fn track(self) -> usize {
        match self {
            Self::HostLayer | Self::Load(_) => 0,
            Self::Kernel(_) => 1,
            Self::Transfer { .. } => 2,
        }
    }
}

impl Report {
    /// In order on each track. A host layer appears once, before the first kernel that follows it in the program.
    pub(crate) fn timeline(&self) -> Vec<Event<'_>> {
        let (mut events, mut now) = (Vec::new(), 0.0);
        let mut host =
            self.layers.iter().enumerate().filter(|(_, layer)| !layer.placed.is_on_npu()).peekable();
        for run in self.runs.iter().map(Some).chain([None]) {
            let is_due = |index: usize| run.is_none_or(|(owner, _)| index < *owner);
            while let Some((index, layer)) = host.next_if(|(index, _)| is_due(*index)) {
                let duration_ns = layer.host_ns();
                events.push(Event {
                    activity: Activity::HostLayer,
                    layer: index,
                    start_ns: now,
                    duration_ns,
                });
                now += duration_ns;
            }
            let Some((layer, record)) = run else { break };
            let load = record.cycles.total.saturating_sub(record.cycles.kernel);
            let event = |activity, start: u64, end: u64| Event {
                activity,
                layer: *layer,
                start_ns: now + self.nanoseconds(start),
                duration_ns: self.nanoseconds(end.saturating_sub(start)),
            };
            events.extend((load > 0).then(|| event(Activity::Load(record), 0, load)));
            events.push(event(Activity::Kernel(record), load, record.cycles.total));
            let transfers = record.dma.iter().map(|it| (Activity::Transfer { bytes: it.bytes }, it));
            events.extend(transfers.map(|(activity, it)| event(activity, load + it.start, load + it.end)));
            now += self.nanoseconds(record.cycles.total);
        }
        events
    }

    /// The contents of a file for Perfetto.
    pub fn to_trace(&self) -> String {
        let clock_mhz = self.clock_mhz();
        let mut trace = Trace::new(format!("{} (modelled time, at {clock_mhz} MHz)", self.model));
        let tracks = TRACKS.map(|name| trace.track(name));
        trace.note("clock_mhz", clock_mhz);
        trace.note("system", self.system_note(&self.totals()));
        trace.note("cycles", self.basis_note());
        trace.note("host", "A host layer has the roofline model's estimate, and one span for all its runs.");
        let cycles = if self.basis() == basis::MEASURED { Basis::Measured } else { Basis::Estimate };
        for event in self.timeline() {
            let layer = &self.layers[event.layer];
            let name = layer.layer.as_str();
            let span = |name: &str, basis| Span::new(name, event.start_ns, event.duration_ns, basis);
            let span = match event.activity {
                Activity::HostLayer => span(name, Basis::Estimate)
                    .with("dispatch", layer.dispatch.as_str())
                    .with("reason", layer.reason.as_str()),
                Activity::Load(record) => span("load kernel", cycles)
                    .with("layer", name)
                    .with("cycles", record.cycles.total - record.cycles.kernel),
                Activity::Kernel(Record { dispatch, codegen, cycles: counted, .. }) => {
                    span(if dispatch.layer.is_empty() { &dispatch.name } else { &dispatch.layer }, cycles)
                        .with("dispatch", dispatch.name.as_str())
                        .with("codegen", codegen.as_str())
                        .with("cycles", counted.kernel)
                        .with("cycles_basis", counted.basis.as_str())
                }
                Activity::Transfer { bytes } => {
                    span("transfer", Basis::Estimate).with("layer", name).with("bytes", bytes)
                }
            };
            trace.add(tracks[event.activity.track()], span);
        }
        trace.to_json()
    }
}
