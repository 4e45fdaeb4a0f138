//! `coralnpu.metrics.v1`: the target, the dispatches and the memory use of one executable.

use std::fmt;

use coralnpu_image::{Codegen, Kernel};
use coralnpu_target::Target;
use serde::Serialize;

use super::{heading, ratio, rule, yes_or_no};

#[derive(Serialize)]
pub struct Metrics {
    schema: &'static str,
    executable: String,
    target: TargetFacts,
    dispatches: Vec<Dispatch>,
    elf: Elf,
}

#[derive(Serialize)]
struct TargetFacts {
    triple: &'static str,
    cpu_features: String,
    abi: String,
    vlen: u32,
    float: bool,
    zvt: bool,
    dtcm_kb: u32,
    num_vector_registers: u32,
}

#[derive(Serialize)]
struct Dispatch {
    name: String,
    ordinal: usize,
    workgroup_size: [u32; 3],
    binding_count: usize,
    constant_count: usize,
    zvt: Zvt,
    layer: String,
    codegen: &'static str,
    code_bytes: usize,
}

#[derive(Serialize)]
struct Zvt {
    lowered: bool,
}

#[derive(Serialize)]
struct Elf {
    regions: Regions,
}

#[derive(Serialize)]
struct Regions {
    itcm: Region,
    dtcm: Region,
}

/// The most that any kernel takes of one memory.
#[derive(Serialize)]
struct Region {
    start: u32,
    size: u32,
    used: u32,
    stack: u32,
    free: u32,
}

impl Region {
    fn new(coralnpu_target::Region { base, size }: coralnpu_target::Region) -> Self {
        Self { start: base, size, used: 0, stack: 0, free: size }
    }

    fn hold(&mut self, used: u32, stack: u32) {
        (self.used, self.stack) = (self.used.max(used), self.stack.max(stack));
        self.free = self.free.min(self.size.saturating_sub(used + stack));
    }
}

impl Metrics {
    pub fn new(executable: &str, target: &Target, abi: &str) -> Self {
        let Target { memory, features, limits, .. } = target;
        Self {
            schema: "coralnpu.metrics.v1",
            executable: executable.to_owned(),
            target: TargetFacts {
                triple: "riscv32-unknown-unknown-eabi-elf",
                cpu_features: features.to_string(),
                abi: abi.to_owned(),
                vlen: features.vlen,
                float: features.f,
                zvt: features.zvtbase,
                dtcm_kb: memory.dtcm.size >> 10,
                num_vector_registers: limits.vector_registers,
            },
            dispatches: Vec::new(),
            elf: Elf { regions: Regions { itcm: Region::new(memory.itcm), dtcm: Region::new(memory.dtcm) } },
        }
    }

    /// `bindings` and `constants` count the tensors and the scalars that the dispatch takes and gives.
    pub fn add(&mut self, kernel: &Kernel, bindings: usize, constants: usize) {
        let Regions { itcm, dtcm } = &mut self.elf.regions;
        let code = kernel.segments.iter().filter(|segment| segment.address < itcm.size);
        let code_bytes = code.clone().map(|segment| segment.bytes.len()).sum();
        let end = code.map(|segment| segment.address + segment.bytes.len() as u32).max();
        itcm.hold(end.unwrap_or(0), 0);
        dtcm.hold(kernel.dtcm_used, kernel.stack.len() as u32);
        self.dispatches.push(Dispatch {
            name: kernel.name.clone(),
            ordinal: self.dispatches.len(),
            workgroup_size: [1; 3],
            binding_count: bindings,
            constant_count: constants,
            zvt: Zvt { lowered: kernel.codegen == Codegen::Zvt },
            layer: kernel.layer.clone(),
            codegen: kernel.codegen.as_str(),
            code_bytes,
        });
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TargetFacts { triple, cpu_features, abi, vlen, float, zvt, dtcm_kb, num_vector_registers } =
            &self.target;
        heading(f, format_args!("CoralNPU Metrics: {}", self.executable))?;
        writeln!(
            f,
            "Target:\n  Triple: {triple}\n  CPU Features: {cpu_features}\n  ABI: {abi}\n  VLEN: {vlen}"
        )?;
        writeln!(f, "  Float: {}, Zvt: {}", yes_or_no(*float), yes_or_no(*zvt))?;
        writeln!(f, "  DTCM (KB): {dtcm_kb}, Vector Registers: {num_vector_registers}")?;
        writeln!(f, "Dispatches: {}", self.dispatches.len())?;
        for it in &self.dispatches {
            writeln!(f, "  Dispatch: {}\n    Ordinal: {}", it.name, it.ordinal)?;
            writeln!(f, "    Workgroup Size: {}", it.workgroup_size.map(|size| size.to_string()).join("x"))?;
            writeln!(f, "    Bindings: {}, Constants: {}", it.binding_count, it.constant_count)?;
            writeln!(f, "    Code: {}, {} bytes", it.codegen, it.code_bytes)?;
        }
        let Regions { itcm, dtcm } = &self.elf.regions;
        writeln!(f, "Memory:\n  ITCM: {itcm}\n  DTCM: {dtcm}")?;
        rule(f, "-")
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, used, stack, free, .. } = *self;
        let percent = 100.0 * ratio((size - free).into(), size.into());
        write!(f, "{used} used, {stack} stack, {free} free of {size} bytes ({percent:.1}% taken)")
    }
}
