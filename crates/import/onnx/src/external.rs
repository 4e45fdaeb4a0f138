//! Weights in files beside the model. Such a file may be a symbolic link, as in a model hub's cache.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use crate::{Model, Tensor};

impl Model {
    /// The files of weights, from the model's folder. An error has the cause for which one cannot be read.
    pub fn external_files(&self, folder: &Path) -> Result<Vec<(&Path, u64)>, String> {
        let graphs = self.main_graph().with_bodies();
        let nodes =
            graphs.iter().flat_map(|it| &it.node).chain(self.functions.iter().flat_map(|it| &it.node));
        let tensors = nodes.flat_map(|it| &it.attribute).flat_map(|it| &it.t);
        let tensors = tensors.chain(graphs.iter().flat_map(|it| &it.initializer));
        let names: BTreeSet<_> = tensors.filter(|it| it.is_external()).map(Tensor::location).collect();
        let sized = |name: &'_ Path| {
            if !name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
                return Err("it is outside the model's folder".to_owned());
            }
            let file = fs::metadata(folder.join(name)).map_err(|cause| cause.to_string())?;
            if file.is_file() { Ok(file.len()) } else { Err("it is not a file".into()) }
        };
        let failed = |name: &Path, cause| format!("has weights in {name:?}, which cannot be read: {cause}");
        names.into_iter().map(|name| Ok((name, sized(name).map_err(|cause| failed(name, cause))?))).collect()
    }
}

impl Tensor {
    fn entry(&self, key: &str) -> Option<&str> {
        self.external_data.iter().find(|it| it.key == key).map(|it| &*it.value)
    }

    pub(crate) fn location(&self) -> &Path {
        Path::new(self.entry("location").unwrap_or_default())
    }

    /// Up to `length` bytes. [`Model::external_files`] has checked the file's name.
    pub(crate) fn read_external(&self, folder: &Path, length: usize) -> io::Result<Vec<u8>> {
        let number = |key, default| self.entry(key).map_or(Ok(default), str::parse).map_err(io::Error::other);
        let (mut file, mut bytes) = (File::open(folder.join(self.location()))?, Vec::new());
        file.seek(SeekFrom::Start(number("offset", 0)?))?;
        file.take(number("length", u64::MAX)?.min(length as u64)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
