//! A program from JAX, compiled or taken from a cache, and ready to run.

use std::sync::Arc;
use std::time::Instant;

use coralnpu_placement::record::{self, Placement};

use crate::array::Array;
use crate::cache::{Disk, Key, Memory};
use crate::compiler::{Compiled, Compiler};
use crate::device::Device;
use crate::error::{Code, Result};
use crate::flags::Flags;
use crate::log::Level;
use crate::options::{Options, Targets};
use crate::python::{Module, Program};
use crate::shape::Shape;

static IN_USE: Memory<Loaded> = Memory::new();

/// What executables of the same program and flags share.
struct Loaded {
    module: Module,
    module_bytes: usize,
    placement: Option<Placement>,
}

pub struct Executable {
    pub name: String,
    pub device: &'static Device,
    targets: Targets,
    pub fingerprint: String,
    pub parameters: Vec<Shape>,
    pub results: Vec<Shape>,
    loaded: Arc<Loaded>,
}

impl Executable {
    pub fn compile(code: &[u8], options: &Options) -> Result<Self> {
        Level::from_environment()?;
        let compiler = Compiler::new(Flags::new(options)?)?;
        let program = Program::read(code)?;
        let key = compiler.key(&program)?;
        let (loaded, origin) = load(&compiler, &program, key)?;
        Level::Info.log(format!("{} for {}: {origin}", program.name, options.targets));
        let Program { name, parameters, results, .. } = program;
        Ok(Self {
            name,
            device: options.device,
            targets: options.targets,
            fingerprint: key.to_string(),
            parameters,
            results,
            loaded,
        })
    }

    pub fn run(&self, arguments: &[Arc<Array>]) -> Result<Vec<Array>> {
        let bad = |cause| Err(Code::InvalidArgument.because(format!("{} {cause}", self.name)));
        if arguments.len() != self.parameters.len() {
            return bad(format!("takes {} arguments, not {}", self.parameters.len(), arguments.len()));
        }
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            if argument.shape != *parameter {
                return bad(format!("takes {parameter} as argument {index}, not {}", argument.shape));
            }
        }
        let mut results = self.results.iter().cloned().map(Array::zeroed).collect::<Result<Vec<_>>>()?;
        self.loaded.module.run(&self.name, arguments, &mut results)?;
        Ok(results)
    }

    pub fn module_bytes(&self) -> usize {
        self.loaded.module_bytes
    }

    /// The figures of `cost_analysis()`: what placement put on each device.
    pub fn costs(&self) -> Vec<(&'static str, f32)> {
        if self.targets == Targets::Host {
            // Nothing was placed, so the host's share was never counted.
            return vec![("npu_dispatches", 0.0), ("npu_macs", 0.0)];
        }
        let Some(placement) = &self.loaded.placement else { return Vec::new() };
        let on = |device| placement.dispatches.iter().filter(move |placed| placed.device == device);
        let macs = |device| on(device).filter_map(|placed| placed.macs).sum::<u64>() as f32;
        vec![
            ("npu_dispatches", on(record::Device::Npu).count() as f32),
            ("npu_macs", macs(record::Device::Npu)),
            ("host_dispatches", on(record::Device::Host).count() as f32),
            ("host_macs", macs(record::Device::Host)),
        ]
    }
}

/// The module, and in words where it came from.
fn load(compiler: &Compiler, program: &Program, key: Key) -> Result<(Arc<Loaded>, String)> {
    let cached = !compiler.flags.have_side_effects();
    if cached && let Some(loaded) = IN_USE.get(key) {
        return Ok((loaded, "found in memory".into()));
    }
    let disk = Disk::from_environment().filter(|_| cached);
    let (Compiled { module, placement }, origin) = match disk.as_ref().and_then(|disk| disk.get(key)) {
        Some(compiled) => (compiled, "found on disk".into()),
        None => {
            let start = Instant::now();
            let compiled = compiler.compile(program)?;
            if let Some(disk) = disk
                && let Err(cause) = disk.put(key, &compiled)
            {
                Level::Warning.log(format!("cannot cache in {}: {cause}", disk.folder.display()));
            }
            (compiled, format!("compiled in {:.1} s", start.elapsed().as_secs_f64()))
        }
    };
    let loaded = Loaded { module: Module::load(program, &module)?, module_bytes: module.len(), placement };
    let loaded = Arc::new(loaded);
    IN_USE.put(key, &loaded);
    Ok((loaded, origin))
}
