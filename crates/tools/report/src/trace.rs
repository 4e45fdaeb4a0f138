//! Writes spans of time in the JSON trace-event format, which Perfetto and `chrome://tracing` open.

use serde_json::{Map, Value, json};

/// All tracks belong to one process.
const PROCESS: u32 = 1;

/// Where a span's length comes from. It is the span's category, and its `basis` argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// A clock.
    Measured,
    /// A model or a simulator.
    Estimate,
}

/// One row of the viewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Track(usize);

/// The spans of one track must follow or contain each other.
#[derive(Clone, Debug)]
pub struct Span {
    name: String,
    start_ns: f64,
    duration_ns: f64,
    basis: Basis,
    arguments: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub struct Trace {
    title: String,
    tracks: Vec<String>,
    spans: Vec<(Track, Span)>,
    notes: Map<String, Value>,
}

impl Span {
    pub fn new(name: impl Into<String>, start_ns: f64, duration_ns: f64, basis: Basis) -> Self {
        Self { name: name.into(), start_ns, duration_ns, basis, arguments: Map::new() }
    }

    /// Adds a value that the viewer shows when the span is selected.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.arguments.insert(key.into(), value.into());
        self
    }

    fn event(&self, track: Track) -> Value {
        let basis = if self.basis == Basis::Measured { "measured" } else { "estimate" };
        let mut arguments = self.arguments.clone();
        arguments.insert("basis".into(), basis.into());
        // Perfetto keeps whole nanoseconds. With both ends rounded, spans that touch do not come to overlap.
        let (start, end) = (self.start_ns.round(), (self.start_ns + self.duration_ns).round());
        json!({"ph": "X", "name": self.name, "cat": basis, "pid": PROCESS, "tid": track.0,
               "ts": start / 1000.0, "dur": (end - start) / 1000.0, "args": arguments})
    }
}

impl Trace {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), tracks: Vec::new(), spans: Vec::new(), notes: Map::new() }
    }

    /// The track of this name. A new one goes below the others.
    pub fn track(&mut self, name: &str) -> Track {
        let index = self.tracks.iter().position(|other| other == name).unwrap_or_else(|| {
            self.tracks.push(name.into());
            self.tracks.len() - 1
        });
        // The viewer takes thread 0 for the idle task.
        Track(index + 1)
    }

    pub fn add(&mut self, track: Track, span: Span) {
        self.spans.push((track, span));
    }

    /// Records a fact about the whole trace, under `otherData`.
    pub fn note(&mut self, key: &str, value: impl Into<Value>) {
        self.notes.insert(key.into(), value.into());
    }

    /// The file's contents, with one event a line.
    pub fn to_json(&self) -> String {
        let describe = |what: &str, thread: usize, arguments: Value| {
            json!({"ph": "M", "name": what, "pid": PROCESS,
                   "tid": thread, "ts": 0, "args": arguments})
        };
        let mut events = vec![describe("process_name", 0, json!({"name": self.title}))];
        for (thread, name) in (1..).zip(&self.tracks) {
            events.push(describe("thread_name", thread, json!({"name": name})));
            events.push(describe("thread_sort_index", thread, json!({"sort_index": thread})));
        }
        let mut spans: Vec<_> = self.spans.iter().collect();
        // A span goes before those that it contains.
        spans.sort_by(|(_, a), (_, b)| {
            a.start_ns.total_cmp(&b.start_ns).then(b.duration_ns.total_cmp(&a.duration_ns))
        });
        let events = events.into_iter().chain(spans.into_iter().map(|(track, span)| span.event(*track)));
        let events = events.map(|event| event.to_string()).collect::<Vec<_>>().join(",\n");
        let notes = Value::from(self.notes.clone());
        format!("{{\"displayTimeUnit\":\"ns\",\"otherData\":{notes},\"traceEvents\":[\n{events}\n]}}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_in_order_on_named_tracks_and_names_stay_text() {
        let mut trace = Trace::new("model");
        let (host, core) = (trace.track("Host"), trace.track("Core"));
        assert_eq!(trace.track("Host"), host);
        trace.add(core, Span::new("\"<b>\n", 1001.25, 1.25, Basis::Estimate).with("cycles", 1));
        trace.add(host, Span::new("load", 0.0, 2000.0, Basis::Measured));
        trace.note("clock_mhz", 800);

        let file: Value = serde_json::from_str(&trace.to_json()).unwrap();
        let events = file["traceEvents"].as_array().unwrap();
        let named = events.iter().filter(|event| event["name"] == "thread_name");
        let named: Vec<_> = named.map(|event| json!([event["tid"], event["args"]["name"]])).collect();
        assert_eq!(named, [json!([1, "Host"]), json!([2, "Core"])]);
        assert_eq!(events[events.len() - 2]["cat"], "measured");
        let expected = json!({"ph": "X", "name": "\"<b>\n", "cat": "estimate", "pid": 1, "tid": 2,
                              "ts": 1.001, "dur": 0.002, "args": {"basis": "estimate", "cycles": 1}});
        assert_eq!(events.last(), Some(&expected));
        assert_eq!(file["otherData"]["clock_mhz"], 800);
    }
}
