//! `coralnpu.placement.v1`, as the plugin writes it.

use std::collections::HashMap;

use coralnpu_stats::Record;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub threshold: f64,
    pub itcm_bytes: u64,
    pub dtcm_bytes: u64,
    pub peak_buffers: PeakBuffers,
    pub functions: Vec<Function>,
    pub dispatches: Vec<Placed>,
}

/// A public function of the module.
#[derive(Clone, Debug, Deserialize)]
pub struct Function {
    pub name: String,
    /// MLIR's types.
    pub inputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct PeakBuffers {
    pub bytes: u64,
    pub is_lower_bound: bool,
}

/// One dispatch.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Placed {
    pub executable: String,
    pub name: String,
    pub layer: String,
    pub device: String,
    pub codegen: Option<String>,
    pub reason: String,
    pub bytes: u64,
    pub npu_ns: f64,
    pub host_ns: f64,
    pub verdict: String,
    pub macs: Option<u64>,
    pub factor_bits: Option<u32>,
    pub overflow_bytes: Option<u64>,
    pub function: Option<String>,
    pub repeats: Option<u64>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Kernel {
    /// The stem of its dumped files.
    pub file: String,
    pub itcm_bytes: u64,
    pub dtcm_bytes: u64,
}

impl Placed {
    pub fn is_on_npu(&self) -> bool {
        self.device == "npu"
    }

    /// The code of its largest kernel.
    pub fn itcm_bytes(&self) -> Option<u64> {
        self.kernels.iter().map(|kernel| kernel.itcm_bytes).max()
    }

    pub fn dtcm_bytes(&self) -> Option<u64> {
        self.kernels.iter().map(|kernel| kernel.dtcm_bytes).max()
    }

    pub fn verdict_in_words(&self) -> &str {
        match self.verdict.as_str() {
            "meets-threshold" if self.npu_ns <= self.host_ns => "worth it",
            "meets-threshold" => "meets the threshold",
            "not-worth-it" => "not worth it",
            "too-large" => "too large",
            "itcm-overflow" => "overflows ITCM",
            "dtcm-overflow" => "overflows DTCM",
            "affinity" => "the program's affinity",
            "no-host" => "no host device",
            other => other,
        }
    }

    /// The host names a dispatch `FUNCTION_dispatch_N_KIND_SHAPE_TYPES`. This is all from `KIND` on.
    pub(crate) fn signature(&self) -> &str {
        let rest = self.name.split_once("_dispatch_").and_then(|(_, rest)| rest.split_once('_'));
        rest.map_or(&self.name, |(_, signature)| signature)
    }

    pub(crate) fn kind(&self) -> &str {
        let signature = self.signature();
        let is_shape = |at: &usize| signature[at + 1..].starts_with(|c: char| c.is_ascii_digit() || c == 'D');
        let end = signature.match_indices('_').map(|(at, _)| at).find(is_shape);
        match &signature[..end.unwrap_or(signature.len())] {
            "slow_memcpy" => "copy",
            // The host calls any sliding window a convolution.
            "conv" if self.macs.is_none() && !signature.contains('D') => "pool",
            kind => kind.trim_end_matches("_like"),
        }
    }

    fn key(&self) -> [&str; 3] {
        [&self.executable, &self.name, &self.layer]
    }
}

fn key(record: &Record) -> [&str; 3] {
    [&record.dispatch.executable, &record.dispatch.name, &record.dispatch.layer]
}

impl Placement {
    /// Drops the dispatches of the other public functions.
    pub fn keep_function(&mut self, name: &str) {
        // PyTorch's and ONNX's functions do their work in an asynchronous twin.
        let is_other = |function: &String| {
            function.trim_end_matches("$async") != name
                && self.functions.iter().any(|it| it.name == *function)
        };
        self.dispatches.retain(|placed| !placed.function.as_ref().is_some_and(is_other));
    }

    /// Counts each dispatch for that many calls of its function.
    pub fn repeat(&mut self, calls: usize) {
        for placed in &mut self.dispatches {
            placed.repeats = placed.repeats.map(|repeats| repeats.saturating_mul(calls as u64));
        }
    }

    /// The dispatches of a module that was compiled earlier, of which only the NPU's are known.
    pub fn of_records(records: &[Record]) -> Self {
        let mut seen = std::collections::HashSet::new();
        let placed = |record: &Record| Placed {
            executable: record.dispatch.executable.clone(),
            name: record.dispatch.name.clone(),
            layer: record.dispatch.layer.clone(),
            device: "npu".into(),
            codegen: Some(record.codegen.clone()),
            ..Placed::default()
        };
        let dispatches = records.iter().filter(|record| seen.insert(key(record))).map(placed).collect();
        Self { dispatches, ..Self::default() }
    }

    /// For each record, the position of its dispatch. Dispatches with the same names take their runs in turn.
    pub(crate) fn owners(&self, records: &[Record]) -> Vec<Option<usize>> {
        let mut turns: HashMap<_, (Vec<usize>, usize)> = HashMap::new();
        for (index, placed) in self.dispatches.iter().enumerate().filter(|(_, placed)| placed.is_on_npu()) {
            turns.entry(placed.key()).or_default().0.extend(vec![index; placed.kernels.len()]);
        }
        // Folded padding has no kernel, and nothing is known of a module's kernels but their records.
        for (index, placed) in self.dispatches.iter().enumerate() {
            if let Some((order, _)) = turns.get_mut(&placed.key()).filter(|(order, _)| order.is_empty()) {
                order.push(index);
            }
        }
        let owner = |record| {
            let (order, taken) = turns.get_mut(&key(record))?;
            *taken += 1;
            Some(order[(*taken - 1) % order.len()])
        };
        records.iter().map(owner).collect()
    }
}
