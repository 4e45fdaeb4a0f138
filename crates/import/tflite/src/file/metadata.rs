//! What a model's metadata says of its inputs and results: how pictures are scaled, the rate of sounds, and the names
//! of classes. It is advice to callers, so metadata that is damaged counts as none.

use std::io::{Cursor, Read};

use flatbuffers::VerifierOptions;
use zip::ZipArchive;

use super::read::text;
use super::schema;

pub(super) const NAME: &[u8] = b"TFLITE_METADATA";

/// The format's number for a file that names each index along an axis.
const AXIS_LABELS: i8 = 2;

const MAX_LABELS_BYTES: u64 = 4 << 20;
const MAX_PORTS: usize = 64;

/// For each input and each result of the main subgraph, or for none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    pub inputs: Vec<Meaning>,
    pub outputs: Vec<Meaning>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meaning {
    /// A pixel `p` from 0 to 255 stands for `(p - mean) / std`. Each has a number for each channel, or one for all.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub sample_rate: Option<u32>,
    /// The text of a file with a line for each class.
    pub labels: Option<String>,
}

impl Metadata {
    /// The files that `buffer` names are in a ZIP archive at the end of the model's `file`.
    pub(super) fn read(buffer: &[u8], file: &[u8]) -> Option<Self> {
        let limits = VerifierOptions { max_apparent_size: 1 << 24, ..Default::default() };
        let graph =
            flatbuffers::root_with_opts::<schema::About>(&limits, buffer).ok()?.graphs()?.iter().next()?;
        let mut archive = ZipArchive::new(Cursor::new(file)).ok();
        let mut meaning = |port: schema::AboutPort| {
            let scaling = port.steps().into_iter().flatten().find_map(|step| step.options_as_scaling());
            let [mean, std] = [scaling.and_then(|it| it.mean()), scaling.and_then(|it| it.deviation())]
                .map(|numbers| numbers.into_iter().flatten().collect());
            let sound = port.content().and_then(|content| content.properties_as_sound());
            let named = port.files().into_iter().flatten().find(|it| it.kind() == AXIS_LABELS);
            let labels = named.and_then(|named| {
                let entry = archive.as_mut()?.by_name(&text(named.name())).ok()?;
                let mut bytes = Vec::new();
                entry.take(MAX_LABELS_BYTES).read_to_end(&mut bytes).ok()?;
                Some(String::from_utf8_lossy(&bytes).into_owned())
            });
            Meaning { mean, std, sample_rate: sound.map(|it| it.rate()).filter(|&rate| rate > 0), labels }
        };
        let [inputs, outputs] = [graph.inputs(), graph.outputs()]
            .map(|ports| ports.into_iter().flatten().take(MAX_PORTS).map(&mut meaning).collect());
        Some(Self { inputs, outputs })
    }
}
