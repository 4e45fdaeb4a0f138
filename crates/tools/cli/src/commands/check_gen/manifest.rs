//! A suite's manifest: templates, times element types, times instances.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::file_name;
use super::generator::Generator;
use super::instance::Instance;
use super::template::Template;
use crate::dtype;
use crate::error::{Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};
use crate::tensor::Dtype;

/// The tag of the tests that are too large to store, and the end of their folder's name.
const LARGE: &str = "large";

/// Each folder of tests is this, and then an element type or `large`.
pub const FOLDER_PREFIX: &str = "generated_";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    test: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    template: PathBuf,
    types: Vec<String>,
    #[serde(default)]
    instances: Vec<String>,
    #[serde(default)]
    large: Vec<String>,
    #[serde(default)]
    generators: Vec<PathBuf>,
    #[serde(default)]
    tags: Vec<String>,
}

pub struct Test {
    pub name: String,
    pub path: PathBuf,
    pub tags: Vec<String>,
    pub is_large: bool,
    /// With its placeholders filled.
    pub template: Template,
    pub instance: Instance,
    pub generators: Vec<Generator>,
    pub seed: u64,
}

pub fn read(path: &Path) -> Result<Vec<Test>> {
    let text = read_text(path, MAX_TEXT_BYTES)?;
    let manifest: Manifest = toml::from_str(&text).map_err(|error| {
        let line = text.get(..error.span().unwrap_or_default().start).unwrap_or_default().split('\n').count();
        Error::Tool(format!("{}:{line}: {}", path.display(), error.message()))
    })?;
    let folder = path.parent().unwrap_or(path);
    let (mut tests, mut names) = (Vec::new(), HashSet::new());
    for entry in &manifest.test {
        let invalid = |cause: String| Error::file(path, format!("{}: {cause}", entry.template.display()));
        let template = Template::read(&folder.join(&entry.template))?;
        let stem = entry.template.file_stem().unwrap_or_default().to_string_lossy();
        let generators = entry.generators.iter().map(|name| Generator::named(name, folder));
        let generators = generators.collect::<Result<Vec<_>>>()?;
        for ty in &entry.types {
            let element = dtype::named(ty).ok_or_else(|| invalid(format!("unknown element type {ty:?}")))?;
            let stored = entry.instances.iter().map(|text| (text, false));
            for (text, is_large) in stored.chain(entry.large.iter().map(|text| (text, true))) {
                let instance = Instance::parse(text).map_err(invalid)?;
                let name = format!("{stem}_{ty}_{}", instance.suffix());
                if !names.insert(name.clone()) {
                    return Err(invalid(format!("the test {name} is listed twice")));
                }
                let kind = if is_large { LARGE } else { ty };
                let tags = [ty].into_iter().chain(&entry.tags).cloned().chain(is_large.then(|| LARGE.into()));
                tests.push(Test {
                    path: folder.join(format!("{FOLDER_PREFIX}{kind}")).join(file_name(&name)),
                    tags: tags.collect(),
                    template: Template { path: template.path.clone(), text: filled(&template.text, element) },
                    generators: generators.clone(),
                    seed: manifest.seed,
                    name,
                    is_large,
                    instance,
                });
            }
        }
    }
    Ok(tests)
}

fn filled(text: &str, element: Dtype) -> String {
    let (accumulator, zero, kind) = if element.is_float() { ("f32", "0.0", "f") } else { ("i32", "0", "i") };
    let name = element.to_string();
    let values = [("${T}", &*name), ("${ACC}", accumulator), ("${ZERO}", zero), ("${F}", kind)];
    values.iter().fold(text.to_owned(), |text, (placeholder, value)| text.replace(placeholder, value))
}
