//! The general kernels of a module: each function is compiled once, by IREE's riscv32 code generator.
//!
//! A dispatch that cannot be compiled goes to the host, or is an error if it may not.

use std::collections::HashMap;

use coralnpu_image::{Access, Binding, Codegen, Command, Image, Kernel};
use coralnpu_link::Program;
use coralnpu_mlir::{Module, Operation};
use coralnpu_placement::record::{Device, Placed, Verdict};

use crate::dialect::Launch;
use crate::general::{self, Failure, Job, Linked};
use crate::options::Options;
use crate::passes::{PassResult, copy_constant_starts, keep_filled_loops, repair_math, unslice_gathers};
use crate::read::site::Site;
use crate::record::Record;
use crate::remarks;
use crate::reports::artifacts;

pub struct General<'a, 'm, 'c> {
    module: &'m Module<'c>,
    options: &'a Options,
    functions: HashMap<Operation<'m>, Result<(Job, Linked), Failure>>,
}

impl<'a, 'm, 'c> General<'a, 'm, 'c> {
    pub fn new(module: &'m Module<'c>, options: &'a Options) -> Self {
        Self { module, options, functions: HashMap::new() }
    }

    /// Compiles the sites' functions side by side. Afterwards each site has a kernel, or is the host's.
    pub fn prepare(&mut self, sites: &[&Site<'m>]) -> PassResult<'m> {
        let (mut functions, mut jobs) = (Vec::new(), Vec::new());
        for site in sites {
            if !self.functions.contains_key(&site.function) && !functions.contains(&site.function) {
                self.avoid_faults(site.function);
                match Job::new(site, self.options.target.memory) {
                    Ok(job) => {
                        functions.push(site.function);
                        jobs.push(job);
                    }
                    Err(failure) => self.functions.extend([(site.function, Err(failure))]),
                }
            }
        }
        let outcomes = general::compile(&jobs, self.options);
        let outcomes = jobs.into_iter().zip(outcomes).map(|(job, linked)| Ok((job, linked?)));
        self.functions.extend(functions.into_iter().zip(outcomes));
        sites.iter().try_for_each(|site| match (&self.functions[&site.function], Record::pending(site.op)) {
            (Err(cause), Some(record)) => self.give_up(site, record, cause),
            _ => Ok(()),
        })
    }

    /// Does for one function what the passes after this one do for the host's.
    fn avoid_faults(&self, function: Operation<'m>) {
        copy_constant_starts::copy_starts(function);
        unslice_gathers::unslice(self.module, function);
        keep_filled_loops::keep_loops(function);
        if !repair_math::targets_vmvx(self.module) {
            repair_math::repair(self.module, function);
        }
    }

    fn give_up(&self, site: &Site<'m>, record: Record, cause: &Failure) -> PassResult<'m> {
        let (location, layer) = (site.op.location(), format!("layer '{}' ({})", record.layer, record.name));
        match cause {
            // The state of a disk must not decide where a layer runs.
            Failure::Scratch(_) => Err(self.module.context().unknown_location().error(cause.to_string())),
            Failure::Linker(_) if self.options.linking.linker.is_some() => {
                Err(location.error(format!("{layer}, with --coralnpu-embedded-linker-path: {cause}")))
            }
            _ if record.may_fall_back => {
                if cause.has_remedy() {
                    location.emit_warning(&format!("{layer} runs on the host: {cause}"));
                }
                let record = on_host(record, cause).noting(format_args!("moved to the host: {cause}"));
                remarks::moved_to_host(site.op, &record, cause);
                record.write(site.op);
                Ok(())
            }
            _ => {
                Err(location
                    .error(format!("{layer} cannot run on the NPU, and has no host to run on: {cause}")))
            }
        }
    }

    fn compiled(&self, site: &Site<'m>) -> Option<&(Job, Linked)> {
        self.functions.get(&site.function)?.as_ref().ok()
    }

    /// That of a site that was prepared, unless it went to the host.
    pub fn kernel(&self, site: &Site<'m>) -> Option<Kernel> {
        let Placed { id, executable, name, layer, .. } = Record::pending(site.op)?.placed;
        let Program { entry, segments, dtcm_used, stack } = self.compiled(site)?.1.program.clone();
        Some(Kernel {
            executable,
            name,
            layer,
            id: Some(id),
            codegen: Codegen::General,
            entry,
            segments,
            dtcm_used,
            stack,
        })
    }

    pub fn keep_artifacts(&self, site: &Site<'m>, record: &Record) -> PassResult<'m> {
        let wanted = self.compiled(site).filter(|_| self.options.linking.keep_artifacts);
        wanted.map_or(Ok(()), |(_, linked)| artifacts::keep(self.module, record, linked.artifacts()))
    }

    /// Replaces a dispatch that is no part of a model, such as one of dynamic shape, by a launch of its own.
    pub fn launch_alone(&self, site: &Site<'m>) -> PassResult<'m> {
        let (Some(kernel), Some((job, _))) = (self.kernel(site), self.compiled(site)) else { return Ok(()) };
        let bindings = site.bindings().into_iter().zip(job.binding_bytes()).map(|(binding, bytes)| {
            let access = match (binding.before, binding.after) {
                (_, None) => Access::Read,
                (None, Some(_)) => Access::Write,
                (Some(_), Some(_)) => Access::ReadWrite,
            };
            Binding::new(bytes, access)
        });
        let image = Image {
            memory: self.options.target.memory.into(),
            board: self.options.target.board,
            commands: Command::in_order(bindings.len(), 1),
            bindings: bindings.collect(),
            constants: Vec::new(),
            arena_bytes: 0,
            kernels: vec![kernel],
        };
        let image = image
            .to_bytes()
            .map_err(|error| site.op.location().error(format!("invalid general kernel: {error}")))?;
        let record = Record::take(site.op).expect("it has a kernel").compiled_by(Codegen::General);
        self.keep_artifacts(site, &record)?;
        remarks::compiled(site.op, &record);

        let results = site.op.results();
        let launch = Launch {
            image: &image,
            inputs: &site.arguments(),
            sizes: &site.dynamic_sizes(),
            outputs: &results.iter().map(|result| result.ty()).collect::<Vec<_>>(),
            tied_inputs: &site.tied_arguments(),
            records: &[record],
        };
        for (result, tensor) in results.iter().zip(launch.insert_before(self.module, site.op)) {
            result.replace_uses_with(tensor);
        }
        self.module.erase(site.op);
        Ok(())
    }
}

fn on_host(record: Record, cause: &Failure) -> Record {
    let (verdict, overflow_bytes) = match *cause {
        Failure::Kernel(coralnpu_link::Error::Itcm { bytes, .. }) => (Verdict::ItcmOverflow, Some(bytes)),
        Failure::FarTooLarge => (Verdict::ItcmOverflow, None),
        Failure::Kernel(coralnpu_link::Error::Dtcm { bytes, .. }) => (Verdict::DtcmOverflow, Some(bytes)),
        _ => (Verdict::Unsupported, None),
    };
    Record { placed: Placed { device: Device::Host, verdict, overflow_bytes, ..record.placed }, ..record }
}
