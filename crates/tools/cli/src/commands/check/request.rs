//! The flags of `coralnpu check`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_check::{Limits, Table};

use crate::arguments::{Line, Style};
use crate::compiler::{Compiler, CompilerFlags};
use crate::error::{AtPath, Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};
use crate::source::{Selection, SelectionFlags};

#[derive(Args)]
#[command(
    about = "Says which part of each .tflite, .onnx or .mlir model might go to the NPU, and which surely stays on the \
             host. It compares operator names with a table, asks whether a .tflite model imports, and needs no compiler.",
    after_help = "A size may be a list of candidates, as in --sram-kib=512,1024.\n\
                  The exit status is 0 whatever the verdict, 1 for a model that is unreadable or refused, and 2 for a \
                  certain no-fit or a misuse."
)]
pub struct Flags {
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Compile each model, with the flags of the compiler, and say whether it fits
    #[arg(long)]
    exact: bool,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Style,
    /// coralnpu (default), coralnpu-rvv or coralnpu-highmem; of several, the first that fits. It changes the core of
    /// a --system
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    target: Vec<String>,
    /// The limit on a kernel's code, instead of the target's ITCM
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = kib)]
    itcm_kib: Vec<u32>,
    /// The limit on its data; to compile for a smaller DTCM, pass --coralnpu-dtcm-size-kb=N
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = kib)]
    dtcm_kib: Vec<u32>,
    /// The budget for tensors
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = kib)]
    arena_kib: Vec<u32>,
    /// The SRAM that must hold the module and that budget
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = kib)]
    sram_kib: Vec<u32>,
    /// Screen with this table of operators, instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    table: Vec<PathBuf>,
    /// Look here for stored measurements of the model
    #[arg(long, value_name = "DIR")]
    perf_dir: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    compiler: CompilerFlags,
}

pub struct Request {
    pub files: Vec<PathBuf>,
    pub targets: Vec<String>,
    /// Without `--target`, the core is that of the `--system`.
    pub system: Option<coralnpu_target::Target>,
    pub tables: Vec<Table>,
    /// The JSON files of `--perf-dir`, if that was given.
    pub point_files: Option<Vec<PathBuf>>,
    pub limits: Limits,
    pub compiler: Compiler,
    pub selection: Selection,
    /// Those that matter to a later `--exact` run.
    pub repeated_flags: Vec<String>,
}

impl Request {
    pub fn parse(line: &Line) -> Result<Self> {
        let flags: Flags = line.parse()?;
        let mut compiler = flags.compiler.compiler(&line.others, true);
        let system = crate::system::named_in(&compiler.flags)?.filter(|_| flags.target.is_empty());
        // A dump could go to standard output, which is the report's.
        if let Some(flag) = compiler.flags.split_off(&["--coralnpu-dump-"]).words().first() {
            return Err(Error::Usage(format!("check does not take {}", flag.display())));
        }
        let mut repeated = line.own.clone();
        repeated.split_off(&["--exact", "--format", "--table", "--perf-dir", "--verbose"]);
        repeated.extend(line.others.words());

        let read_table =
            |path: &PathBuf| read_with(path, |text| Table::parse(path.to_string_lossy().into_owned(), text));
        Ok(Self {
            files: flags.files,
            targets: flags.target.iter().map(|name| name.trim().to_owned()).collect(),
            system,
            tables: if flags.table.is_empty() {
                Table::built_in()
            } else {
                flags.table.iter().map(read_table).collect::<Result<_>>()?
            },
            point_files: flags.perf_dir.as_deref().map(json_files).transpose()?,
            limits: Limits {
                itcm: flags.itcm_kib,
                dtcm: flags.dtcm_kib,
                arena: flags.arena_kib,
                sram: flags.sram_kib,
            },
            compiler,
            selection: flags.selection.selection()?,
            repeated_flags: repeated.words().iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        })
    }
}

/// Reads a text file, however it was saved.
pub fn read_with<T, E: ToString>(
    path: &Path,
    parse: impl Fn(&str) -> std::result::Result<T, E>,
) -> Result<T> {
    parse(&read_text(path, MAX_TEXT_BYTES)?).map_err(|cause| Error::file(path, cause))
}

fn kib(text: &str) -> std::result::Result<u32, String> {
    text.trim().parse().ok().filter(|&kib| kib > 0).ok_or_else(|| format!("1 to {}", u32::MAX))
}

fn json_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).at(folder)?.map(|entry| entry.map(|entry| entry.path()).at(folder));
    let mut files = entries.collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    files.sort();
    Ok(files)
}
