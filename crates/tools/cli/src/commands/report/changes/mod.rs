//! The changes that a report tries, to the chip and to the model. Each is compiled and simulated like the model itself.

mod channels;
mod onnx;
mod tflite;

use std::fs;

use coralnpu_report::{Change, Report, short_name};
use coralnpu_target::rates::TILE_EDGE;
use coralnpu_target::{Board, MemoryMap, Target};
use rayon::prelude::*;

use self::channels::{Group, Node};
use super::measure::Trial;
use crate::compiler::Compiler;
use crate::error::{AtPath, Error, Result};
use crate::process::{muted, with_bar};
use crate::scratch::Scratch;
use crate::source::{Format, Source};
use crate::system;

const DTCM_FLAG: &str = "--coralnpu-dtcm-size-kb";
const DMA_FLAG: &str = "--coralnpu-dma";

const BOUNDARY: &str = "boundary";

/// Each costs a compile, so only the groups of channels with the most cycles are tried.
const MAX_GROUPS: usize = 2;

/// What differs from the user's own compile.
#[derive(Default)]
struct Edit {
    flag: Option<(&'static str, String)>,
    system: Option<Target>,
    mlir: Option<String>,
}

/// A model that can be changed. The changes give its MLIR, or `None` where they do not apply.
trait Editable {
    fn nodes(&self) -> Vec<Node>;
    fn with_channels(&self, group: &Group, channels: usize) -> Option<String>;
    /// Without the operators that only quantise a float input or dequantise a result.
    fn with_stored_boundary(&self) -> Option<String>;
}

type Outcome = (Change, std::result::Result<Report, String>);

pub fn try_all(trial: &Trial, source: &Source, compiler: &Compiler, report: &Report) -> Result<Vec<Outcome>> {
    let mut changes = of_chip(compiler, report)?;
    let model: Option<Box<dyn Editable>> = match source.format {
        Format::Tflite => tflite::Tflite::new(source).map(|it| Box::new(it) as _),
        Format::Onnx => onnx::Onnx::new(source).map(|it| Box::new(it) as _),
        _ => None,
    };
    changes.extend(model.into_iter().flat_map(|model| of_model(&*model, report)));
    let attempt = |change: &Change, edit: Edit| {
        let (mut compiler, scratch) = (Compiler { verbose: false, ..compiler.clone() }, Scratch::new()?);
        if let Some((flag, value)) = edit.flag {
            compiler.flags.replace(flag, Some(value))?;
        }
        if let Some(target) = edit.system {
            let file = scratch.path().join("changed.toml");
            fs::write(&file, coralnpu_system::describe(&target)).at(&file)?;
            compiler.flags.replace(system::COMPILER_FLAG, Some(file))?;
        }
        let edited = edit.mlir.map(|mlir| Source::of_mlir(&source.path, mlir));
        // An ONNX input has no scale. Any will do for the user's floats, since only the time counts.
        trial.measure_with(edited.as_ref().unwrap_or(source), &compiler, |port| {
            if change.kind == BOUNDARY && port.ty.element.bytes() <= 2 && port.stored_range().is_some() {
                port.quantisation.get_or_insert((1.0, 0.0));
            }
        })
    };
    let cause = |error: Error| match error {
        Error::File { cause, .. } => system::lack_of_memory(&cause).unwrap_or(cause),
        other => system::lack_of_memory(&other.to_string()).unwrap_or(other.to_string()),
    };
    Ok(with_bar("Trying changes", changes.len(), |bar| {
        let outcomes = changes.into_par_iter().map(|(change, edit)| {
            let outcome = muted(|| attempt(&change, edit));
            (change, outcome.map_err(cause))
        });
        outcomes.inspect(|_| bar.inc(1)).collect()
    }))
}

fn of_chip(compiler: &Compiler, report: &Report) -> Result<Vec<(Change, Edit)>> {
    let (target, mut changes) = (system::named_in(&compiler.flags)?.unwrap_or_default(), Vec::new());
    let mut add = |kind, change: &str, how: &str, edit| {
        changes.push((Change { kind, change: change.into(), how: how.into() }, edit))
    };
    let own = report.dtcm_bytes() >> 10;
    for kib in [2 * own, 4 * own].into_iter().filter(|kib| kib << 10 <= MemoryMap::HIGHMEM.dtcm.size.into()) {
        let how = format!("Set dtcm_kib = {kib} in the system, or pass {DTCM_FLAG}={kib}.");
        let edit = Edit { flag: Some((DTCM_FLAG, kib.to_string())), ..Edit::default() };
        add("dtcm", &format!("Build the core with {kib} KiB of DTCM, not {own}"), &how, edit);
    }

    let board = target.board;
    if !compiler.flags.clone().value(DMA_FLAG)?.map_or(target.fetches_by_dma, |it| it == "on") {
        let (change, how) = match board.has_dma_engine {
            true => (
                "Fetch tiles with the DMA engine",
                format!("Pass {DMA_FLAG}=on, or set fetch_by_dma = true in the system."),
            ),
            false => {
                ("Add a DMA engine", "Set dma_engine = true and fetch_by_dma = true in the system.".into())
            }
        };
        let system = Some(Target { board: Board { has_dma_engine: true, ..board }, ..target });
        add("dma", change, &how, Edit { flag: Some((DMA_FLAG, "on".into())), system, mlir: None });
    }
    if board.weights.latency > board.arena.latency {
        // They must really fit there.
        let system =
            Some(Target { board: Board { weights: board.arena, overflow: None, ..board }, ..target });
        let how = "Give weights the same memory as arena in the system. What is flash now then takes RAM.";
        add("weights", "Keep the weights in SRAM, beside the arena", how, Edit { system, ..Edit::default() });
    }
    Ok(changes)
}

fn of_model(model: &dyn Editable, report: &Report) -> Vec<(Change, Edit)> {
    let edit = |mlir| Edit { mlir: Some(mlir), ..Edit::default() };
    let boundary = model.with_stored_boundary().map(|mlir| {
        let change = "Take and give quantised integers, not floats".into();
        let how =
            "Convert the model with integer inputs and outputs, and scale only the values that need it."
                .into();
        (Change { kind: BOUNDARY, change, how }, edit(mlir))
    });
    let mut groups = channels::groups(&model.nodes());
    groups.sort_by_cached_key(|group| std::cmp::Reverse(report.cycles_of(&group.names)));
    let rounded = groups.iter().filter_map(|group| {
        let (own, rounded) = (group.channels, channels::rounded(group.channels)?);
        let change = format!("Give {:?} {rounded} channels, not {own}", short_name(&group.names[0]));
        let how = format!(
            "A tile is {TILE_EDGE} wide. This changes {} operators, so train again and check the accuracy.",
            group.names.len()
        );
        Some((Change { kind: "channels", change, how }, edit(model.with_channels(group, rounded)?)))
    });
    boundary.into_iter().chain(rounded.take(MAX_GROUPS)).collect()
}
