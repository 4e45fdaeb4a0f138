//! What JAX asks of a compile, read from XLA's `CompileOptionsProto`. Only the fields in use are declared.

use std::collections::BTreeMap;
use std::fmt;

use prost::Message;

use crate::device::{Device, HOST, NPU};
use crate::error::{Code, Result};

/// Where the dispatches of a program may run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Targets {
    Host,
    Npu,
    Both,
}

pub struct Options {
    /// Where the results live.
    pub device: &'static Device,
    pub targets: Targets,
    /// From `jax.jit`'s `compiler_options`.
    pub flags: Vec<String>,
}

impl Options {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let options = CompileOptions::decode(bytes)
            .map_err(|cause| Code::InvalidArgument.because(format!("bad compile options: {cause}")))?;
        let build = options.build.unwrap_or_default();
        let computations = build.assignment.unwrap_or_default().computations;
        let ids: Vec<_> = computations.into_iter().flat_map(|computation| computation.device_ids).collect();
        if ids.len() > 1 || build.replicas > 1 || build.partitions > 1 {
            return Err(Code::Unimplemented.because(
                "a program cannot be sharded or replicated; leave its inputs uncommitted to use both devices",
            ));
        }
        let device = Device::with_id(ids.first().copied().unwrap_or_default())?;
        // JAX assigns uncommitted programs to device 0 as well, but leaves all their shardings open.
        let committed = build.open_parameters.contains(&false) || build.open_results.contains(&false);
        let targets = match (device == &HOST, committed) {
            (true, true) => Targets::Host,
            (true, false) => Targets::Both,
            (false, _) => Targets::Npu,
        };
        // A program written for XLA may carry XLA's own options.
        let ours = options.overrides.into_iter().filter(|(name, _)| !name.starts_with("xla_"));
        let flags = ours.map(|(name, value)| format!("--{}={value}", name.trim_start_matches('-'))).collect();
        Ok(Self { device, targets, flags })
    }
}

/// The `DeviceAssignmentProto` of a program on `device`.
pub fn encode_assignment(device: &Device) -> Vec<u8> {
    let computations = vec![Computation { device_ids: vec![device.id.into()] }];
    Assignment { replica_count: 1, computation_count: 1, computations }.encode_to_vec()
}

impl fmt::Display for Targets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => formatter.write_str(HOST.kind),
            Self::Npu => formatter.write_str(NPU.kind),
            Self::Both => write!(formatter, "{} and {}", HOST.kind, NPU.kind),
        }
    }
}

#[derive(Message)]
struct CompileOptions {
    #[prost(message, tag = "3")]
    build: Option<BuildOptions>,
    #[prost(btree_map = "string, message", tag = "7")]
    overrides: BTreeMap<String, Override>,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(int64, tag = "5")]
    partitions: i64,
    #[prost(message, tag = "9")]
    assignment: Option<Assignment>,
    #[prost(bool, repeated, tag = "12")]
    open_results: Vec<bool>,
    #[prost(bool, repeated, tag = "18")]
    open_parameters: Vec<bool>,
}

#[derive(Message)]
struct Assignment {
    #[prost(int32, tag = "1")]
    replica_count: i32,
    #[prost(int32, tag = "2")]
    computation_count: i32,
    #[prost(message, repeated, tag = "3")]
    computations: Vec<Computation>,
}

#[derive(Message)]
struct Computation {
    #[prost(int64, repeated, tag = "1")]
    device_ids: Vec<i64>,
}

/// One of the fields is set.
#[derive(Message, PartialEq)]
struct Override {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
    #[prost(bool, optional, tag = "2")]
    switch: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    integer: Option<i64>,
    #[prost(double, optional, tag = "4")]
    real: Option<f64>,
}

impl fmt::Display for Override {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { switch: Some(value), .. } => value.fmt(formatter),
            Self { integer: Some(value), .. } => value.fmt(formatter),
            Self { real: Some(value), .. } => value.fmt(formatter),
            Self { text, .. } => text.as_deref().unwrap_or_default().fmt(formatter),
        }
    }
}
