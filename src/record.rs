//! Where one dispatch runs and why. It travels as an attribute: first on the dispatch, then on its launch.

use std::ops::Deref;

use coralnpu_graph::{Layer, LayerId};
use coralnpu_image::Codegen;
use coralnpu_mlir::{Attribute, Context, Operation};
use coralnpu_placement::record::{Device, Placed};
use serde_json::{from_value, json};

pub const ATTRIBUTE: &str = "coralnpu.placement";

/// An entry of the placement, with what only the passes need.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its function, repeats and kernels are left for the report to fill in.
    pub placed: Placed<LayerId>,
    /// Whether the host may run it if the NPU cannot.
    pub may_fall_back: bool,
    /// How often it runs in one launch.
    pub turns: u64,
}

impl Deref for Record {
    type Target = Placed<LayerId>;

    fn deref(&self) -> &Self::Target {
        &self.placed
    }
}

impl Record {
    /// The record of a dispatch that is still to be compiled for the NPU.
    pub fn pending(dispatch: Operation<'_>) -> Option<Self> {
        Self::read_all(dispatch)
            .pop()
            .filter(|_| dispatch.name() == "flow.dispatch")
            .filter(|record| record.device == Device::Npu)
    }

    /// Takes the record off a dispatch that a launch is to replace.
    pub fn take(dispatch: Operation<'_>) -> Option<Self> {
        Self::pending(dispatch).inspect(|_| dispatch.remove_attribute(ATTRIBUTE))
    }

    pub fn read_all(op: Operation<'_>) -> Vec<Self> {
        let entries = op.attribute(ATTRIBUTE).and_then(Attribute::as_array).unwrap_or_default();
        entries.into_iter().filter_map(Self::from_attribute).collect()
    }

    pub fn write_all(op: Operation<'_>, records: &[Self]) {
        let context = op.context();
        op.set_attribute(ATTRIBUTE, context.array(records.iter().map(|record| record.to_attribute(context))));
    }

    pub fn write(self, op: Operation<'_>) {
        Self::write_all(op, &[self]);
    }

    pub fn compiled_by(mut self, codegen: Codegen) -> Self {
        self.placed.codegen = Some(codegen.as_str().to_owned());
        self
    }

    pub fn layer(&self) -> Layer {
        Layer {
            id: self.id,
            name: self.layer.clone(),
            executable: self.executable.clone(),
            export: self.name.clone(),
        }
    }

    /// Adds to the reason.
    pub fn noting(mut self, note: impl std::fmt::Display) -> Self {
        self.placed.reason += &format!("; {note}");
        self
    }

    fn from_attribute(entry: Attribute<'_>) -> Option<Self> {
        let text = |name| entry.get(name)?.as_string();
        let count = |name| Some(entry.get(name)?.as_integer()? as u64);
        let time = |name| entry.get(name)?.as_float();
        let placed = Placed {
            id: LayerId(count("index")? as u32),
            executable: text("executable")?,
            name: text("name")?,
            layer: text("layer")?,
            device: from_value(text("device")?.into()).ok()?,
            codegen: text("codegen"),
            reason: text("reason")?,
            ops: count("ops")?,
            bytes: count("bytes")?,
            npu_ns: time("npu_ns")?,
            host_ns: time("host_ns")?,
            verdict: from_value(text("verdict")?.into()).ok()?,
            macs: count("macs"),
            factor_bits: count("factor_bits").map(|bits| bits as u32),
            overflow_bytes: count("overflow_bytes"),
            ..Placed::default()
        };
        let may_fall_back = entry.get("may_fall_back")?.as_bool()?;
        Some(Self { placed, may_fall_back, turns: count("turns").unwrap_or(1) })
    }

    fn to_attribute<'m>(&self, context: Context<'m>) -> Attribute<'m> {
        let mut entries = vec![
            ("index", context.i64(self.id.0.into())),
            ("executable", context.string(&self.executable)),
            ("name", context.string(&self.name)),
            ("layer", context.string(&self.layer)),
            ("device", context.string(self.device.name())),
            ("reason", context.string(&self.reason)),
            ("ops", context.i64(self.ops as i64)),
            ("bytes", context.i64(self.bytes as i64)),
            ("npu_ns", context.f64(self.npu_ns)),
            ("host_ns", context.f64(self.host_ns)),
            ("verdict", context.string(json!(self.verdict).as_str().expect("it is a word"))),
            ("may_fall_back", context.bool(self.may_fall_back)),
        ];
        entries.extend(self.codegen.iter().map(|codegen| ("codegen", context.string(codegen))));
        let counts = [
            ("macs", self.macs),
            ("factor_bits", self.factor_bits.map(u64::from)),
            ("overflow_bytes", self.overflow_bytes),
            ("turns", Some(self.turns).filter(|&turns| turns > 1)),
        ];
        entries
            .extend(counts.into_iter().filter_map(|(name, count)| Some((name, context.i64(count? as i64)))));
        context.dictionary(&entries)
    }
}
