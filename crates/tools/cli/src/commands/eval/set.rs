//! A labelled set: a folder with a subfolder for each class, or an archive of arrays.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::answer::Answer;
use crate::data::classes::ranked;
use crate::data::{Datum, labels};
use crate::error::{Error, Result, cause_of};
use crate::files::read_file;
use crate::formats::npz;
use crate::runner::fit::INPUTS;
use crate::tensor::Tensor;

pub struct Set {
    root: PathBuf,
    cases: Cases,
    /// The class of each case.
    pub truth: Vec<usize>,
    /// Of the classes that have a subfolder.
    pub names: BTreeMap<usize, String>,
    /// Whether only their order said which class each subfolder is.
    pub is_alphabetical: bool,
}

enum Cases {
    /// Each with the position of its subfolder in the list of their names.
    Files(Vec<(PathBuf, usize)>, Vec<String>),
    /// The inputs and the labels.
    Arrays(Tensor, Tensor),
}

/// What file managers and archivers leave among people's files.
fn is_clutter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    entry.depth() > 0 && (name.starts_with('.') || ["__macosx", "thumbs.db", "desktop.ini"].contains(&&*name))
}

fn list(root: &Path) -> Result<Cases> {
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|it| !is_clutter(it))
    {
        match entry {
            Ok(entry) if entry.depth() == 1 && entry.file_type().is_dir() => {
                folders.push(entry.file_name().to_string_lossy().into_owned());
            }
            Ok(entry) if entry.depth() <= 1 || entry.file_type().is_dir() => {}
            Ok(entry) => files.push((entry.into_path(), folders.len() - 1)),
            // A broken link is found again, and counted, when it is read.
            Err(error) if error.depth() > 1 => {
                files.extend(error.path().map(|it| (it.into(), folders.len() - 1)))
            }
            Err(error) => {
                let cause = error.io_error().map_or("is a link to a folder that holds it".into(), cause_of);
                return Err(Error::file(error.path().unwrap_or(root), cause));
            }
        }
    }
    if files.is_empty() {
        return Err(Error::file(root, "has no files in subfolders; it needs a subfolder for each class"));
    }
    Ok(Cases::Files(files, folders))
}

fn unpack(path: &Path) -> Result<Cases> {
    let mut arrays = npz::read(&read_file(path)?).map_err(|cause| Error::file(path, cause))?;
    let names = npz::names(&arrays);
    let mut take = |name: &str| {
        let position = arrays.iter().position(|(own, _)| own == name);
        let cause = || format!("needs the arrays \"inputs\" and \"labels\", and has {names}");
        position.map(|it| arrays.swap_remove(it).1).ok_or_else(|| Error::file(path, cause()))
    };
    let (inputs, labels) = (take(INPUTS)?, take("labels")?);
    if inputs.bytes.is_empty()
        || labels.bytes.is_empty()
        || inputs.shape.is_empty()
        || inputs.shape.first() != labels.shape.first()
    {
        let (inputs, labels) = (inputs.type_name(), labels.type_name());
        let cause = format!("needs a label for each of its inputs, and they are {labels} and {inputs}");
        return Err(Error::file(path, cause));
    }
    Ok(Cases::Arrays(inputs, labels))
}

impl Set {
    /// Its cases have no classes until [`Self::label`].
    pub fn open(root: &Path) -> Result<Self> {
        let cases = if root.is_dir() { list(root)? } else { unpack(root)? };
        Ok(Self {
            root: root.into(),
            cases,
            truth: Vec::new(),
            names: BTreeMap::new(),
            is_alphabetical: false,
        })
    }

    pub fn label(&mut self, answer: &Answer) -> Result<()> {
        let limit = answer.classes.unwrap_or(usize::MAX);
        match &self.cases {
            Cases::Files(files, folders) => {
                let classes = self.classes_of(folders, answer)?;
                self.is_alphabetical = classes.is_none();
                let classes = classes.unwrap_or_else(|| (0..folders.len()).collect());
                self.truth = files.iter().map(|&(_, folder)| classes[folder]).collect();
                self.names = classes.into_iter().zip(folders.iter().cloned()).collect();
            }
            Cases::Arrays(_, labels) => {
                let class = |(index, row): (usize, Tensor)| match &row.numbers().collect::<Vec<_>>()[..] {
                    &[number] if number.fract() == 0.0 && (0.0..limit as f64).contains(&number) => {
                        Ok(number as usize)
                    }
                    one_hot @ [_, _, ..] if answer.classes.is_none_or(|it| it == one_hot.len()) => {
                        Ok(ranked(one_hot)[0].0)
                    }
                    other => {
                        let found = if let [number] = other { number.to_string() } else { row.type_name() };
                        let last = answer.classes.map(|it| format!(" to {}", it - 1)).unwrap_or_default();
                        let cause =
                            format!("label {index} is {found}, and the model's classes go from 0{last}");
                        Err(Error::file(&self.root, cause))
                    }
                };
                self.truth = labels.rows().enumerate().map(class).collect::<Result<_>>()?;
            }
        }
        Ok(())
    }

    /// By the labels, or else by numbers. `None` if only their order can tell.
    fn classes_of(&self, folders: &[String], answer: &Answer) -> Result<Option<Vec<usize>>> {
        let by_label = |name: &String| match labels::matching(&answer.labels, name)[..] {
            [class] => Ok(class),
            [] => Err(Error::file(
                self.root.join(name),
                "is not the name of a class; name it as in the labels, or by its number",
            )),
            ref all => Err(Error::file(
                self.root.join(name),
                format!("may be any of the classes {all:?}; name it by its number"),
            )),
        };
        let is_class = |number: &usize| answer.classes.is_none_or(|classes| *number < classes);
        let by_number: Option<Vec<_>> =
            folders.iter().map(|name| name.parse().ok().filter(is_class)).collect();
        match (folders.iter().map(by_label).collect::<Result<_>>(), by_number, answer.classes) {
            (Ok(classes), ..) | (_, Some(classes), _) => Ok(Some(classes)),
            (Err(error), ..) if !answer.labels.is_empty() => Err(error),
            (.., Some(classes)) if classes != folders.len() => Err(Error::file(
                &self.root,
                format!(
                    "has {} subfolders for {classes} classes; give --labels=FILE, or name each by its number from 0",
                    folders.len()
                ),
            )),
            _ => Ok(None),
        }
    }

    /// A file's path in the folder, or as in `inputs[3]`.
    pub fn name(&self, case: usize) -> String {
        match &self.cases {
            Cases::Files(files, _) => {
                files[case].0.strip_prefix(&self.root).unwrap_or(&files[case].0).display().to_string()
            }
            Cases::Arrays(..) => format!("{INPUTS}[{case}]"),
        }
    }

    /// The error is the cause.
    pub fn read(&self, case: usize) -> std::result::Result<Datum, String> {
        match &self.cases {
            // Opening a pipe would wait for a writer.
            Cases::Files(files, _) if files[case].0.exists() && !files[case].0.is_file() => {
                Err("is not a file".into())
            }
            Cases::Files(files, _) => match read_file(&files[case].0) {
                Ok(bytes) => Datum::read(&bytes),
                Err(Error::File { cause, .. }) => Err(cause),
                Err(other) => Err(other.to_string()),
            },
            Cases::Arrays(inputs, _) => Ok(Datum::Array(inputs.row(case))),
        }
    }

    pub fn error(&self, case: usize, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.root, format!("{}: {cause}", self.name(case)))
    }
}
