//! Compiles runs of NPU dispatches with the tuned code generator, each run as one launch.
//!
//! What it cannot compile stays a dispatch, with the cause added to its reason, for the general path.

use std::collections::{HashMap, HashSet};

use coralnpu_codegen::MAX_STEPS;
use coralnpu_graph::Chain;
use coralnpu_image::{Codegen, Image};
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Block, Diagnostic, Module, Operation, Value};

use super::{Pass, PassResult};
use crate::dialect::{Launch, MAX_BINDINGS};
use crate::options::Options;
use crate::read::chain::{BoundChain, ChainReader, Link};
use crate::read::site::{Site, is_static_reshape};
use crate::record::Record;
use crate::{parallel, remarks};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-compile-tuned",
        description: "Turns chains of NPU dispatches into launches of tuned kernels",
    },
    run,
};

struct Compiled<'m> {
    links: Vec<Link<'m>>,
    bound: BoundChain<'m>,
    image: Image,
}

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    if !options.tuned {
        return Ok(());
    }
    let mut reader = ChainReader::new(module, options.fast_math);
    let links = choose(module, &mut reader, options);
    let compiled = compile(group(&links), &mut reader, options);

    // One chain's inputs may be another's outputs, so nothing is replaced until every launch is there.
    let launched: Vec<_> = compiled.iter().map(|chain| launch(module, chain)).collect::<Result<_, _>>()?;
    for (chain, tensors) in compiled.iter().zip(launched) {
        for (output, tensor) in chain.bound.outputs.iter().zip(tensors) {
            output.replace_uses_with(tensor);
            gather_reshapes(tensor);
        }
    }
    for link in compiled.iter().flat_map(|chain| chain.links.iter().rev()) {
        erase_with_reshapes(module, link.site.op);
    }
    Ok(())
}

/// The NPU dispatches that tuned code can do, in program order.
fn choose<'m>(module: &'m Module<'_>, reader: &mut ChainReader<'m>, options: &Options) -> Vec<Link<'m>> {
    let mut check = |site: &Site<'m>| {
        let link = reader.link(site).map_err(|cause| format!("no tuned code, because {cause}"))?;
        coralnpu_codegen::check(&reader.chain(std::slice::from_ref(&link)).chain, &options.target)
            .map_err(|cause| cause.to_string())?;
        Ok::<_, String>(link)
    };
    let pending = Site::all(module).into_iter().filter(|site| Record::pending(site.op).is_some());
    pending.filter_map(|site| check(&site).map_err(|cause| decline(site.op, cause)).ok()).collect()
}

fn decline(dispatch: Operation<'_>, cause: impl std::fmt::Display) {
    if let Some(record) = Record::pending(dispatch) {
        remarks::left_to_general(dispatch, &record, &cause);
        record.noting(cause).write(dispatch);
    }
}

/// Splits the dispatches of each block into runs. A launch takes the place of its last dispatch, so a run ends
/// where anything else uses one of its results.
fn group<'m>(links: &[Link<'m>]) -> Vec<Vec<Link<'m>>> {
    let by_op: HashMap<_, _> = links.iter().map(|link| (link.site.op, link)).collect();
    let mut seen = HashSet::new();
    let blocks = links.iter().filter_map(|link| link.site.op.block()).filter(|&block| seen.insert(block));
    let mut runs = Vec::new();
    for ops in blocks.map(Block::operations) {
        let (mut run, mut results) = (Vec::new(), HashSet::new());
        for op in ops {
            if let Some(&link) = by_op.get(&op) {
                run.push(link.clone());
                results.extend(op.results());
            } else if op.walk().into_iter().flat_map(Operation::operands).any(|it| results.contains(&it)) {
                if is_static_reshape(op) {
                    results.insert(op.result());
                } else {
                    runs.push(std::mem::take(&mut run));
                    results.clear();
                }
            }
        }
        runs.push(run);
    }
    runs
}

/// Compiles each run. One that fails is split around the step at fault, and one that is too large is halved.
fn compile<'m>(
    mut runs: Vec<Vec<Link<'m>>>,
    reader: &mut ChainReader<'m>,
    options: &Options,
) -> Vec<Compiled<'m>> {
    let mut compiled = Vec::new();
    while !runs.is_empty() {
        let mut ready = Vec::new();
        while let Some(links) = runs.pop() {
            let bound = reader.chain(&links);
            if bound.inputs.len() + bound.outputs.len() > MAX_BINDINGS {
                runs.extend(halve(links, "it has too many bindings"));
            } else if links.len() > MAX_STEPS {
                runs.extend(halve(links, "it has too many steps"));
            } else if !links.is_empty() {
                ready.push((links, bound));
            }
        }
        let chains: Vec<&Chain> = ready.iter().map(|(_, bound)| &bound.chain).collect();
        let images = parallel::map(&chains, |chain| coralnpu_codegen::compile(chain, &options.target));
        for ((mut links, bound), image) in ready.into_iter().zip(images) {
            let outcome = image.as_ref().map(|image| image.kernels.len());
            options.trace(format_args!(
                "chain of {} from {}: kernels {outcome:?}",
                links.len(),
                links[0].site.export
            ));
            match image {
                Ok(image) if image.external_regions().is_none() => {
                    runs.extend(halve(links, "its buffers do not fit external memory"));
                }
                Ok(image) => compiled.push(Compiled { links, bound, image }),
                Err(error) => {
                    decline(links.remove(error.step).site.op, &error);
                    runs.extend([links.split_off(error.step), links]);
                }
            }
        }
    }
    compiled.sort_by_cached_key(|chain| Record::pending(chain.links[0].site.op).map(|record| record.index));
    compiled
}

/// The halves of a run that is too large for one launch. A single dispatch has none, and is declined for `cause`.
fn halve<'m>(mut links: Vec<Link<'m>>, cause: &str) -> Vec<Vec<Link<'m>>> {
    if let [only] = &links[..] {
        decline(only.site.op, format_args!("no tuned code, because {cause}"));
        return Vec::new();
    }
    vec![links.split_off(links.len() / 2), links]
}

fn launch<'m>(module: &'m Module<'_>, chain: &Compiled<'m>) -> Result<Vec<Value<'m>>, Diagnostic<'m>> {
    let Compiled { links, bound, image } = chain;
    let anchor = links.last().expect("a chain has a step").site.op;
    let mut kernels = image.kernels.iter().peekable();
    let records = links.iter().filter_map(|link| Some((link.site.op, Record::pending(link.site.op)?)));
    let records = records.map(|(dispatch, record)| {
        // Padding that is folded into its neighbours has no kernel.
        let codegen =
            kernels.next_if(|kernel| record.describes(kernel)).map_or(Codegen::Rvv, |kernel| kernel.codegen);
        let record = record.compiled_by(codegen);
        remarks::compiled(dispatch, &record);
        record
    });
    let launch = Launch {
        image: &image
            .to_bytes()
            .map_err(|error| anchor.location().error(format!("invalid tuned kernel: {error}")))?,
        inputs: &bound.inputs,
        outputs: &bound.outputs.iter().map(|output| output.ty()).collect::<Vec<_>>(),
        sizes: &[],
        tied_inputs: &vec![None; bound.outputs.len()],
        records: &records.collect::<Vec<_>>(),
    };
    Ok(launch.insert_before(module, anchor))
}

/// Moves the reshapes of a tensor to just after it, since some came before the launch.
fn gather_reshapes(tensor: Value<'_>) {
    for reshape in tensor.users().into_iter().filter(|&user| is_static_reshape(user)) {
        reshape.move_after(tensor.producer().expect("the tensor is a result"));
        gather_reshapes(reshape.result());
    }
}

fn erase_with_reshapes<'m>(module: &'m Module<'_>, op: Operation<'m>) {
    for reshape in op.results().into_iter().flat_map(Value::users).filter(|&user| is_static_reshape(user)) {
        erase_with_reshapes(module, reshape);
    }
    module.erase(op);
}
