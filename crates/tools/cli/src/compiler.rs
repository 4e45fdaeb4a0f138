//! Runs `iree-compile` on a source, with the plugin loaded.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use coralnpu_flags::private;
use coralnpu_stats::{Settings, Simulator};

use crate::arguments::{Arguments, joined};
use crate::diagnostics::{compiler_cause, dynamic_shape_cause};
use crate::error::{Error, Result};
use crate::layers::{self, Placement};
use crate::mlir;
use crate::mlir::old_linalg::{self, Respelling};
use crate::process::{capture, print_err, print_out};
use crate::scratch::{note_lack_of_room, write_copy};
use crate::source::{Format, Source};
use crate::system;
use crate::toolchain::{Tools, load_plugin_flag};

/// The flags that belong to the compiler. The runtime's are spelled with underscores.
pub const PREFIXES: [&str; 4] = ["--coralnpu-", "--iree-", "--mlir-", "--remarks-"];

pub const THRESHOLD_FLAG: &str = "--coralnpu-roofline-speedup-threshold";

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
    pub flags: Arguments,
    /// Whether the placement is wanted.
    pub layers: bool,
    pub verbose: bool,
    /// Whether the module is for the user to keep. It then holds the name of its source, but not the folder.
    pub is_stored: bool,
}

impl Compiler {
    /// Takes out `--plugin`, `--verbose` and the compiler's own flags.
    pub fn take(arguments: &mut Arguments, layers: bool) -> Result<Self> {
        let (plugin, verbose) = (arguments.value("--plugin")?, arguments.switch("--verbose"));
        Ok(Self { plugin, flags: arguments.split_off(&PREFIXES), layers, verbose, is_stored: false })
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

    /// The user's flags, and where they say nothing else the format's own, the host and the NPU.
    fn flags_for(&self, source: &Source) -> Arguments {
        let mut flags = self.flags.clone();
        let [cpu, cpu_settings @ ..] = CPU_FLAGS;
        if !flags.mentions("--iree-hal-target-device") && !flags.mentions("--iree-hal-target-backends") {
            flags.extend([cpu, "--iree-hal-target-device=coralnpu"]);
        }
        // An image program is for the host unless it asks for the NPU.
        if source.format != Format::Pic {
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
