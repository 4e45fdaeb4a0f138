//! The register-allocation report of one executable.
//!
//! The JSON has Google's keys first, and then ours. The pretty layout has Google's lines alone.

use std::collections::BTreeSet;
use std::fmt;

use coralnpu_image::Kernel;
use serde::Serialize;

use super::{heading, rule, yes_or_no};
use crate::code::{self, Function, Usage};

#[derive(Default, Serialize)]
pub struct Report {
    dispatches: Vec<Dispatch>,
}

#[derive(Serialize)]
struct Dispatch {
    name: String,
    #[serde(flatten)]
    spills: Spills,
    #[serde(flatten)]
    global: Option<Global>,
    loops: Vec<Loop>,
    layer: String,
    codegen: &'static str,
    vector_registers_count: u32,
    #[serde(flatten)]
    details: Details,
}

/// The code outside loops.
#[derive(Serialize)]
struct Global {
    #[serde(skip_serializing_if = "String::is_empty")]
    global_location: String,
    global_vector_registers_count: u32,
    global_vector_registers: Vec<String>,
}

#[derive(Serialize)]
struct Loop {
    header: String,
    location: String,
    depth: usize,
    vector_registers_used_count: u32,
    vector_registers_used: Vec<String>,
    #[serde(flatten)]
    spills: Spills,
    address: u32,
    #[serde(flatten)]
    details: Details,
}

#[derive(Serialize)]
struct Spills {
    vec_spills: usize,
    vec_reloads: usize,
    has_scalar_spills: bool,
}

#[derive(Serialize)]
struct Details {
    vector_configurations: BTreeSet<String>,
    vec_copies: usize,
    scalar_spills: usize,
    scalar_reloads: usize,
}

impl From<&Usage> for Spills {
    fn from(usage: &Usage) -> Self {
        Self {
            vec_spills: usage.vector_spills,
            vec_reloads: usage.vector_reloads,
            has_scalar_spills: usage.has_scalar_spills(),
        }
    }
}

impl From<&Usage> for Details {
    fn from(usage: &Usage) -> Self {
        Self {
            vector_configurations: usage.configurations.clone(),
            vec_copies: usage.vector_copies,
            scalar_spills: usage.scalar_spills,
            scalar_reloads: usage.scalar_reloads,
        }
    }
}

/// Sorted as text, so `V10` comes before `V8`.
fn names(usage: &Usage) -> Vec<String> {
    let mut names: Vec<_> = usage.groups().map(|group| group.to_string()).collect();
    names.sort();
    names
}

impl Report {
    /// Adds a kernel, unless it has no loops, spills or vector registers. `location` is empty if it is not known.
    pub fn add(&mut self, kernel: &Kernel, location: &str, vlen: u32) {
        let function = code::dispatch_function(&kernel.segments, kernel.entry, kernel.codegen, vlen);
        let Some(Function { whole, outside_loops, loops }) = function else { return };
        if loops.is_empty() && whole.vector_registers() == 0 && !whole.has_scalar_spills() {
            return;
        }
        let describe = |it: &code::Loop| Loop {
            header: format!("%bb.{}", it.block),
            location: location.to_owned(),
            depth: it.depth,
            vector_registers_used_count: it.usage.vector_registers(),
            vector_registers_used: names(&it.usage),
            spills: (&it.usage).into(),
            address: it.address,
            details: (&it.usage).into(),
        };
        self.dispatches.push(Dispatch {
            name: kernel.name.clone(),
            spills: (&whole).into(),
            global: (outside_loops.vector_registers() > 0).then(|| Global {
                global_location: location.to_owned(),
                global_vector_registers_count: outside_loops.vector_registers(),
                global_vector_registers: names(&outside_loops),
            }),
            loops: loops.iter().map(describe).collect(),
            layer: kernel.layer.clone(),
            codegen: kernel.codegen.as_str(),
            vector_registers_count: whole.vector_registers(),
            details: (&whole).into(),
        });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        heading(f, "Register Allocation Report:")?;
        self.dispatches.iter().try_for_each(|dispatch| dispatch.fmt(f))
    }
}

impl fmt::Display for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registers =
            |count, names: &[String]| format!("Vector Registers Used: {count} [{}]", names.join(", "));
        writeln!(f, "Dispatch: {}\n  {}", self.name, self.spills)?;
        if let Some(it) = &self.global {
            writeln!(f, "  Function-level (non-loop):")?;
            if !it.global_location.is_empty() {
                writeln!(f, "    Location: {}", it.global_location)?;
            }
            writeln!(f, "    {}", registers(it.global_vector_registers_count, &it.global_vector_registers))?;
        }
        for it in &self.loops {
            let location = if it.location.is_empty() { String::new() } else { format!(" ({})", it.location) };
            writeln!(f, "  Loop (depth {}) at {}{location}:", it.depth, it.header)?;
            writeln!(f, "    {}", registers(it.vector_registers_used_count, &it.vector_registers_used))?;
            writeln!(f, "    {}", it.spills)?;
        }
        rule(f, "-")
    }
}

impl fmt::Display for Spills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vec_spills, vec_reloads, has_scalar_spills } = self;
        let scalar = yes_or_no(*has_scalar_spills);
        write!(f, "Vec Spills: {vec_spills}, Vec Reloads: {vec_reloads}, Has Scalar Spills: {scalar}")
    }
}
