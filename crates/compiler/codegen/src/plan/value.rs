//! The plan of a launch as a value: its kernels in order, where each finds its tensors, and what they cost.

use std::fmt;
use std::ops::Range;

use coralnpu_graph::Layer;
use coralnpu_graph::facts::{Block, Demand};
use coralnpu_image::{Base, Binding, Codegen, Pointer};
use coralnpu_isa::Inst;
use coralnpu_target::{ROW_BYTES, Target};

use crate::kernel::frame::Units;

pub struct Plan {
    pub(crate) stages: Vec<Stage>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) arena: Vec<Block>,
    pub(crate) arena_bytes: u32,
    pub(crate) constants: Vec<u8>,
}

pub enum Stage {
    Tuned(Tuned),
    General { layer: Layer, reads: Vec<Located>, writes: Vec<Located>, operands: Vec<Pointer> },
    Repeat(u32),
    End,
}

/// A kernel of ours.
pub struct Tuned {
    /// `None` for copies that have no layer beside them to join.
    pub layer: Option<Layer>,
    pub parts: Vec<Part>,
}

/// The code of one nest.
pub struct Part {
    pub instructions: Vec<Inst>,
    pub units: Units,
    /// An estimate for one run, without the loading of code. A scalar copy has none.
    pub cycles: Option<u64>,
    pub demand: Demand,
    pub constant_bytes: usize,
    /// The DTCM that is in use while it runs.
    pub dtcm_bytes: u32,
    /// Those of the innermost repeat in which it runs, if not in all.
    pub turns: Option<Range<u32>>,
    /// What it needs of the address table, besides the addresses of the buffers.
    pub pointers: Vec<Pointer>,
    pub reads: Vec<Located>,
    pub writes: Located,
}

/// A buffer at its address.
#[derive(Clone, PartialEq, Eq)]
pub struct Located {
    pub bytes: usize,
    pub at: Address,
    /// The bytes that a turn of the repeat at each depth moves it.
    pub moves: Vec<i64>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    /// From its first byte.
    Dtcm(u32),
    External(Base, u32),
}

impl Tuned {
    pub fn units(&self) -> Units {
        self.parts.iter().fold(Units::default(), |units, part| units.with(part.units))
    }

    pub fn codegen(&self) -> Codegen {
        match self.units() {
            Units { matrix: true, .. } => Codegen::Zvt,
            Units { vectors: true, .. } => Codegen::Rvv,
            _ => Codegen::General,
        }
    }

    pub fn instructions(&self) -> usize {
        self.parts.iter().map(|part| part.instructions.len()).sum()
    }
}

impl Plan {
    /// Each stage, with how often the body of each repeat around it runs. The list starts with 1, for the launch.
    pub(super) fn runs(&self) -> impl Iterator<Item = (&Stage, Vec<u64>)> {
        self.stages.iter().scan(vec![1u64], |times, stage| {
            times.pop_if(|_| matches!(stage, Stage::End));
            let around = times.clone();
            if let Stage::Repeat(count) = stage {
                times.push(around[around.len() - 1] * u64::from(*count));
            }
            Some((stage, around))
        })
    }

    /// An estimate for the tuned kernels, each of which is loaded once.
    pub(super) fn cycles(&self, target: &Target) -> u64 {
        let kernel = |(stage, times): (&Stage, Vec<u64>)| {
            let Stage::Tuned(kernel) = stage else { return 0 };
            let loading = target.external_cycles(4 * kernel.instructions() as u64 / u64::from(ROW_BYTES));
            kernel.parts.iter().map(|part| part.all_cycles(&times)).fold(loading, u64::saturating_add)
        };
        self.runs().map(kernel).fold(0, u64::saturating_add)
    }
}

impl Part {
    pub(super) fn runs(&self, times: &[u64]) -> u64 {
        self.turns.as_ref().map_or(times[times.len() - 1], |it| times[times.len() - 2] * it.len() as u64)
    }

    fn all_cycles(&self, times: &[u64]) -> u64 {
        self.cycles.unwrap_or(0).saturating_mul(self.runs(times))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "arena {} B, constants {} B", self.arena_bytes, self.constants.len())?;
        for (index, Binding { bytes, access, arena_offset }) in self.bindings.iter().enumerate() {
            let room = arena_offset.map(|offset| format!(", room at arena+{offset}")).unwrap_or_default();
            writeln!(f, "binding{index}: {access:?}, {bytes} B{room}")?;
        }
        let (mut total, mut unknown) = (0u64, 0);
        for (stage, times) in self.runs() {
            let indent = "  ".repeat(times.len() - 1);
            match stage {
                Stage::Repeat(count) => writeln!(f, "{indent}repeat {count}")?,
                Stage::End => writeln!(f, "{indent}end")?,
                Stage::General { layer, reads, writes, .. } => {
                    unknown += 1;
                    writeln!(f, "{indent}{} {:?}: general", layer.id, layer.name)?;
                    writeln!(f, "{indent}  {} <- {}", list(writes), list(reads))?;
                }
                Stage::Tuned(kernel) => {
                    let name = kernel
                        .layer
                        .as_ref()
                        .map_or("copies".into(), |it| format!("{} {:?}", it.id, it.name));
                    writeln!(
                        f,
                        "{indent}{name}: {}, {} instructions",
                        kernel.codegen().as_str(),
                        kernel.instructions()
                    )?;
                    for part @ Part { cycles, turns, reads, writes, .. } in &kernel.parts {
                        let turns = turns.as_ref().map(|it| format!(", in turns {it:?}")).unwrap_or_default();
                        total = total.saturating_add(part.all_cycles(&times));
                        unknown += usize::from(cycles.is_none());
                        let cycles = cycles.map(|cycles| format!(", {cycles} cycles")).unwrap_or_default();
                        let dma = if part.units.dma { ", beside DMA" } else { "" };
                        writeln!(f, "{indent}  {writes} <- {}{cycles}{turns}{dma}", list(reads))?;
                    }
                }
            }
        }
        let rest =
            if unknown > 0 { format!(", and {unknown} parts that have no estimate") } else { String::new() };
        writeln!(f, "estimated: {total} cycles without loading and starting kernels{rest}")
    }
}

fn list(buffers: &[Located]) -> String {
    let names: Vec<_> = buffers.iter().map(Located::to_string).collect();
    if names.is_empty() { "constants".into() } else { names.join(" ") }
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.at {
            Address::Dtcm(offset) => write!(f, "dtcm+{offset}")?,
            Address::External(Base::Constants, offset) => write!(f, "constants+{offset}")?,
            Address::External(Base::Arena, offset) => write!(f, "arena+{offset}")?,
            Address::External(Base::Binding(index), offset) => write!(f, "binding{index}+{offset}")?,
        }
        let mut moves = self.moves.iter().enumerate().filter(|(_, stride)| **stride != 0);
        moves.try_for_each(|(depth, stride)| write!(f, "{stride:+}*turn{depth}"))?;
        write!(f, "[{}]", self.bytes)
    }
}
