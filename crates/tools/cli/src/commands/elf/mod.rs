//! `coralnpu run NAME.elf`: loads an executable once, as a board would, and starts it for each call.

mod board;
mod tensors;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use coralnpu_firmware::standalone::{DMA_FAILED, Program, TRAPPED, UNFINISHED};
use coralnpu_stats::record::{Area, OK, SCHEMA};
use coralnpu_stats::{Record, Settings, Simulator, Sink};
use coralnpu_target::Region;

use self::board::Board;
use self::tensors::{Inputs, Results};
use super::run;
use crate::arguments::{Line, flags_of};
use crate::data::FittingFlags;
use crate::data::results::{PresentationFlags, check_count};
use crate::error::{Error, Result};
use crate::files::read_file;
use crate::outputs::Outputs;
use crate::runner::fit::fit;
use crate::runner::flags::{SimulatorFlags, StatisticsFlags};
use crate::runner::{values, write_records};
use crate::scratch::Scratch;
use crate::system;

pub fn is_executable(path: &Path) -> bool {
    let mut magic = [0; 4];
    // Reading a pipe would take its contents from the real reader.
    let is_read = path.is_file() && File::open(path).and_then(|mut it| it.read_exact(&mut magic)).is_ok();
    is_read && magic == *b"\x7fELF" || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("elf"))
}

pub fn run(file: PathBuf, flags: &run::Flags, line: &Line) -> Result<()> {
    let scratch = Scratch::new()?;
    let mut outputs = Outputs::new(scratch.path());
    let mut passed = flags.compiler.compiler(&line.others, false).flags;
    let mut settings = flags.simulator.settings(&flags.statistics, &passed)?;
    system::take_for_runtime(&mut passed, &mut settings.system)?;
    let (fitting, presentation) = (flags.fitting.fitting()?, flags.presentation.presentation()?);
    let given = values::read(&flags.input, "--input", scratch.path())?;
    let destinations = run::stage_outputs(&flags.output, &mut outputs)?;
    let applying = [
        flags_of::<SimulatorFlags>(),
        flags_of::<StatisticsFlags>(),
        flags_of::<FittingFlags>(),
        flags_of::<PresentationFlags>(),
        ["--input", "--output", "--device", "--system", "--module"].map(String::from).into(),
    ];
    if let Some(flag) = line.first_flag_outside(&applying.concat()).or(passed.words().first()) {
        return Err(Error::file(file, format!("is an executable, so {} cannot apply", flag.display())));
    }
    if !matches!(settings.simulator, Simulator::Builtin | Simulator::Spike) {
        return Err(Error::file(file, "is an executable, which runs only with --simulator=builtin or spike"));
    }
    let system =
        (!settings.system.is_empty()).then(|| coralnpu_system::load(&settings.system)).transpose()?;
    let bytes = read_file(&file)?;
    let mut program = Program::parse(&bytes, system.as_ref()).map_err(|cause| Error::file(&file, cause))?;
    program.board = settings.memory_latency.map_or(program.board, |it| program.board.with_latency(it));
    let ports: Vec<_> = program.inputs.iter().map(|it| tensors::port(&file, it)).collect::<Result<_>>()?;
    let inputs = Inputs::new(&file, &program.inputs, &fit(&given, &ports, &fitting, scratch.path())?)?;
    check_count(&file, program.outputs.len(), &destinations)?;
    let mut results = Results::new(&file, &program.outputs)?;
    let sink = Sink::open(&settings)?;

    let mut records = Vec::new();
    let ending = make_calls(&program, &settings, &inputs, &mut results, |counted| {
        records.push(record(&file, &program, counted));
    });
    if !records.is_empty() {
        write_records(sink, &records, &settings)?;
    }
    ending.map_err(|cause| Error::file(&file, cause))?;
    presentation.present(
        &file,
        results.into_tensors(inputs.is_stack.then_some(inputs.calls)),
        &destinations,
    )?;
    outputs.commit()
}

fn make_calls(
    program: &Program,
    settings: &Settings,
    inputs: &Inputs,
    results: &mut Results,
    mut finished: impl FnMut(Record),
) -> std::result::Result<(), String> {
    let mut board = Board::new(program, settings)?;
    program.segments.iter().try_for_each(|(address, bytes)| board.write(*address, bytes))?;
    for call in 0..inputs.calls {
        program
            .inputs
            .iter()
            .zip(inputs.of_call(call))
            .try_for_each(|(it, bytes)| board.write(it.region.base, bytes))?;
        let mut record = board.run(program.entry)?;
        let mut number = |region: Option<Region>| {
            let bytes = region.map(|it| board.read(Region { size: it.size.min(4), ..it })).transpose()?;
            Ok::<_, String>(bytes.map(|it| {
                it.iter().rfold(-i32::from(it[it.len() - 1] >> 7), |sum, &byte| sum << 8 | i32::from(byte))
            }))
        };
        let (status, result) = (number(program.status)?, number(program.result)?);
        let failure = match (record.status.message.take(), status, result) {
            (Some(fault), _, Some(result))
                if fault.contains("breakpoint") && ![0, UNFINISHED].contains(&result) =>
            {
                Some(format!("{fault}: _ret is {}", explained(result)))
            }
            (Some(fault), ..) => Some(fault),
            (None, Some(status), _) if status != 0 => {
                Some(format!("inference_status is {}", explained(status)))
            }
            _ => None,
        };
        record.status.code = if failure.is_some() { "INTERNAL" } else { OK }.into();
        record.status.message.clone_from(&failure);
        finished(record);
        if let Some(failure) = failure {
            return Err(if inputs.is_stack { format!("call {call}: {failure}") } else { failure });
        }
        for (buffer, bytes) in program.outputs.iter().zip(&mut results.bytes) {
            bytes.extend(board.read(buffer.region)?);
        }
    }
    Ok(())
}

fn explained(status: i32) -> String {
    match status {
        TRAPPED => format!("{status} (a kernel trapped)"),
        DMA_FAILED => format!("{status} (the DMA engine failed)"),
        _ => status.to_string(),
    }
}

/// The whole program counts as one kernel.
fn record(file: &Path, program: &Program, mut record: Record) -> Record {
    let area = |tcm: Region| {
        let inside = program.segments.iter().filter(|(address, _)| tcm.contains(*address, 1));
        Area { start: tcm.base, size: tcm.size, used: inside.map(|(_, bytes)| bytes.len() as u32).sum() }
    };
    record.schema = SCHEMA.into();
    record.dispatch.executable = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    record.dispatch.name = "_start".into();
    record.codegen = "firmware".into();
    record.system = (&program.board).into();
    (record.memory.itcm, record.memory.dtcm) = (area(program.memory.itcm), area(program.memory.dtcm));
    record
}
