//! Descriptions that are read, and those that are refused.

use std::path::Path;

use coralnpu_system::{BUILT_IN, Error, load, parse};
use coralnpu_target::{Board, DDR, EXTMEM, Features, Memory, MemoryMap, Region, Target};

fn on_reference(keys: &str) -> Result<Target, Error> {
    parse(&format!("base = \"reference\"\n{keys}"), Path::new("my/board.toml"))
}

#[test]
fn the_reference_soc_is_the_default_target() {
    assert_eq!(load("reference"), Ok(Target::default()));
}

#[test]
fn each_built_in_system_differs_from_it_as_it_says() {
    let reference = Target::default();
    let with = |change: &dyn Fn(&mut Target)| {
        let mut target = Target { board: Board { overflow: None, ..reference.board }, ..reference };
        change(&mut target);
        target
    };
    let expected = [
        reference,
        with(&|it| it.features = Features::default().without_zvt()),
        with(&|it| it.memory.dtcm = Region { base: 0x10_0000, size: 128 << 10 }),
        with(&|it| it.memory = MemoryMap::HIGHMEM),
        with(&|it| it.board.weights = Memory { region: DDR, latency: 100 }),
        with(&|it| it.board.requests_in_flight = 8),
    ];
    assert_eq!(BUILT_IN.len(), expected.len());
    for (system, expected) in BUILT_IN.iter().zip(expected) {
        let target = load(system.name.to_uppercase()).unwrap();
        assert_eq!(target.board.name.as_str(), system.name);
        assert_eq!(target, Target { board: Board { name: target.board.name, ..expected.board }, ..expected });
        assert_eq!(system.summary().contains("Unmeasured"), !target.board.is_measured());
    }
}

#[test]
fn a_file_changes_single_keys_and_may_cover_a_memory_that_it_does_not_use() {
    let target = on_reference(
        "clock_mhz = 62.5\nkernel_bytes = 4096\nfetch_by_dma = true\nweights = 'flash'\n[memory.sram]\nsize_kib = 64\n\
         [memory.flash]\naddress = 0x8000_0000\nsize_kib = 2097152\nlatency = 40",
    )
    .unwrap();
    let Board { name, clock_khz, weights, arena, .. } = target.board;
    assert_eq!((name.as_str(), clock_khz, target.kernel_bytes()), ("board", 62_500, 4096));
    assert_eq!(arena, Memory { region: Region { size: 64 << 10, ..EXTMEM }, latency: 10 });
    assert_eq!((weights.region.base, weights.latency), (DDR.base, 40));
    assert!(target.fetches_by_dma && target.board.is_possible());
}

#[test]
fn a_fault_is_named_with_its_place() {
    let flash = |keys: &str| format!("[memory.flash]\nlatency = 9\n{keys}");
    for (keys, expected) in [
        ("dtcm_kb = 1", "2:1: unknown key `dtcm_kb`"),
        ("dtcm_kib = 0", "2:12: dtcm_kib must be 1 to 1024, not 0"),
        ("dtcm_kib = 'big'", "2:12: invalid type: string \"big\", expected a whole number"),
        ("clock_mhz = nan", "2:13: clock_mhz must be 0.001 to 10000"),
        ("kernel_bytes = 9000", "2:16: kernel_bytes must be 256 to 8192"),
        ("requests_in_flight = -1", "2:22: requests_in_flight must be 1 to 64"),
        ("features = '+m,+d'", "2:12: the Coral NPU has no feature '+d'"),
        ("name = ''", "2:8: name must be"),
        ("arena = 'psram'", "2:9: there is no [memory.psram]"),
        ("overflow = 'sram'", "2:12: overflow must not be"),
        ("dma_engine = false\nfetch_by_dma = true", "3:16: fetch_by_dma needs"),
        ("[memory.sram]\nlatency = 0", "3:11: latency must be 1 to 100000"),
        ("[memory.sram]\nsize = 1", "3:1: unknown key `size`"),
        (&flash(""), "2:9: [memory.flash] has no address"),
        (&flash("address = 0x10000\nsize_kib = 1"), "4:11: address must be"),
        (&flash("address = 0xffff_ffc0\nsize_kib = 1"), "2:9: [memory.flash] ends past 4 GiB"),
        (
            &flash("address = 0x2000_1000\nsize_kib = 1"),
            "2:9: [memory.flash] at 0x20001000..0x20001400 overlaps [memory.sram]",
        ),
        (
            &flash("address = 0x4005_0000\nsize_kib = 1"),
            "2:9: [memory.flash] at 0x40050000..0x40050400 overlaps the DMA",
        ),
        ("'é' = = 1", "2:7: extra `=`"),
    ] {
        let error = on_reference(keys).unwrap_err().to_string();
        assert!(error.starts_with(&format!("my/board.toml:{expected}")), "{error}");
    }
    let error = |text| parse(text, Path::new("a.toml")).unwrap_err().to_string();
    assert!(error("").starts_with("a.toml: has no itcm_kib"));
    assert!(error("base = 'a.toml'").starts_with("a.toml:1:8: base must be a built-in system: reference, "));
    assert_eq!(load("refrence"), Err(Error::Unknown("refrence".into())));
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_possible_system() {
    let text = BUILT_IN[0].text;
    let mut read = 0;
    for at in 0..text.len() {
        for damage in ["", "0", "9999", "-", "\n", "é"] {
            let damaged = [&text[..at], damage, &text[at + 1..]].concat();
            if let Ok(target) = parse(&damaged, Path::new("a.toml")) {
                assert!(target.board.is_possible() && target.memory.is_possible(), "{damaged}");
                read += 1;
            }
        }
    }
    assert!(read > 0);
}
