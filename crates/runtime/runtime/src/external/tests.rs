//! What is copied back from a core whose kernel has overwritten all of its memory.

use coralnpu_target::{DDR, MemoryMap};

use super::*;
use crate::launch::Buffer;
use crate::test_support::kernel;

struct Overwritten {
    reserved: Vec<Region>,
    halts: bool,
}

impl Overwritten {
    fn check(&self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        assert!(
            self.reserved.iter().any(|region| region.contains(address, bytes.len() as u32)),
            "{address:#x}"
        );
        Ok(())
    }
}

impl Core for Overwritten {
    fn reserve(&mut self, regions: &[Region]) -> Result<(), Error> {
        self.reserved = regions.into();
        Ok(())
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        self.check(address, bytes)
    }

    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error> {
        bytes.fill(0xff);
        self.check(address, bytes)
    }

    fn run(&mut self, _: u32, _: u64) -> Result<Option<String>, Error> {
        Ok((!self.halts).then(|| "it ran on".into()))
    }

    fn cycles(&mut self) -> Option<u64> {
        None
    }
}

/// The host's memory after a launch with an input at 2..4 and an output at 6..8.
fn host_memory_after(halts: bool) -> [u8; 10] {
    let mut memory = [0; 10];
    let (low, high) = memory.split_at_mut(6);
    let kernel = Kernel { stack: 0x1_7ffd..0x1_8000, ..kernel([]) };
    let buffers =
        vec![(DDR.base, Buffer::ReadOnly(&low[2..4])), (DDR.base + 128, Buffer::Writable(&mut high[..2]))];
    let image = coralnpu_image::Image {
        memory: MemoryMap::DEFAULT.into(),
        board: Default::default(),
        bindings: Vec::new(),
        constants: &[][..],
        arena_bytes: 0,
        kernels: vec![kernel],
        commands: coralnpu_image::Command::in_order(0, 1),
    };
    let launch = Launch { memory: MemoryMap::DEFAULT, board: image.board, image: &image, buffers };
    let core = Box::new(Overwritten { reserved: Vec::new(), halts });
    let mut cores = Cores { simulator: Simulator::Spike, factory: None, idle: Some(core) };
    let finished = |_: &Kernel, outcome: Outcome| outcome.fault.map(Error::Refused).map_or(Ok(()), Err);
    let settings = Settings { collect_stack: true, ..Settings::default() };
    assert_eq!(run::launch(&mut cores, launch, &settings, finished).is_ok(), halts);
    memory
}

#[test]
fn only_writable_bindings_are_copied_back_and_nothing_after_a_fault() {
    assert_eq!(host_memory_after(true), [0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0]);
    assert_eq!(host_memory_after(false), [0; 10]);
}
