//! The start-up code and the linker script of a general kernel, as source files for a kernel of one's own.
//!
//! The compiler makes both for each kernel. These are what it makes for one workgroup and [`BINDINGS`] buffers.

use std::fmt::Write;

use coralnpu_isa::{Inst, XReg};
use coralnpu_target::{Features, MemoryMap};

use crate::linked::Linked;
use crate::memory_script::BUILTIN_SCRIPTS;
use crate::{ENTRY_SYMBOL, Layout, Program, Workgroups, encode};

/// As many as fill 64 bytes of the address table.
const BINDINGS: usize = 14;

/// The names and the contents of the files of a package's `crt/`.
pub fn files() -> Vec<(String, String)> {
    let of_map = |(script_name, memory): (&str, MemoryMap)| {
        let layout = Layout { memory, features: Features::default(), binding_bytes: vec![0; BINDINGS] };
        let program = empty_kernel(&layout);
        let start_name = script_name.replace(".ld", "_start.s");
        [(script_name.to_owned(), script(&layout, &program)), (start_name, start(&program))]
    };
    BUILTIN_SCRIPTS.into_iter().flat_map(of_map).collect()
}

/// Its segments are the code and the dispatch's state.
fn empty_kernel(layout: &Layout) -> Program {
    let code = encode(&[Inst::addi(XReg::A0, XReg::ZERO, 0)]);
    let linked = Linked { code, data: Vec::new(), entry: layout.memory.itcm.base };
    layout.assemble(&linked, Workgroups { count: [1; 3], local_bytes: 0 }).expect("one instruction fits")
}

fn script(layout: &Layout, program: &Program) -> String {
    let MemoryMap { itcm, dtcm } = layout.memory;
    let (state, sections) = (program.segments[1].address, layout.linker_script());
    format!(
        "/* Made by coralnpu-crt from the compiler's own layout. */
MEMORY {{
  ITCM(rx) : ORIGIN = {:#x}, LENGTH = {}K
  DTCM(rw) : ORIGIN = {:#x}, LENGTH = {}K
}}
ENTRY(_start)
SECTIONS {{ .state {state:#x} : {{ KEEP(*(.state)) }} }}
{sections}\
ASSERT(SIZEOF(.text) <= LENGTH(ITCM), \"the code does not fit ITCM\")
ASSERT(ADDR(.data) + SIZEOF(.data) <= ORIGIN(DTCM) + LENGTH(DTCM), \"the data does not fit DTCM\")
",
        itcm.base,
        itcm.size >> 10,
        dtcm.base,
        dtcm.size >> 10,
    )
}

/// Instructions are written as words, since no assembler knows `mpause`.
fn start(program: &Program) -> String {
    let [code, state] = &program.segments[..] else { unreachable!("the kernel has no data") };
    let words =
        |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect::<Vec<_>>();
    let mut text = format!(
        "# Made by coralnpu-crt from the compiler's own start-up code. It calls
#   int {ENTRY_SYMBOL}(void *unused, iree_hal_executable_dispatch_state_v0_t *, void *workgroup_state)
# once, and halts; a result other than 0 is a fault. The host writes the addresses of up to {BINDINGS} buffers
# from byte 8 of DTCM, where the state's binding_ptrs points. Their lengths read as 0.
  .section .text.start, \"ax\"
  .globl _start
_start:
"
    );
    for word in words(&code.bytes[(program.entry - code.address) as usize..]) {
        let _ = match Inst::decode(word).expect("it was just encoded") {
            Inst::Jal { rd: XReg::RA, .. } => writeln!(text, "  jal ra, {ENTRY_SYMBOL}"),
            inst => writeln!(text, "  .word {word:#010x}  # {inst}"),
        };
    }
    text += "\n  .section .state, \"aw\"\n";
    for row in words(&state.bytes).chunks(4) {
        let row: Vec<_> = row.iter().map(|word| format!("{word:#010x}")).collect();
        let _ = writeln!(text, "  .word {}", row.join(", "));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{builtin_memory_map, read_memory_map};

    #[test]
    fn each_script_describes_the_map_that_its_name_stands_for() {
        let scripts: Vec<_> = files().into_iter().filter(|(name, _)| name.ends_with(".ld")).collect();
        assert_eq!(scripts.len(), 2);
        for (name, text) in scripts {
            assert_eq!(read_memory_map(&text).ok(), builtin_memory_map(&name));
        }
    }
}
