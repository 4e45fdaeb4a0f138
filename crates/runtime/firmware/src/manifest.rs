//! `NAME.json`, which tells scripts about an export.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::standalone::Summary;
use crate::{Firmware, Port};

const SCHEMA: &str = "coralnpu.export.v1";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    schema: String,
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Of the form that a host drives: its code, its constants and what its state starts as.
    pub flash_bytes: usize,
    pub code_bytes: usize,
    pub constants_bytes: usize,
    pub arena_bytes: u32,
    pub state_bytes: u32,
    /// What the form for the core alone takes of ITCM, if that was written.
    pub core: Option<Summary>,
    /// The layer of each kernel.
    pub kernels: Vec<String>,
    /// The other files of the export.
    pub files: Vec<String>,
}

impl Manifest {
    pub(crate) fn new(
        firmware: &Firmware,
        code_bytes: usize,
        flash_bytes: usize,
        core: Option<Summary>,
        files: Vec<String>,
    ) -> Self {
        Self {
            schema: SCHEMA.into(),
            name: firmware.name.into(),
            inputs: firmware.inputs.clone(),
            outputs: firmware.outputs.clone(),
            flash_bytes,
            code_bytes,
            constants_bytes: firmware.image.constants.len(),
            arena_bytes: firmware.arena_bytes(),
            state_bytes: firmware.state_bytes(),
            core,
            kernels: firmware
                .image
                .kernels
                .iter()
                .map(|kernel| without_folder(&kernel.layer).to_owned())
                .collect(),
            files,
        }
    }

    pub fn file_name(name: &str) -> String {
        format!("{name}.json")
    }

    /// That of the export called `name` in the folder, if there is one.
    pub fn read(folder: &Path, name: &str) -> Option<Self> {
        let path = Some(folder.join(Self::file_name(name))).filter(|path| path.is_file())?;
        serde_json::from_slice(&fs::read(path).ok()?).ok().filter(|it: &Self| it.schema == SCHEMA)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        (serde_json::to_string_pretty(self).expect("it is plain data") + "\n").into_bytes()
    }
}

/// A layer that has no name goes by its place, `FILE:LINE:COLUMN`. An export does not depend on where the file was.
fn without_folder(layer: &str) -> &str {
    let is_place = layer.rsplit(':').take(2).all(|part| part.parse::<u32>().is_ok());
    layer.rsplit('/').next().filter(|_| is_place).unwrap_or(layer)
}
