//! Compiles a `.pic` program, or prints one of its stages.

use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_pic::Options;
use coralnpu_report::{Placed, placement_table};

use crate::arguments::{Arguments, unknown_value};
use crate::compiler::{Compiler, THRESHOLD_FLAG};
use crate::error::{AtPath, Error, Result};
use crate::layers::Placement;
use crate::outputs::Outputs;
use crate::process::{capture, print_out};
use crate::scratch::Scratch;
use crate::source::pic::Program;
use crate::toolchain::{Tools, load_plugin_flag};

/// Tuned code needs static shapes. Both passes of a small blur of this many pixels fit the default DTCM, and common
/// camera frames are whole numbers of such tiles.
const TILE: [usize; 2] = [24, 80];

/// The passes after the folds and the profile, which `--emit=pic` stops at.
const LOWERING: [&str; 6] = [
    "--pic-filters-to-convolution",
    "--pic-outline",
    "--pic-store-program",
    "--pic-tile",
    "--pic-lower",
    "--cse",
];

/// How to compile, as both `compile` and `run` take it.
pub struct Build {
    pub options: Options,
    pub is_native: bool,
    pub compiler: Compiler,
}

pub fn compile(mut arguments: Arguments) -> Result<()> {
    let (output, stage) = (arguments.value("-o")?.map(PathBuf::from), arguments.value("--emit")?);
    let mut build = Build::take(&mut arguments)?;
    build.options = Options { profile: arguments.switch("--profile"), export: true, ..build.options };
    let file = arguments.file()?.ok_or_else(|| Error::Usage("compile needs a file".into()))?;
    let prints = stage.is_some() || arguments.mentions("--compile-to");
    let output = output.or(prints.then(|| "-".into()));
    let output = output.ok_or_else(|| Error::Usage("compile needs -o OUT.vmfb".into()))?;
    build.compiler.flags.extend(arguments.words());
    build.compiler.is_stored = true;
    let program = Program::read(&file)?;

    let scratch = Scratch::new()?;
    let (scratch, is_printed) = (scratch.path(), output == Path::new("-"));
    let mut outputs = Outputs::new(scratch);
    let staged = if is_printed { scratch.join("output") } else { outputs.stage_result(&output, &file)? };
    let placement = match stage {
        Some(stage) => build.emit(&program, &stage.to_string_lossy(), scratch, &staged).map(|()| None)?,
        None => build.module(&program, scratch, &staged)?,
    };
    if is_printed {
        print_out(fs::read(&staged).at(&staged)?)?;
    }
    outputs.commit()?;
    placement
        .filter(|_| build.compiler.layers)
        .map_or(Ok(()), |placement| print_out(placement_table(&placement)))
}

impl Build {
    /// Takes out the flags that both commands have.
    pub fn take(arguments: &mut Arguments) -> Result<Self> {
        let mut levels: Vec<_> = arguments
            .split_off(&["-O"])
            .words()
            .iter()
            .map(|it| it.to_string_lossy()[2..].to_owned())
            .collect();
        levels.extend(arguments.value("--opt-level")?.map(|it| it.to_string_lossy().into_owned()));
        let level = match levels.pop() {
            None => 2,
            Some(level) => level.parse().ok().filter(|level| *level <= 3).ok_or_else(|| {
                Error::Usage(format!("unknown optimisation level {level:?}; expected -O0, -O1, -O2 or -O3"))
            })?,
        };
        let (is_native, layers) = (arguments.switch("--native"), arguments.switch("--layers"));
        Ok(Self {
            options: Options { level, ..Options::default() },
            is_native,
            compiler: Compiler::take(arguments, layers)?,
        })
    }

    /// Whether the flags ask for the NPU. Placement otherwise keeps images of unknown size on the host.
    fn wants_tiles(&self) -> bool {
        let words = self.compiler.flags.words().iter().map(|word| word.to_string_lossy());
        let devices: Vec<_> = words
            .filter(|it| {
                it.starts_with("--iree-hal-target-device") || it.starts_with("--iree-hal-target-backends")
            })
            .collect();
        match &devices[..] {
            [] => self.compiler.flags.mentions(THRESHOLD_FLAG),
            _ => devices.iter().any(|device| device.contains("coralnpu")),
        }
    }

    /// Gives the placement if `layers` is set.
    pub fn module(&self, program: &Program, scratch: &Path, output: &Path) -> Result<Option<Placement>> {
        let mut compiler = self.compiler.clone();
        if self.is_native && !compiler.flags.mentions("--iree-llvmcpu-target-") {
            compiler.flags.extend(["--iree-llvmcpu-target-cpu=host"]);
        }
        let compile = |tile, layers| {
            let source = program.source(Options { tile, ..self.options })?;
            Compiler { layers, ..compiler.clone() }.compile(&source, &Tools::iree()?, scratch, output)
        };
        if self.wants_tiles() {
            let placement = compile(Some(TILE), !self.compiler.flags.mentions("--compile-to"))?;
            let is_all_on_host = |all: &[Placed]| !all.is_empty() && !all.iter().any(Placed::is_on_npu);
            // The host is quicker on whole images.
            if !placement.as_ref().is_some_and(|placement| is_all_on_host(&placement.dispatches)) {
                return Ok(placement);
            }
        }
        compile(None, self.compiler.layers)
    }

    fn emit(&self, program: &Program, stage: &str, scratch: &Path, output: &Path) -> Result<()> {
        let lowering = match stage {
            "pic" => &[][..],
            "mlir" => &LOWERING,
            _ => return Err(unknown_value("--emit", stage, "pic or mlir")),
        };
        let source = program.source(Options { tile: self.wants_tiles().then_some(TILE), ..self.options })?;
        let iree = Tools::iree()?;
        let mut command = iree.command("iree-opt");
        command.arg(load_plugin_flag(self.compiler.plugin.as_ref())?).arg(source.for_iree(
            &iree,
            scratch,
            self.compiler.verbose,
        )?);
        command.args((self.options.level >= 1).then_some("--pic-canonicalize"));
        command.args(self.options.profile.then_some("--pic-profile")).args(lowering);
        command.args(self.compiler.flags.clone().split_off(&["--mlir-"]).words()).arg("-o").arg(output);
        let finished = capture(&mut command, "Compiling", self.compiler.verbose)?;
        if finished.status.success() {
            return Ok(());
        }
        Err(Error::file(&source.path, finished.compiler_cause()))
    }
}
