//! The JSON of the record, which users' programs read.

use coralnpu_graph::LayerId;
use coralnpu_placement::Device;
use coralnpu_placement::record::{Placed, Placement, Verdict};
use serde_json::json;

#[test]
fn what_the_plugin_writes_the_tools_read() {
    let placed =
        Placed { id: LayerId(3), device: Device::Npu, verdict: Verdict::NoHost, ..Placed::default() };
    let text =
        serde_json::to_string(&Placement { dispatches: vec![placed], ..Placement::default() }).unwrap();
    assert!(text.starts_with(r#"{"schema":"coralnpu.placement.v1","threshold":"#), "{text}");
    let [read] = &serde_json::from_str::<Placement>(&text).unwrap().dispatches[..] else { panic!("{text}") };
    assert_eq!((read.id, read.device, read.verdict), (Some(LayerId(3)), Device::Npu, Verdict::NoHost));
}

#[test]
fn the_words_are_those_of_the_format() {
    use Verdict::*;
    let verdicts =
        [Affinity, NoHost, Unsupported, TooLarge, MeetsThreshold, NotWorthIt, ItcmOverflow, DtcmOverflow];
    let words =
        "affinity no-host unsupported too-large meets-threshold not-worth-it itcm-overflow dtcm-overflow";
    assert_eq!(json!(verdicts), json!(words.split(' ').collect::<Vec<_>>()));
    assert_eq!(json!([Device::Host, Device::Npu]), json!([Device::Host.name(), Device::Npu.name()]));
}
