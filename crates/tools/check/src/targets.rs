//! The configurations of the core that a model can be checked for.

use coralnpu_target::{Features, MemoryMap};

/// What results and bench points call the NPU, whichever target it is.
pub const BACKEND: &str = "coralnpu";

#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    pub name: &'static str,
    pub(crate) variant: &'static str,
    /// What a bench point must have been measured on. It changes when the core's timing does.
    pub(crate) hardware_revision: &'static str,
    has_matrix_unit: bool,
    memory: MemoryMap,
}

/// The first is the default.
static TARGETS: [Target; 3] = [
    Target::new("coralnpu", "zvt", true, MemoryMap::DEFAULT),
    Target::new("coralnpu-rvv", "rvv", false, MemoryMap::DEFAULT),
    Target::new("coralnpu-highmem", "zvt-highmem", true, MemoryMap::HIGHMEM),
];

#[derive(Debug, thiserror::Error)]
#[error("unknown target {0:?}; expected one of {known}", known = TARGETS.each_ref().map(|it| it.name).join(", "))]
pub struct UnknownTarget(pub String);

impl Target {
    const fn new(
        name: &'static str,
        variant: &'static str,
        has_matrix_unit: bool,
        memory: MemoryMap,
    ) -> Self {
        Self { name, variant, hardware_revision: "1", has_matrix_unit, memory }
    }

    pub fn standard() -> &'static Self {
        &TARGETS[0]
    }

    /// The one that stands for a system's core in a report.
    pub fn nearest(system: &coralnpu_target::Target) -> &'static Self {
        let distance = |it: &&Self| {
            (
                it.has_matrix_unit != system.features.zvtbase,
                it.memory.is_highmem() != system.memory.is_highmem(),
            )
        };
        TARGETS.iter().min_by_key(distance).expect("there are targets")
    }

    /// The targets in the order in which they are tried: the default first. Never empty.
    pub fn resolve(names: &[String]) -> Result<Vec<&'static Self>, UnknownTarget> {
        let mut targets = Vec::new();
        for name in names {
            let target = TARGETS.iter().find(|target| target.name.eq_ignore_ascii_case(name));
            let target = target.ok_or_else(|| UnknownTarget(name.clone()))?;
            targets.extend(Some(target).filter(|target| !targets.contains(target)));
        }
        targets.sort_by_key(|&target| target != Self::standard());
        Ok(if targets.is_empty() { vec![Self::standard()] } else { targets })
    }

    /// The compiler's flags for this core.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if !self.has_matrix_unit {
            flags.push(format!("--coralnpu-target-cpu-features={}", Features::default().without_zvt()));
        }
        if self.memory.is_highmem() {
            flags.push("--coralnpu-linker-script-path=coralnpu_tcm_highmem.ld".into());
            flags.push(format!("--coralnpu-dtcm-size-kb={}", self.memory.dtcm.size >> 10));
        }
        flags
    }
}
