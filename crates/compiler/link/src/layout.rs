//! Where the parts of a general kernel lie.
//!
//! ```text
//! ITCM   compiled code | repairs | start-up code
//! DTCM   address table | dispatch state | constants and data | workgroup memory | ... | stack
//! ```

use coralnpu_image::{Segment, table};
use coralnpu_isa::Inst;
use coralnpu_target::{Features, MemoryMap};

use crate::linked::{self, Linked};
use crate::startup::{self, State};
use crate::{Error, encode, errata, stack};

/// The name that the dispatch's function must have.
pub const ENTRY_SYMBOL: &str = "kernel";

/// IREE aligns workgroup memory to this, and no data to more.
const ALIGNMENT: u32 = 64;

/// The grid that the dispatch's function is called over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workgroups {
    pub count: [u32; 3],
    /// Memory that each workgroup may use.
    pub local_bytes: u32,
}

/// A kernel that is ready to run, less its names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    pub entry: u32,
    pub segments: Vec<Segment>,
    pub dtcm_used: u32,
    pub stack: std::ops::Range<u32>,
}

/// The memories and the bindings of one general kernel.
#[derive(Clone, Debug)]
pub struct Layout {
    pub memory: MemoryMap,
    pub features: Features,
    pub binding_bytes: Vec<u32>,
}

impl Layout {
    /// Keeps what the kernel reaches. It sets no limits, so that [`Self::finish`] can say how far one is passed.
    pub fn linker_script(&self) -> String {
        let (code, data) = (self.memory.itcm.base, self.data_address());
        format!(
            "SECTIONS {{
  .text {code:#x} : {{ KEEP(*(.text*.{ENTRY_SYMBOL})) *(.text .text.*) }}
  .data {data:#x} : {{ *(.rodata* .srodata* .data* .sdata* .got* .sbss* .bss*) }}
  /DISCARD/ : {{ *(.eh_frame* .comment) }}
}}
"
        )
    }

    /// Makes a kernel of an ELF file that was linked by [`Self::linker_script`], with `--emit-relocs`.
    pub fn finish(&self, linked: &[u8], workgroups: Workgroups) -> Result<Program, Error> {
        self.assemble(&linked::read(linked)?, workgroups)
    }

    pub(crate) fn assemble(&self, linked: &Linked, workgroups: Workgroups) -> Result<Program, Error> {
        let MemoryMap { itcm, dtcm } = self.memory;
        let fit_itcm = |bytes: usize| match bytes as u64 {
            bytes if bytes > itcm.size.into() => Err(Error::Itcm { bytes, capacity: itcm.size }),
            _ => Ok(()),
        };
        fit_itcm(linked.code.len())?;
        let decode = |&word| Inst::decode(u32::from_le_bytes(word)).ok_or(u32::from_le_bytes(word));
        let code: Result<Vec<_>, _> = linked.code.as_chunks().0.iter().map(decode).collect();
        let mut code = code.map_err(Error::UnknownInstruction)?;

        let stack_bytes = stack::bound(&code, self.features.vlen / 8).ok_or(Error::UnboundedStack)?;
        let local_memory =
            (u64::from(self.data_address()) + linked.data.len() as u64).next_multiple_of(ALIGNMENT.into());
        let used = local_memory + u64::from(workgroups.local_bytes) - u64::from(dtcm.base);
        if used + stack_bytes > dtcm.size.into() {
            return Err(Error::Dtcm { bytes: used + stack_bytes, capacity: dtcm.size });
        }

        errata::repair(&mut code)?;
        let state = State {
            address: self.state_address(),
            binding_addresses: dtcm.base + table::binding_offset(0),
            binding_bytes: &self.binding_bytes,
            local_memory: local_memory as u32,
            workgroups,
        };
        let entry = itcm.base + 4 * code.len() as u32;
        code.extend(startup::code(entry, linked.entry, dtcm.end(), &state, &self.features));
        fit_itcm(4 * code.len())?;

        let mut segments = vec![
            Segment { address: itcm.base, bytes: encode(&code) },
            Segment { address: state.address, bytes: state.to_bytes() },
            Segment { address: self.data_address(), bytes: linked.data.clone() },
        ];
        segments.retain(|segment| !segment.bytes.is_empty());
        Ok(Program {
            entry,
            segments,
            dtcm_used: used as u32,
            stack: dtcm.end() - stack_bytes as u32..dtcm.end(),
        })
    }

    fn state_address(&self) -> u32 {
        self.memory.dtcm.base + table::reserved_bytes(self.binding_bytes.len())
    }

    fn data_address(&self) -> u32 {
        (self.state_address() + State::bytes(self.binding_bytes.len())).next_multiple_of(ALIGNMENT)
    }
}

#[cfg(test)]
mod tests {
    use coralnpu_isa::XReg;

    use super::*;

    const ONE_GROUP: Workgroups = Workgroups { count: [1; 3], local_bytes: 0 };

    fn assemble(code: &[Inst], data_bytes: usize, workgroups: Workgroups) -> Result<Program, Error> {
        let layout =
            Layout { memory: MemoryMap::DEFAULT, features: Features::default(), binding_bytes: vec![4, 4] };
        layout.assemble(&Linked { code: encode(code), data: vec![0; data_bytes], entry: 0 }, workgroups)
    }

    #[test]
    fn start_up_code_counts_against_itcm() {
        let nop = Inst::addi(XReg::ZERO, XReg::ZERO, 0);
        assert_eq!(assemble(&[nop; 2000], 0, ONE_GROUP).unwrap().entry, 8000);
        assert!(matches!(
            assemble(&[nop; 2048], 0, ONE_GROUP),
            Err(Error::Itcm { bytes: 8193.., capacity: 8192 })
        ));
    }

    #[test]
    fn data_workgroup_memory_and_stack_share_dtcm() {
        let frame = [Inst::addi(XReg::SP, XReg::SP, -2048)];
        let with_local = |local_bytes| assemble(&frame, 1000, Workgroups { local_bytes, ..ONE_GROUP });
        let free = 32768 - 2048 - with_local(0).unwrap().dtcm_used;
        assert_eq!(with_local(free).unwrap().stack, 0x1_7800..0x1_8000);
        assert_eq!(with_local(free + 1), Err(Error::Dtcm { bytes: 32769, capacity: 32768 }));
    }
}
