//! The flags of `coralnpu check`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_check::{Limits, Table};

use crate::arguments::{Arguments, unknown_value};
use crate::error::{AtPath, Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};
use crate::source::Selection;

pub struct Request {
    pub files: Vec<PathBuf>,
    pub targets: Vec<String>,
    pub tables: Vec<Table>,
    /// The JSON files of `--perf-dir`, if that was given.
    pub point_files: Option<Vec<PathBuf>>,
    pub limits: Limits,
    pub compiler_flags: Arguments,
    pub selection: Selection,
    pub plugin: Option<OsString>,
    pub verbose: bool,
    /// Those that matter to a later `--exact` run.
    pub repeated_flags: Vec<String>,
}

impl Request {
    pub fn parse(mut arguments: Arguments) -> Result<Self> {
        let tables = arguments.values("--table")?;
        let folder = arguments.value("--perf-dir")?;
        let verbose = arguments.switch("--verbose");
        let given = arguments.clone();

        let targets = take_list(&mut arguments, "--target")?;
        let mut kib = |flag| take_kib(&mut arguments, flag);
        let limits = Limits {
            itcm: kib("--itcm-kib")?,
            dtcm: kib("--dtcm-kib")?,
            arena: kib("--arena-kib")?,
            sram: kib("--sram-kib")?,
        };
        let (selection, plugin) = (Selection::take(&mut arguments)?, arguments.value("--plugin")?);
        // A dump could go to standard output, which is the report's.
        let dumps = arguments.split_off(&["--coralnpu-dump-"]);
        let compiler_flags = arguments.split_off(&["--coralnpu-", "--iree-"]);
        crate::system::named_in(&compiler_flags)?;
        if let Some(flag) = dumps.words().iter().chain(arguments.split_off(&["-"]).words()).next() {
            return Err(Error::Usage(format!("check does not take {}", flag.display())));
        }
        if arguments.words().is_empty() {
            return Err(Error::Usage("check needs a file".into()));
        }
        let repeated = given.words().iter().filter(|word| !arguments.words().contains(word));

        let read_table = |path: &OsString| {
            read_with(Path::new(path), |text| Table::parse(path.to_string_lossy().into_owned(), text))
        };
        Ok(Self {
            files: arguments.words().iter().map(PathBuf::from).collect(),
            targets,
            tables: if tables.is_empty() {
                Table::built_in()
            } else {
                tables.iter().map(read_table).collect::<Result<_>>()?
            },
            point_files: folder.map(|folder| json_files(Path::new(&folder))).transpose()?,
            limits,
            compiler_flags,
            selection,
            plugin,
            verbose,
            repeated_flags: repeated.map(|word| word.to_string_lossy().into_owned()).collect(),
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

/// Takes out a flag that may be repeated, or have a list with commas.
fn take_list(arguments: &mut Arguments, flag: &str) -> Result<Vec<String>> {
    let values = arguments.values(flag)?;
    let items = |value: &OsString| {
        value.to_string_lossy().split(',').map(|it| it.trim().to_owned()).collect::<Vec<_>>()
    };
    Ok(values.iter().flat_map(items).collect())
}

fn take_kib(arguments: &mut Arguments, flag: &str) -> Result<Vec<u32>> {
    let parse = |item: String| {
        let unknown = || unknown_value(flag, &item, &format!("1 to {}", u32::MAX));
        item.parse().ok().filter(|&kib| kib > 0).ok_or_else(unknown)
    };
    take_list(arguments, flag)?.into_iter().map(parse).collect()
}

fn json_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).at(folder)?.map(|entry| entry.map(|entry| entry.path()).at(folder));
    let mut files = entries.collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    files.sort();
    Ok(files)
}
