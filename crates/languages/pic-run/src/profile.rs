//! The events of a run, as the pairs of begin and end events that the language's tools expect.

use std::time::Instant;

use coralnpu_pic::Position;
use serde_json::json;

/// The language's own compiler names its events so.
const PREFIX: &str = "picceler.";

#[derive(Default)]
pub struct Profile {
    events: Vec<Event>,
}

struct Event {
    builtin: String,
    at: Position,
    start: Instant,
    end: Option<Instant>,
    npu_cycles: Option<u64>,
}

impl Profile {
    pub(crate) fn begin(&mut self, builtin: &str, at: Position) {
        self.events.push(Event {
            builtin: builtin.into(),
            at,
            start: Instant::now(),
            end: None,
            npu_cycles: None,
        });
    }

    pub(crate) fn ran_on_npu(&mut self, cycles: Option<u64>) {
        self.open().into_iter().for_each(|event| event.npu_cycles = cycles);
    }

    pub(crate) fn end(&mut self) {
        self.open().into_iter().for_each(|event| event.end = Some(Instant::now()));
    }

    fn open(&mut self) -> Option<&mut Event> {
        self.events.last_mut().filter(|event| event.end.is_none())
    }

    /// The trace-event file, with the host as thread 1 and the NPU as thread 2. Times are the host's clock's.
    pub fn to_json(&self) -> String {
        let mut lines = Vec::new();
        for event in &self.events {
            let mut arguments = json!({"line": event.at.line, "column": event.at.column, "device": "host"});
            if let Some(cycles) = event.npu_cycles {
                (arguments["device"], arguments["estimated_cycles"]) = (json!("npu"), json!(cycles));
            }
            let (name, thread) =
                (format!("{PREFIX}{}", event.builtin), 1 + u8::from(event.npu_cycles.is_some()));
            for (phase, time) in [("B", event.start), ("E", event.end.unwrap_or(event.start))] {
                let micros = (time - self.events[0].start).as_nanos() as f64 / 1000.0;
                let line = json!({"name": name, "ph": phase, "ts": micros, "pid": 1, "tid": thread, "args": arguments});
                lines.push(line.to_string());
            }
        }
        format!("{{\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n"))
    }
}
