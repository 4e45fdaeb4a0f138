//! `coralnpu-oracle`: runs the kernels of compiled modules on the simulator and on an oracle.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use coralnpu_image::{Codegen, Turn};
use coralnpu_oracle::{Error, Launch, Oracle, find_images};
use coralnpu_sim::Machine;
use coralnpu_target::{Board, DEFAULT_EXTERNAL_LATENCY};

#[derive(Parser)]
#[command(
    name = "coralnpu-oracle",
    about = "\
Runs each kernel on the built-in simulator and on Spike, from the same memory with random inputs, and \
fails unless they leave the same memory after the same number of instructions. Prints one CSV row a \
kernel, and the totals on stderr. Zvt kernels, which no oracle knows, are left out."
)]
struct Options {
    /// Compare memory and cycles with a test bench of the RTL instead of Spike
    #[arg(long, value_name = "TEST_BENCH")]
    rtl: Option<PathBuf>,
    /// Cycles that external memory takes to answer
    #[arg(long, value_name = "L", default_value_t = DEFAULT_EXTERNAL_LATENCY)]
    latency: u32,
    /// Leave out the kernels that are estimated to take longer
    #[arg(long, value_name = "N", default_value_t = u64::MAX, hide_default_value = true)]
    max_cycles: u64,
    #[arg(value_name = "MODULE.vmfb", required = true)]
    modules: Vec<PathBuf>,
}

/// One kernel's figures: nanoseconds against Spike, and cycles against the RTL.
struct Row {
    instructions: u64,
    ours: u64,
    theirs: u64,
}

/// Runs the launch's next kernel on the simulator and, unless it is left out, on the oracle.
fn compare(
    options: &Options,
    oracle: &mut Oracle,
    launch: &mut Launch,
    machine: &mut Machine,
    turn: &Turn,
) -> Result<Option<Row>, Error> {
    let run = launch.load(turn);
    let mut theirs = launch.state.clone();
    let start = Instant::now();
    let counters = launch.state.run(machine, &run).map_err(Error::Fault)?;
    let nanoseconds = start.elapsed().as_nanos() as u64;
    if turn.kernel.codegen == Codegen::Zvt || counters.cycles > options.max_cycles {
        return Ok(None);
    }
    let outcome = oracle.run(&mut theirs, run.entry, options.latency, 4 * counters.cycles + 10_000)?;
    let (ours, figure) =
        if options.rtl.is_some() { (counters.cycles, "cycles") } else { (nanoseconds, "nanoseconds") };
    let Some(figure) = outcome.figure(figure).filter(|_| outcome.halted()) else {
        return Err(Error::Stopped(outcome.0));
    };
    // The stack keeps the dirty registers that the kernel saved, and each simulator has its own.
    if let Some(stack) = run.stack {
        let blank = vec![0; stack.size as usize];
        launch.state.write(stack.base, &blank);
        theirs.write(stack.base, &blank);
    }
    launch.state.compare(&mut theirs)?;
    match outcome.figure("instructions") {
        Some(theirs) if theirs != counters.instructions => {
            Err(Error::Instructions { ours: counters.instructions, theirs })
        }
        _ => Ok(Some(Row { instructions: counters.instructions, ours, theirs: figure })),
    }
}

fn quoted(field: &str) -> String {
    if field.contains([',', '"', '\n']) {
        format!("\"{}\"", field.replace('"', "\"\""))
    } else {
        field.to_owned()
    }
}

/// Prints and returns the rows of one module. An error names the kernel.
fn compare_module(options: &Options, oracle: &mut Oracle, path: &Path) -> Result<Vec<Row>, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let module = quoted(&path.file_stem().unwrap_or_default().to_string_lossy());
    let mut rows = Vec::new();
    for image in find_images(&bytes).map_err(|error| error.to_string())? {
        let mut launch =
            Launch::new(&image, &mut fastrand::Rng::with_seed(1)).map_err(|error| error.to_string())?;
        // One for the launch, as in the runtime library.
        let mut machine = Machine::new(launch.state.map, Board::default().with_latency(options.latency));
        for turn @ Turn { kernel, .. } in image.turns(&launch.addresses.clone()) {
            let row = compare(options, oracle, &mut launch, &mut machine, &turn)
                .map_err(|error| format!("{}: {error}", kernel.name))?;
            if let Some(Row { instructions, ours, theirs }) = row {
                let (name, codegen) = (quoted(&kernel.name), kernel.codegen.as_str());
                println!("{module},{name},{codegen},{},{instructions},{ours},{theirs}", options.latency);
            }
            rows.extend(row);
        }
    }
    Ok(rows)
}

fn compare_all(options: &Options) -> Result<(), String> {
    let oracle = options.rtl.as_deref().map_or_else(Oracle::spike, Oracle::start);
    let mut oracle = oracle.map_err(|error| error.to_string())?;
    let figures = if options.rtl.is_some() { "estimated_cycles,rtl_cycles" } else { "simulator_ns,spike_ns" };
    println!("module,kernel,codegen,latency,instructions,{figures}");
    let mut rows = Vec::new();
    for path in &options.modules {
        rows.extend(
            compare_module(options, &mut oracle, path)
                .map_err(|error| format!("{}: {error}", path.display()))?,
        );
    }
    let total = |figure: fn(&Row) -> u64| rows.iter().map(figure).sum::<u64>() as f64;
    let (instructions, ours, theirs) =
        (total(|row| row.instructions), total(|row| row.ours), total(|row| row.theirs));
    let summary = if rows.is_empty() {
        return Err("every kernel was left out".to_owned());
    } else if options.rtl.is_some() {
        let worst =
            rows.iter().map(|row| (row.ours as f64 / row.theirs as f64 - 1.0).abs()).fold(0.0, f64::max);
        format!("{ours} cycles estimated, {theirs} on the RTL; the worst kernel is {:.1}% out", 100.0 * worst)
    } else {
        let [our_rate, their_rate] = [ours, theirs].map(|nanoseconds| 1000.0 * instructions / nanoseconds);
        format!("{our_rate:.1} M instructions/s, Spike {their_rate:.1} M: {:.1} times as fast", theirs / ours)
    };
    eprintln!("{} kernels agree; {summary}", rows.len());
    Ok(())
}

fn main() -> ExitCode {
    match compare_all(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}
