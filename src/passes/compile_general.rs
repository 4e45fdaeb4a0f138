//! Compiles each remaining NPU dispatch with the host's riscv32 code generator, as a launch of its own.
//!
//! One that cannot be compiled goes to the host, or is an error if it may not.

use std::collections::HashMap;

use coralnpu_image::{Access, Binding, Codegen, Command, Image, Kernel};
use coralnpu_link::Program;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation};
use coralnpu_target::Target;

use super::{Pass, PassResult};
use crate::dialect::Launch;
use crate::general::{self, Failure, Job};
use crate::options::Options;
use crate::read::site::Site;
use crate::record::Record;
use crate::remarks;
use crate::reports::artifacts;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-compile-general",
        description: "Turns NPU dispatches into launches of kernels from the host's LLVM",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let pending: Vec<_> =
        Site::all(module).into_iter().filter_map(|site| Some((Record::pending(site.op)?, site))).collect();
    let mut jobs = Vec::new();
    let mut job_of: HashMap<Operation<'m>, Result<usize, Failure>> = HashMap::new();
    for (_, site) in &pending {
        job_of.entry(site.function).or_insert_with(|| {
            jobs.push(Job::new(site, options.target.memory)?);
            Ok(jobs.len() - 1)
        });
    }
    let programs = general::compile(&jobs, options);

    for (record, site) in pending {
        let compiled = job_of[&site.function]
            .clone()
            .and_then(|job| Ok((&jobs[job], programs[job].as_ref().map_err(Failure::clone)?)));
        let (layer, name) = (&record.layer, &record.name);
        match compiled {
            Ok((job, linked)) => {
                if options.linking.keep_artifacts {
                    artifacts::keep(module, &record, linked.artifacts())?;
                }
                let image = image(&site, &record, job, linked.program.clone(), &options.target).to_bytes();
                let image = image
                    .map_err(|error| site.op.location().error(format!("invalid general kernel: {error}")))?;
                let record = record.compiled_by(Codegen::General);
                remarks::compiled(site.op, &record);
                launch(module, &site, &image, record);
            }
            // The state of a disk must not decide where a layer runs.
            Err(cause @ Failure::Scratch(_)) => {
                return Err(module.context().unknown_location().error(cause.to_string()));
            }
            Err(cause @ Failure::Linker(_)) if options.linking.linker.is_some() => {
                let message =
                    format!("layer '{layer}' ({name}), with --coralnpu-embedded-linker-path: {cause}");
                return Err(site.op.location().error(message));
            }
            Err(cause) if record.may_fall_back => {
                if cause.has_remedy() {
                    site.op
                        .location()
                        .emit_warning(&format!("layer '{layer}' ({name}) runs on the host: {cause}"));
                }
                let record = on_host(record, &cause).noting(format_args!("moved to the host: {cause}"));
                remarks::moved_to_host(site.op, &record, &cause);
                record.write(site.op);
            }
            Err(cause) => {
                let message = format!(
                    "layer '{layer}' ({name}) cannot run on the NPU, and has no host to run on: {cause}"
                );
                return Err(site.op.location().error(message));
            }
        }
    }
    Ok(())
}

fn on_host(record: Record, cause: &Failure) -> Record {
    let (verdict, overflow_bytes) = match *cause {
        Failure::Kernel(coralnpu_link::Error::Itcm { bytes, .. }) => ("itcm-overflow", Some(bytes)),
        Failure::FarTooLarge => ("itcm-overflow", None),
        Failure::Kernel(coralnpu_link::Error::Dtcm { bytes, .. }) => ("dtcm-overflow", Some(bytes)),
        _ => ("unsupported", None),
    };
    Record { device: Record::HOST.to_owned(), verdict: verdict.to_owned(), overflow_bytes, ..record }
}

fn image(site: &Site<'_>, record: &Record, job: &Job, program: Program, target: &Target) -> Image {
    let bindings = site.bindings().into_iter().zip(job.binding_bytes()).map(|(binding, bytes)| {
        let access = match (binding.before, binding.after) {
            (_, None) => Access::Read,
            (None, Some(_)) => Access::Write,
            (Some(_), Some(_)) => Access::ReadWrite,
        };
        Binding::new(bytes, access)
    });
    let kernel = Kernel {
        executable: record.executable.clone(),
        name: record.name.clone(),
        layer: record.layer.clone(),
        id: None,
        codegen: Codegen::General,
        entry: program.entry,
        segments: program.segments,
        dtcm_used: program.dtcm_used,
        stack: program.stack,
    };
    Image {
        memory: target.memory.into(),
        board: target.board,
        commands: Command::in_order(bindings.len(), 1),
        bindings: bindings.collect(),
        constants: Vec::new(),
        arena_bytes: 0,
        kernels: vec![kernel],
    }
}

fn launch<'m>(module: &'m Module<'_>, site: &Site<'m>, image: &[u8], record: Record) {
    let results = site.op.results();
    let launch = Launch {
        image,
        inputs: &site.arguments(),
        sizes: &site.dynamic_sizes(),
        outputs: &results.iter().map(|result| result.ty()).collect::<Vec<_>>(),
        tied_inputs: &site.tied_arguments(),
        records: &[record],
    };
    for (result, tensor) in results.iter().zip(launch.insert_before(module, site.op)) {
        result.replace_uses_with(tensor);
    }
    module.erase(site.op);
}
