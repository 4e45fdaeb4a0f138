//! `coralnpu.placement.v1`: where each dispatch runs and why. The plugin writes it, and the tools read it.

use std::collections::HashMap;

use coralnpu_graph::facts::{Contents, Facts, Work};
use coralnpu_graph::{Layer, LayerId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[default]
    Host,
    Npu,
}

/// The reason for a device as one word, which unlike its wording does not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Affinity,
    NoHost,
    Unsupported,
    TooLarge,
    MeetsThreshold,
    NotWorthIt,
    ItcmOverflow,
    DtcmOverflow,
    /// Of a kernel that is known only from a run.
    #[default]
    #[serde(rename = "")]
    Unknown,
}

/// The plugin gives each dispatch an `Id`. A report adds kernels that have none.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, tag = "schema", rename = "coralnpu.placement.v1")]
pub struct Placement<Id: Default = Option<LayerId>> {
    pub threshold: f64,
    pub itcm_bytes: u64,
    pub dtcm_bytes: u64,
    pub peak_buffers: PeakBuffers,
    pub functions: Vec<Function>,
    pub uncounted: Vec<Uncounted>,
    pub dispatches: Vec<Placed<Id>>,
    /// Its cascades and its arena. The facts of a layer are in its dispatch.
    #[serde(skip)]
    pub facts: Facts,
}

/// The copies and fills that IREE does in a function.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Uncounted {
    pub function: String,
    pub copies: usize,
    pub fills: usize,
}

/// A public function of the module.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Function {
    pub name: String,
    /// MLIR's types. A buffer that the function never reads has only its own type.
    pub inputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct PeakBuffers {
    pub bytes: u64,
    /// Whether a tensor of unknown size was left out.
    pub is_lower_bound: bool,
}

/// One dispatch.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Placed<Id: Default = Option<LayerId>> {
    pub id: Id,
    pub executable: String,
    pub name: String,
    pub layer: String,
    pub device: Device,
    pub codegen: Option<String>,
    pub reason: String,
    pub ops: u64,
    pub bytes: u64,
    pub npu_ns: f64,
    pub host_ns: f64,
    pub verdict: Verdict,
    pub macs: Option<u64>,
    pub factor_bits: Option<u32>,
    /// What a kernel that overflowed a TCM would have needed of it, if that is known.
    pub overflow_bytes: Option<u64>,
    /// The function that holds it.
    pub function: Option<String>,
    pub repeats: Option<u64>,
    pub kernels: Vec<Kernel>,
    #[serde(skip)]
    pub contents: Option<Contents>,
    #[serde(skip)]
    pub work: Option<Work>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Kernel {
    /// The stem of its dumped files.
    pub file: String,
    pub itcm_bytes: u64,
    pub dtcm_bytes: u64,
}

impl Device {
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Npu => "npu",
        }
    }
}

impl Placed {
    pub fn is_on_npu(&self) -> bool {
        self.device == Device::Npu
    }

    /// It is not if it stands for the kernels that only copy.
    pub fn is_layer(&self) -> bool {
        self.id.is_some() || self.executable != Layer::COPIES
    }

    /// The code of its largest kernel.
    pub fn itcm_bytes(&self) -> Option<u64> {
        self.kernels.iter().map(|kernel| kernel.itcm_bytes).max()
    }

    pub fn dtcm_bytes(&self) -> Option<u64> {
        self.kernels.iter().map(|kernel| kernel.dtcm_bytes).max()
    }

    pub fn verdict_in_words(&self) -> &'static str {
        match self.verdict {
            Verdict::MeetsThreshold if self.npu_ns <= self.host_ns => "worth it",
            Verdict::MeetsThreshold => "meets the threshold",
            Verdict::NotWorthIt => "not worth it",
            Verdict::TooLarge => "too large",
            Verdict::ItcmOverflow => "overflows ITCM",
            Verdict::DtcmOverflow => "overflows DTCM",
            Verdict::Affinity => "the program's affinity",
            Verdict::NoHost => "no host device",
            Verdict::Unsupported => "unsupported",
            Verdict::Unknown => "",
        }
    }

    /// The host names a dispatch `FUNCTION_dispatch_N_KIND_SHAPE_TYPES`. This is all from `KIND` on.
    pub fn signature(&self) -> &str {
        let rest = self.name.split_once("_dispatch_").and_then(|(_, rest)| rest.split_once('_'));
        rest.map_or(&self.name, |(_, signature)| signature)
    }

    pub fn kind(&self) -> &str {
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
    pub fn learn(&mut self, facts: Facts) {
        self.facts = facts;
        let mut contents: HashMap<_, _> =
            self.facts.contents.drain(..).map(|it| (Some(it.layer), it)).collect();
        let work: HashMap<_, _> = self.facts.work.drain(..).map(|it| (Some(it.layer), it)).collect();
        for placed in &mut self.dispatches {
            (placed.contents, placed.work) = (contents.remove(&placed.id), work.get(&placed.id).copied());
        }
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
}
