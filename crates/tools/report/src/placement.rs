//! `coralnpu.placement.v1`, as the plugin writes it.

use std::collections::HashMap;

use coralnpu_graph::facts::{Contents, Facts, Work};
use coralnpu_stats::Record;
use coralnpu_stats::record::{Dispatch, LayerId};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub threshold: f64,
    pub itcm_bytes: u64,
    pub dtcm_bytes: u64,
    pub peak_buffers: PeakBuffers,
    pub functions: Vec<Function>,
    pub uncounted: Vec<Uncounted>,
    pub dispatches: Vec<Placed>,
    /// Its cascades and its arena. The facts of a layer are in its dispatch.
    #[serde(skip)]
    pub(crate) facts: Facts,
}

/// The copies and fills that IREE does in a function.
#[derive(Clone, Debug, Deserialize)]
pub struct Uncounted {
    pub function: String,
    pub copies: usize,
    pub fills: usize,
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
    pub id: Option<LayerId>,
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
    pub ops: u64,
    #[serde(skip)]
    pub contents: Option<Contents>,
    #[serde(skip)]
    pub work: Option<Work>,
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

    /// It is not if it stands for the kernels that only copy.
    pub(crate) fn is_layer(&self) -> bool {
        self.id.is_some() || self.executable != coralnpu_stats::record::Layer::COPIES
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
}

impl Placement {
    /// Takes in what the plugin tells the command beside the placement.
    pub fn learn(&mut self, json: &[u8]) -> serde_json::Result<()> {
        self.facts = serde_json::from_slice(json)?;
        let mut contents: HashMap<_, _> =
            self.facts.contents.drain(..).map(|it| (Some(it.layer), it)).collect();
        let work: HashMap<_, _> = self.facts.work.drain(..).map(|it| (Some(it.layer), it)).collect();
        for placed in &mut self.dispatches {
            (placed.contents, placed.work) = (contents.remove(&placed.id), work.get(&placed.id).copied());
        }
        Ok(())
    }

    /// Drops the dispatches of the other public functions.
    pub fn keep_function(&mut self, name: &str) {
        // PyTorch's and ONNX's functions do their work in an asynchronous twin.
        let is_other = |function: &String| {
            function.trim_end_matches("$async") != name
                && self.functions.iter().any(|it| it.name == *function)
        };
        self.dispatches.retain(|placed| !placed.function.as_ref().is_some_and(is_other));
        self.uncounted.retain(|it| !is_other(&it.function));
    }

    /// Counts each dispatch for that many calls of its function.
    pub fn repeat(&mut self, calls: usize) {
        for placed in &mut self.dispatches {
            placed.repeats = placed.repeats.map(|repeats| repeats.saturating_mul(calls as u64));
        }
    }

    /// For each record, the position of its dispatch.
    ///
    /// It adds a dispatch for each kernel that has none: one that only copies, or one of a module that was compiled
    /// earlier. Modules of container versions 1 and 2 have no ids, so there the names tell kernels apart.
    pub(crate) fn owners(&mut self, records: &[Record]) -> Vec<usize> {
        let known: HashMap<_, _> =
            self.dispatches.iter().enumerate().map(|(index, placed)| (placed.id, index)).collect();
        let mut added = HashMap::new();
        let mut owner = |record: &Record| {
            let Dispatch { id, executable, name, layer, .. } = record.dispatch.clone();
            let add = |(id, executable, name, layer): &(Option<LayerId>, String, String, String)| {
                self.dispatches.push(Placed {
                    id: *id,
                    executable: executable.clone(),
                    name: name.clone(),
                    layer: layer.clone(),
                    device: "npu".into(),
                    codegen: Some(record.codegen.clone()),
                    ..Placed::default()
                });
                self.dispatches.len() - 1
            };
            let found = known.get(&id).filter(|_| id.is_some()).copied();
            found.unwrap_or_else(|| *added.entry((id, executable, name, layer)).or_insert_with_key(add))
        };
        records.iter().map(&mut owner).collect()
    }
}
