//! Turns NPU dispatches into launches. A function of static shapes that is wholly for the NPU becomes one launch.
//!
//! Otherwise each run of dispatches that nothing of IREE's comes between is a launch, and so is each dispatch of
//! dynamic shape. What has no tuned code gets a general kernel, and what has none of those goes to the host.

mod general;
mod runs;
mod whole;

use std::collections::{HashMap, HashSet};
use std::fmt::{Display, Write};
use std::sync::Arc;

use coralnpu_codegen::{Cause, Compiled};
use coralnpu_graph::facts::Facts;
use coralnpu_graph::{LayerId, Model};
use coralnpu_image::{Codegen, Image};
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Block, Diagnostic, Module, Operation};

use self::general::General;
use super::{Pass, PassResult};
use crate::dialect::MAX_BINDINGS;
use crate::options::Options;
use crate::read::model::{Sources, StaticSite};
use crate::read::site::Site;
use crate::read::{byte_size, dispatch};
use crate::record::Record;
use crate::{remarks, reports};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-compile",
        description: "Turns NPU dispatches, and the copies and loops between them, into launches",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let sites: Vec<_> =
        Site::all(module).into_iter().filter(|site| Record::pending(site.op).is_some()).collect();
    let mut compiler = Compiler {
        module,
        options,
        sources: Sources::new(module, options.fast_math, options.export.is_some()),
        general: General::new(module, options),
        declined: HashSet::new(),
        plans: String::new(),
        facts: reports::facts::begin(module),
    };
    let unread = compiler.read(&sites);
    compiler.general.prepare(&unread)?;
    let functions =
        module.operation().children().into_iter().filter(|op| !op.name().ends_with(".executable"));
    for function in functions.filter(|_| !sites.is_empty() || options.export.is_some()) {
        if !compiler.whole(function)? {
            function.blocks().into_iter().try_for_each(|block| compiler.block(block))?;
        }
    }
    let rest: Vec<_> = sites.iter().filter(|site| is_pending(site.op)).collect();
    compiler.general.prepare(&rest)?;
    rest.into_iter().try_for_each(|site| compiler.general.launch_alone(site))?;
    compiler.facts.iter().try_for_each(|facts| reports::facts::write(module, facts))?;
    options.plan.iter().try_for_each(|to| reports::send(module, "the plan", compiler.plans.as_bytes(), to))
}

/// Whether a dispatch is still in the program, and still for the NPU.
fn is_pending(dispatch: Operation<'_>) -> bool {
    Record::pending(dispatch).is_some()
}

struct Compiler<'a, 'm, 'c> {
    module: &'m Module<'c>,
    options: &'a Options,
    sources: Sources<'m>,
    general: General<'a, 'm, 'c>,
    /// The dispatches whose records say why they have no tuned code.
    declined: HashSet<Operation<'m>>,
    /// Printed, if that was asked for.
    plans: String,
    facts: Option<Facts>,
}

enum Outcome {
    Compiled {
        image: Vec<u8>,
        records: Vec<Record>,
    },
    /// A layer has no kernel, and is now the host's.
    Changed,
    TooLarge(&'static str),
}

impl<'m> Compiler<'_, 'm, '_> {
    /// Reads each function once. Gives the sites that are sure to need a general kernel.
    fn read<'s>(&mut self, sites: &'s [Site<'m>]) -> Vec<&'s Site<'m>> {
        let (mut functions, mut unread) = (HashMap::new(), Vec::new());
        for site in sites {
            let read = || dispatch::read(site).map(Arc::new);
            let dispatch =
                self.options.tuned.then(|| functions.entry(site.function).or_insert_with(read).clone());
            let decline = |cause| self.decline(site.op, format_args!("no tuned code, because {cause}"));
            let dispatch = dispatch.and_then(|outcome| outcome.map_err(decline).ok());
            unread.extend(dispatch.is_none().then_some(site));
            if site.bindings().iter().all(|binding| byte_size(binding.ty()).is_some()) {
                self.sources.sites.insert(site.op, StaticSite { site: site.clone(), dispatch });
            }
        }
        unread
    }

    fn decline(&mut self, dispatch: Operation<'m>, cause: impl Display) {
        if let Some(record) = Record::pending(dispatch).filter(|_| self.declined.insert(dispatch)) {
            remarks::left_to_general(dispatch, &record, &cause);
            record.noting(cause).write(dispatch);
        }
    }

    fn block(&mut self, block: Block<'m>) -> PassResult<'m> {
        self.runs(&block.operations())?;
        // The loops that became part of a launch are gone.
        block.operations().into_iter().flat_map(Operation::blocks).try_for_each(|inner| self.block(inner))
    }

    /// Compiles a model whose dispatches are `layers`, each with how often it runs.
    fn compile(&mut self, model: &Model, layers: &[(Operation<'m>, u64)]) -> Result<Outcome, Diagnostic<'m>> {
        if model.inputs.len() + model.states.len().min(1) + model.outputs.len() > MAX_BINDINGS {
            return Ok(Outcome::TooLarge("it has too many bindings"));
        }
        let dispatches: HashMap<_, _> =
            layers.iter().filter_map(|&(op, _)| Some((Record::pending(op)?.id, op))).collect();
        let options = self.options;
        let general = |refused: &[(LayerId, Cause)]| {
            for (id, cause) in refused.iter().filter(|(_, cause)| *cause != Cause::NotRead) {
                self.decline(dispatches[id], cause);
            }
            let sites: Vec<_> =
                refused.iter().map(|(id, _)| &self.sources.sites[&dispatches[id]].site).collect();
            self.general.prepare(&sites).map_err(Some)?;
            sites.iter().map(|site| self.general.kernel(site)).collect::<Option<_>>().ok_or(None)
        };
        let Compiled { plan, program } = match coralnpu_codegen::compile(model, &options.target, general) {
            Ok(compiled) => compiled,
            Err(error) => return error.map_or(Ok(Outcome::Changed), Err),
        };
        options.trace(format_args!(
            "a model of {} layers has {} kernels",
            layers.len(),
            program.kernels.len()
        ));
        let Some(image) = program.external_regions().and_then(|_| program.to_bytes().ok()) else {
            return Ok(Outcome::TooLarge("its buffers do not fit external memory"));
        };
        if options.plan.is_some() {
            let _ = writeln!(self.plans, "launch: {plan}");
        }
        if let Some(facts) = &mut self.facts {
            let turns: HashMap<_, _> = layers.iter().copied().collect();
            plan.describe(facts, |layer| turns[&dispatches[&layer]]);
        }
        let records = layers.iter().map(|&(dispatch, turns)| self.settle(dispatch, turns, &program));
        Ok(Outcome::Compiled { image, records: records.collect::<Result<_, _>>()? })
    }

    /// Takes the record off a dispatch that `program` has, and says what became of it.
    fn settle(&self, dispatch: Operation<'m>, turns: u64, program: &Image) -> Result<Record, Diagnostic<'m>> {
        let record = Record::take(dispatch).expect("a layer has a record");
        let own = program.kernels.iter().filter(|kernel| kernel.id == Some(record.id));
        // A layer that is folded into its neighbours has no kernel.
        let codegen = own.map(|kernel| kernel.codegen).max().unwrap_or(Codegen::Rvv);
        if self.declined.contains(&dispatch) || !self.options.tuned {
            self.general.keep_artifacts(&self.sources.sites[&dispatch].site, &record)?;
        }
        let record = Record { turns, ..record.compiled_by(codegen) };
        remarks::compiled(dispatch, &record);
        Ok(record)
    }
}
