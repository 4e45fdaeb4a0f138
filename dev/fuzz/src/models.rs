//! The two model formats, and what uses them before IREE does.

use std::num::NonZeroU16;
use std::path::Path;
use std::sync::LazyLock;

use coralnpu_check::operators::{Listing, read_onnx, read_tflite};
use coralnpu_check::{Envelope, Finding, Screen, Table, Target};

use crate::told;

pub fn tflite(bytes: &[u8]) -> bool {
    let Some(model) = told(coralnpu_tflite::Model::read(bytes)) else { return false };
    screen(read_tflite(bytes, None).unwrap());
    let batch = NonZeroU16::new(2).filter(|_| bytes.len() % 2 == 1);
    // Some are cut at their last tensor, which is tried by its name.
    let last = model.main().tensors.last().filter(|_| bytes.len() % 3 == 1);
    let found = last.and_then(|it| told(model.main().find_tensor(&it.name)));
    let ending = found.map(|it| coralnpu_tflite::Ending { subgraph: 0, tensors: vec![it] });
    told(coralnpu_tflite::import(&model, &coralnpu_tflite::Request { batch, ending }));
    true
}

pub fn onnx(bytes: &[u8]) -> bool {
    let Some(model) = told(coralnpu_onnx::Model::read(bytes)) else { return false };
    let graph = model.main_graph();
    // No file of weights lies in this folder.
    let (folder, sizes) = (Path::new("/dev/null"), coralnpu_onnx::Sizes::default());
    told(coralnpu_onnx::import(&model, bytes.len(), folder, &sizes));
    _ = coralnpu_onnx::guard_iree(&model);
    let names = graph.all_nodes().into_iter().map(|node| node.layer_name().to_owned());
    coralnpu_onnx::Model::read(&coralnpu_onnx::with_outputs(bytes, names)[..]).unwrap();
    told(read_onnx(bytes.to_vec())).map(screen).is_some()
}

fn screen(listing: Listing) {
    static TABLES: LazyLock<Vec<Table>> = LazyLock::new(Table::built_in);
    let mut envelope = Envelope::new(false);
    envelope.add(Finding::new("model".into(), Target::standard(), Screen::new(listing, &TABLES)));
    _ = (envelope.to_json(), envelope.to_text(&[], None));
}
