//! Runs `iree-compile` on a source, with the plugin loaded.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_flags::private;
use coralnpu_report::Placed;
use coralnpu_stats::{Settings, Simulator};

use crate::arguments::{Passes, ToolFlags, joined, number};
use crate::diagnostics::{compiler_cause, dynamic_shape_cause};
use crate::error::{Error, Result};
use crate::layers::{self, Placement};
use crate::mlir;
use crate::mlir::old_linalg::{self, Respelling};
use crate::process::{capture, print_err, print_out};
use crate::scratch::{note_lack_of_room, write_copy};
use crate::source::{Source, Translation};
use crate::system;
use crate::toolchain::{Tools, load_plugin_flag};

/// The flags that belong to the compiler. The runtime's are spelled with underscores.
pub const PREFIXES: [&str; 4] = ["--coralnpu-", "--iree-", "--mlir-", "--remarks-"];

/// For a command that passes on only the compiler's flags.
pub const PASSES: Passes = Passes::FlagsStarting(&PREFIXES);

const THRESHOLD_FLAG: &str = "--coralnpu-roofline-speedup-threshold";

/// Puts every supported layer on the NPU. The plugin's own default is Google's, which assumes a fast host.
pub const ALL_ON_NPU: &str = "--coralnpu-roofline-speedup-threshold=0";

/// For the host's CPU alone. A generic module runs on any host of the same architecture.
pub const CPU_FLAGS: [&str; 3] = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
];

const PLACEMENT_FLAG: &str = "--coralnpu-dump-placement-to";

/// How to compile.
#[derive(Clone)]
pub struct Compiler {
    pub plugin: Option<OsString>,
    /// For `iree-compile`.
    pub flags: ToolFlags,
    /// Whether the placement is wanted.
    pub layers: bool,
    pub verbose: bool,
    /// Whether the module is for the user to keep. It then holds the name of its source, but not the folder.
    pub is_stored: bool,
}

#[derive(Args)]
#[command(
    next_help_heading = "The compiler (--coralnpu-* and --iree-* go to it too; `coralnpu opt --help` lists them)"
)]
pub struct CompilerFlags {
    /// The chip and board; `coralnpu systems` lists the names. Default: reference, or the one that a module was
    /// compiled for
    #[arg(long, value_name = "NAME|FILE.toml")]
    system: Vec<OsString>,
    /// Load this compiler plugin instead of the one beside the command
    #[arg(long, value_name = "PATH")]
    plugin: Option<OsString>,
    /// Show IREE's commands and their whole output
    #[arg(long)]
    verbose: bool,
}

impl CompilerFlags {
    /// `passed` are the flags that go to `iree-compile` as they are.
    pub fn compiler(&self, passed: &ToolFlags, layers: bool) -> Compiler {
        let mut flags = passed.clone();
        flags.extend(system::respelled(&self.system));
        Compiler { plugin: self.plugin.clone(), flags, layers, verbose: self.verbose, is_stored: false }
    }
}

/// For a language that has translations.
#[derive(Args)]
#[command(next_help_heading = "A .pic program")]
pub struct ProgramFlags {
    /// 0 runs each op as written, 1 folds, 2 (default) and 3 also fuse
    #[arg(short = 'O', long, value_name = "N", value_parser = number("-O0, -O1, -O2 or -O3", |&it: &u8| it <= 3))]
    opt_level: Option<u8>,
    /// Build the host's code for this machine's CPU alone, as `run` always does
    #[arg(long)]
    pub native: bool,
}

impl ProgramFlags {
    pub fn translation(&self, is_profiled: bool) -> Translation {
        let default = Translation::default();
        Translation { level: self.opt_level.unwrap_or(default.level), is_profiled, ..default }
    }

    /// The first of these flags that was given.
    pub fn first(&self) -> Option<String> {
        self.opt_level.map(|level| format!("-O{level}")).or(self.native.then(|| "--native".into()))
    }
}

impl Compiler {
    /// Builds the host's code for this machine's CPU, unless the user names another.
    pub fn target_this_host(&mut self) {
        if !self.flags.mentions("--iree-llvmcpu-target-") {
            self.flags.extend(["--iree-llvmcpu-target-cpu=host"]);
        }
    }

    /// Compiles for what will run the module, where the user's own flags leave that open.
    pub fn suit(&mut self, settings: &Settings) -> Result<()> {
        let system = system::named_in(&self.flags)?;
        if !settings.simulator.always_has_zvt() {
            let features = system.unwrap_or_default().features.without_zvt();
            self.flags.default_to(&format!("--coralnpu-target-cpu-features={features}"));
        }
        if settings.simulator == Simulator::Fpga && system.is_none() {
            self.flags.default_to("--coralnpu-linker-script-path=coralnpu_tcm_highmem.ld");
        }
        if let Some(latency) = settings.memory_latency {
            self.flags.default_to(&format!("--coralnpu-memory-latency={latency}"));
        }
        Ok(())
    }

    /// Compiles `source` into `output`. Returns the placement if `layers` is set.
    pub fn compile(
        &self,
        source: &Source,
        iree: &Tools,
        scratch: &Path,
        output: &Path,
    ) -> Result<Option<Placement>> {
        // The plugin would say the same, in more words.
        system::named_in(&self.flags)?;
        let mut command = iree.command("iree-compile");
        let plugin = load_plugin_flag(self.plugin.as_ref())?;
        let (input, respelling) = match source.text().and_then(old_linalg::respell) {
            Some((text, respelling)) => (write_copy(&source.path, text, scratch)?, respelling),
            None => (source.for_iree(iree, scratch, self.verbose)?, Respelling::default()),
        };
        if input != source.path {
            mlir::name_original(&mut command, &input, &source.path);
        }
        let mut flags = self.flags_for(source);
        let wanted_placement = flags.value(PLACEMENT_FLAG)?.map(PathBuf::from);
        // Statistics are joined with a dump of the placement by their layers, which must then be spelled alike.
        if self.is_stored && wanted_placement.is_none() && !flags.mentions("--compile-to") {
            command.env(private::STORED, &source.path);
        }
        let placement = wanted_placement.or_else(|| self.layers.then(|| scratch.join("placement.json")));
        command.arg(plugin).args(flags.words());
        // An importer has fixed any other model's batch.
        let batch = source.batch().filter(|_| source.format.is_mlir());
        command.args(batch.map(|batch| format!("--coralnpu-batch={batch}")));
        command.args(placement.iter().map(|path| joined(format!("{PLACEMENT_FLAG}="), path)));
        let facts = scratch.join("facts.json");
        command.envs(self.layers.then_some((private::FACTS, &facts)));
        command.arg(&input).arg("-o").arg(output);

        let finished = capture(&mut command, "Compiling", self.verbose)?;
        let stderr = respelling.restore(&with_folder(&finished.stderr, &source.path), &input, &source.path);
        print_out(&finished.stdout)?;
        if finished.status.success() || self.verbose || flags.mentions("--mlir-print-ir") {
            print_err(&stderr);
        }
        if !finished.status.success() {
            let crashed = finished.status.code().is_none() && !stderr.contains("error: ");
            let cause = compiler_cause(&stderr).filter(|_| !crashed).unwrap_or_else(|| finished.ending());
            let cause = source.text().and_then(|text| dynamic_shape_cause(&cause, text)).unwrap_or(cause);
            let mut cause = source.explain(cause, iree, scratch);
            note_lack_of_room(&mut cause);
            let names_file = cause.contains(&*source.path.to_string_lossy());
            return Err(if names_file { Error::Tool(cause) } else { Error::file(&source.path, cause) });
        }
        match placement.filter(|_| self.layers) {
            Some(path) if path.is_file() => layers::read_placement(&path, &facts).map(Some),
            Some(_) => Err(Error::Usage("--layers needs a compile that places layers on the NPU".into())),
            None => Ok(None),
        }
    }

    /// The same, from the translation of `source` that suits the devices: tiles, if any of them goes to the NPU.
    pub fn compile_best(
        &self,
        source: &Source,
        iree: &Tools,
        scratch: &Path,
        output: &Path,
    ) -> Result<Option<Placement>> {
        if let Some(tiled) = self.tiled(source)? {
            let placing = Self { layers: !self.flags.mentions("--compile-to"), ..self.clone() };
            let placement = placing.compile(&tiled, iree, scratch, output)?;
            let is_all_on_host = |all: &[Placed]| !all.is_empty() && !all.iter().any(Placed::is_on_npu);
            // The host is quicker on whole images.
            if !placement.as_ref().is_some_and(|placement| is_all_on_host(&placement.dispatches)) {
                return Ok(placement.filter(|_| self.layers));
            }
        }
        self.compile(source, iree, scratch, output)
    }

    /// Writes to `output` what `passes` make of `source`.
    pub fn run_passes(&self, source: &Source, passes: &[&str], scratch: &Path, output: &Path) -> Result<()> {
        let (iree, tiled) = (Tools::iree()?, self.tiled(source)?);
        let input = tiled.as_ref().unwrap_or(source).for_iree(&iree, scratch, self.verbose)?;
        let mut command = iree.command("iree-opt");
        command.arg(load_plugin_flag(self.plugin.as_ref())?).arg(input).args(passes);
        command.args(self.flags.clone().split_off(&["--mlir-"]).words()).arg("-o").arg(output);
        let finished = capture(&mut command, "Compiling", self.verbose)?;
        if finished.status.success() {
            Ok(())
        } else {
            Err(Error::file(&source.path, finished.compiler_cause()))
        }
    }

    /// `source` in tiles, if it has that translation and the flags ask for the NPU. Placement otherwise keeps
    /// tensors of unknown size on the host.
    fn tiled(&self, source: &Source) -> Result<Option<Source>> {
        let devices =
            self.flags.clone().split_off(&["--iree-hal-target-device", "--iree-hal-target-backends"]);
        let asks_for_npu = match devices.words() {
            [] => self.flags.mentions(THRESHOLD_FLAG),
            devices => devices.iter().any(|device| device.to_string_lossy().contains("coralnpu")),
        };
        if asks_for_npu { source.tiled() } else { Ok(None) }
    }

    /// The user's flags, and where they say nothing else the format's own, the host and the NPU.
    fn flags_for(&self, source: &Source) -> ToolFlags {
        let mut flags = self.flags.clone();
        let [cpu, cpu_settings @ ..] = CPU_FLAGS;
        if !flags.mentions("--iree-hal-target-device") && !flags.mentions("--iree-hal-target-backends") {
            flags.extend([cpu, "--iree-hal-target-device=coralnpu"]);
        }
        if !source.has_translations() {
            flags.default_to(ALL_ON_NPU);
        }
        source.flags().iter().chain(&cpu_settings).for_each(|flag| flags.default_to(flag));
        flags
    }
}

/// IREE's late messages start with the name that the module holds. This gives them the whole path again.
fn with_folder(stderr: &str, path: &Path) -> String {
    let name = format!("{}:", path.file_name().unwrap_or_default().display());
    let restore = |line: &str| match line.strip_prefix(&name) {
        Some(rest) if rest.starts_with(|c: char| c.is_ascii_digit()) => format!("{}:{rest}", path.display()),
        _ => line.to_owned(),
    };
    stderr.split_inclusive('\n').map(restore).collect()
}
