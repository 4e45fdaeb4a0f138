//! All the memory that a program can see.

use coralnpu_sim::{Counters, External, Fault, Machine, Run, fill_dirty};
use coralnpu_target::{DDR, MemoryMap};

use crate::Error;

#[derive(Clone)]
pub struct State {
    pub map: MemoryMap,
    pub itcm: Vec<u8>,
    pub dtcm: Vec<u8>,
    /// From the first byte of DDR.
    pub ddr: Vec<u8>,
}

impl State {
    pub fn dirty(map: MemoryMap, ddr_bytes: u32) -> Self {
        let [itcm, dtcm, ddr] = [map.itcm.size, map.dtcm.size, ddr_bytes.min(DDR.size)].map(|size| {
            let mut bytes = vec![0; size as usize];
            fill_dirty(&mut bytes);
            bytes
        });
        Self { map, itcm, dtcm, ddr }
    }

    /// Each memory, after its address.
    pub(crate) fn regions(&mut self) -> [(u32, &mut [u8]); 3] {
        [
            (self.map.itcm.base, &mut self.itcm),
            (self.map.dtcm.base, &mut self.dtcm),
            (DDR.base, &mut self.ddr),
        ]
    }

    /// # Panics
    /// If the bytes do not lie within one memory.
    pub fn write(&mut self, address: u32, bytes: &[u8]) {
        let (base, memory) =
            self.regions().into_iter().rfind(|&(base, _)| base <= address).expect("ITCM starts at 0");
        memory[(address - base) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Runs on `machine`, which must have this state's map.
    pub fn run(&mut self, machine: &mut Machine, run: &Run) -> Result<Counters, Fault> {
        const SAME_MAP: &str = "the machine has the state's map";
        let MemoryMap { itcm, dtcm } = self.map;
        machine.write_tcm(itcm.base, &self.itcm).expect(SAME_MAP);
        machine.write_tcm(dtcm.base, &self.dtcm).expect(SAME_MAP);
        let mut external = External::new();
        external.map_writable(DDR.base, &mut self.ddr).expect("the state's DDR fits");
        let result = machine.run(run, &mut external);
        self.dtcm.copy_from_slice(machine.read_tcm(dtcm.base, dtcm.size).expect(SAME_MAP));
        result
    }

    /// Checks that this state, the simulator's, is the same as the oracle's.
    pub fn compare(&mut self, theirs: &mut Self) -> Result<(), Error> {
        for ((base, ours), (_, theirs)) in self.regions().into_iter().zip(theirs.regions()) {
            if ours != theirs
                && let Some(at) = ours.iter().zip(&*theirs).position(|(ours, theirs)| ours != theirs)
            {
                return Err(Error::Memory { address: base + at as u32, ours: ours[at], theirs: theirs[at] });
            }
        }
        Ok(())
    }
}
