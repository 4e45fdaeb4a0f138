//! Prints and saves a run's results: as they are stored, as real values, or as the top classes.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_report::printable;
use serde::Serialize;

use super::Port;
use super::classes::{Labels, ranked, reals};
use crate::arguments::{Style, number};
use crate::error::{AtPath, Error, Result};
use crate::formats::npy;
use crate::process::print_out;
use crate::tensor::Tensor;

/// As in `iree-run-module`.
const MAX_SHOWN_ELEMENTS: usize = 1024;

const DEFAULT_TOP: usize = 5;

#[derive(Default)]
pub struct Presentation {
    dequantises: bool,
    top: Option<usize>,
    labels: Option<Labels>,
    json: bool,
}

/// The best classes of one row of scores.
#[derive(Serialize)]
struct Ranking<'a> {
    result: &'a str,
    /// Counts the calls, and the items of a batch in each.
    row: usize,
    classes: Vec<Class>,
}

#[derive(Serialize)]
struct Class {
    index: usize,
    label: Option<String>,
    score: f64,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub struct PresentationFlags {
    /// Give quantised results as real values
    #[arg(long)]
    dequantize: bool,
    /// Print the N best classes of each row of scores, with the model's own names for them
    #[arg(long, value_name = "N", value_parser = number("a number of classes above 0", |&it: &usize| it > 0))]
    top: Option<usize>,
    /// The same with these names, one a line; --top is then 5 by default
    #[arg(long, value_name = "FILE")]
    labels: Option<Option<PathBuf>>,
    /// How to print the classes
    #[arg(long, value_enum, default_value_t)]
    format: Style,
}

impl PresentationFlags {
    pub fn presentation(&self) -> Result<Presentation> {
        let labels = self.labels.as_ref().and_then(Option::as_deref).map(Labels::read).transpose()?;
        let (top, json) =
            (self.top.or(self.labels.is_some().then_some(DEFAULT_TOP)), self.format == Style::Json);
        if json && top.is_none() {
            return Err(Error::Usage("--format=json is for the classes of --top or --labels".into()));
        }
        Ok(Presentation { dequantises: self.dequantize, top, labels, json })
    }
}

impl Presentation {
    /// Whether results are shown as they are stored.
    pub fn is_plain(&self) -> bool {
        !self.dequantises && self.top.is_none()
    }

    /// `destinations` are `--output` flags, whose files are staged. There is one for each result, or none.
    pub fn present(
        &self,
        model: &Path,
        results: Vec<(Port, Tensor)>,
        destinations: &[OsString],
    ) -> Result<()> {
        check_count(model, results.len(), destinations)?;
        let mut text =
            self.top.map(|top| self.classes(model, &results, top)).transpose()?.unwrap_or_default();
        for (index, (port, tensor)) in results.into_iter().enumerate() {
            let tensor = if self.dequantises { port.dequantised(tensor) } else { tensor };
            let is_shown = self.top.is_some() && (self.json || port.scores().is_some());
            let default: &[u8] = if is_shown { b"" } else { b"-" };
            match destinations.get(index).map_or(default, |it| &it.as_bytes()["--output=".len()..]) {
                [] => {}
                [b'-'] => {
                    text += &format!("result[{index}]: {}={}\n", tensor.ty(), shown(&tensor.into_reals()))
                }
                [mode, path @ ..] => save(tensor, Path::new(OsStr::from_bytes(path)), *mode == b'+')?,
            }
        }
        print_out(text)
    }

    fn classes(&self, model: &Path, results: &[(Port, Tensor)], top: usize) -> Result<String> {
        let scored: Vec<_> =
            results.iter().filter_map(|(port, it)| Some((port, it, port.scores()?))).collect();
        // A file of labels is for the results that have as many classes, if any has.
        let fits = |count: usize| self.labels.as_ref().is_some_and(|it| it.names().len() == count);
        let some_fit = scored.iter().any(|it| fits(it.2));
        let (mut rankings, mut text) = (Vec::new(), String::new());
        for &(port, tensor, count) in &scored {
            let labels = port.labels(count, self.labels.as_ref().filter(|_| fits(count) || !some_fit))?;
            let scores = reals(tensor, port);
            for (row, own) in scores.chunks(count).enumerate() {
                let class = |(index, score)| Class { index, label: labels.get(index).cloned(), score };
                let classes: Vec<_> = ranked(own).into_iter().take(top).map(class).collect();
                let place = if scores.len() > count { format!(", row {row}") } else { String::new() };
                text += &format!("{}{place}:\n", printable(&port.name));
                for Class { index, label, score } in &classes {
                    let label = printable(label.as_deref().unwrap_or_default());
                    text += format!("{score:>10.4}  {index:>5}  {label}").trim_end();
                    text.push('\n');
                }
                rankings.push(Ranking { result: &port.name, row, classes });
            }
        }
        if scored.is_empty() {
            let types = results.iter().map(|(port, _)| port.ty.to_string()).collect::<Vec<_>>().join(", ");
            return Err(Error::file(
                model,
                format!("has no row of scores for --top or --labels; it gives {types}"),
            ));
        }
        let document = || serde_json::json!({"schema": "coralnpu.classes.v1", "rankings": rankings});
        Ok(if self.json { format!("{:#}\n", document()) } else { text })
    }
}

pub fn check_count(model: &Path, results: usize, destinations: &[OsString]) -> Result<()> {
    match destinations.len() {
        flags if flags == 0 || flags == results => Ok(()),
        flags => {
            Err(Error::file(model, format!("has {results} results, and there are {flags} --output flags")))
        }
    }
}

fn save(tensor: Tensor, path: &Path, appends: bool) -> Result<()> {
    let bytes = match path.extension() {
        Some(it) if it == "npy" => {
            npy::write(&npy::Array { iree_type: tensor.type_name(), data: tensor.bytes })
        }
        _ => tensor.bytes,
    };
    let file =
        if appends { File::options().create(true).append(true).open(path) } else { File::create(path) };
    file.and_then(|mut file| file.write_all(&bytes)).at(path)
}

/// As in `[1 2][3 4]`.
fn shown(tensor: &Tensor) -> String {
    match tensor.shape.len() {
        _ if tensor.elements().len() > MAX_SHOWN_ELEMENTS => {
            "... (too many to show; use --output=@y.npy)".into()
        }
        0 | 1 => tensor.elements().map(|it| tensor.element.show(it)).collect::<Vec<_>>().join(" "),
        _ => tensor.rows().map(|row| format!("[{}]", shown(&row))).collect(),
    }
}
