//! The driver, built with the system's C compiler, carries out random commands as `Image::turns` does.

use std::fs;
use std::process::Command as Process;

use coralnpu_firmware::{Firmware, Form};
use coralnpu_image::*;
use coralnpu_target::Board;
use fastrand::Rng;

/// As in `trace.c`.
const DTCM: u32 = 0x1_0000;
const SHOWN: usize = 128;
const KERNELS: usize = 3;

/// The constants, the arena, a binding in the arena, and the state.
const ADDRESSES: [u32; 4] = [0x2000_0000, 0x2000_1000, 0x2000_1010, 0x2000_2000];

/// Its data is in two segments, which meet inside a word.
fn random_kernel(rng: &mut Rng) -> Kernel {
    let (entry, cut) = (4 * rng.u32(..8), rng.u32(1..16));
    let mut segment = |address, bytes| Segment { address, bytes: (0..bytes).map(|_| rng.u8(..)).collect() };
    Kernel {
        executable: String::new(),
        name: String::new(),
        layer: String::new(),
        id: None,
        codegen: Codegen::General,
        entry,
        segments: vec![segment(entry, 40), segment(DTCM + 64, cut), segment(DTCM + 64 + cut, 16 - cut)],
        dtcm_used: 80,
        stack: 0..0,
    }
}

fn random_commands(rng: &mut Rng, depth: usize) -> Vec<Command> {
    let mut commands = Vec::new();
    for _ in 0..2 {
        let first = rng.u32(..8);
        commands.extend((first..first + rng.u32(..8)).map(|word| {
            let strides = (0..rng.usize(..=depth)).map(|_| rng.i32(..) * rng.i32(0..2)).collect();
            Command::Point(Pointer {
                slot: 4 * word,
                base: Base::from_index(rng.usize(..4)),
                offset: rng.u32(..),
                strides,
            })
        }));
        commands.push(Command::Load(rng.usize(..KERNELS)));
        if depth < MAX_DEPTH {
            commands.push(Command::Repeat(rng.u32(1..4)));
            commands.extend(random_commands(rng, depth + 1));
            commands.push(Command::End);
        }
        commands.push(Command::Run(rng.usize(..KERNELS)));
    }
    commands
}

fn expected_trace(image: &Image<&[u8]>, state: &[u8]) -> Vec<u8> {
    let (mut trace, mut tcms) = (state.to_vec(), [[0; SHOWN]; 2]);
    for Turn { table, loads, kernel } in image.turns(&ADDRESSES).chain(image.turns(&ADDRESSES)) {
        let segments = loads.iter().flat_map(|it| &it.segments).map(|it| (it.address, it.bytes.clone()));
        for (address, bytes) in table.into_iter().chain(segments) {
            tcms[(address / DTCM) as usize][(address % DTCM) as usize..][..bytes.len()]
                .copy_from_slice(&bytes);
        }
        trace.extend(kernel.entry.to_le_bytes().iter().chain(tcms.as_flattened()));
    }
    trace
}

#[test]
fn the_tcms_hold_the_same_at_each_start() {
    for (seed, state) in [[0; 5], [7; 5], [1, 2, 3, 4, 5]].iter().enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let in_arena = Binding { arena_offset: Some(16), ..Binding::new(4, Access::Read) };
        let image = Image {
            memory: coralnpu_target::MemoryMap::DEFAULT.into(),
            board: Board::default(),
            bindings: vec![in_arena, Binding::new(5, Access::ReadWrite)],
            constants: &[1, 2, 3][..],
            arena_bytes: 20,
            kernels: (0..KERNELS).map(|_| random_kernel(rng)).collect(),
            commands: random_commands(rng, 0),
        };
        let firmware =
            Firmware { name: "net", image: &image, inputs: Vec::new(), outputs: Vec::new(), state };
        let folder = tempfile::tempdir().unwrap();
        for (name, contents) in firmware.export(Form::Host).unwrap().files {
            fs::write(folder.path().join(name), contents).unwrap();
        }
        let main = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trace.c");
        let words = ["-Wall", "-Wextra", "-Werror", "-I.", main, "net.c", "coralnpu_driver.c"];
        assert!(Process::new("cc").args(words).current_dir(&folder).status().unwrap().success());
        let ran = Process::new(folder.path().join("a.out")).output().unwrap();
        assert!(ran.status.success() && ran.stdout == expected_trace(&image, state), "seed {seed}");
    }
}
