//! Reads the linker's output, and makes its code run at any address.
//!
//! LLVM reaches data relative to the pc. Data stays where it is in DTCM when code moves, so each such reference
//! becomes an absolute one of the same length. The linker's `--emit-relocs` says where they are.

use std::collections::HashMap;

use coralnpu_isa::Inst;
use object::read::elf::ElfFile32;
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex, elf,
};

use crate::{ENTRY_SYMBOL, Error};

/// The two sections that the linker script makes.
pub(crate) struct Linked {
    pub code: Vec<u8>,
    pub data: Vec<u8>,
    /// The address of the dispatch's function.
    pub entry: u32,
}

/// A relocation that the linker has applied.
struct Reference {
    kind: u32,
    /// In bytes from the start of its section.
    offset: u32,
    target: u32,
    is_to_code: bool,
}

pub(crate) fn read(bytes: &[u8]) -> Result<Linked, Error> {
    let file = ElfFile32::<LittleEndian>::parse(bytes).map_err(|_| Error::MalformedElf)?;
    let text = file.section_by_name(".text").ok_or(Error::MalformedElf)?;
    let section = |name| section(&file, name, text.index()).ok_or(Error::MalformedElf);
    let ((mut code, in_code), (data, in_data)) = (section(".text")?, section(".data")?);
    // A jump table, or a table of functions.
    if in_data.iter().any(|it| it.is_to_code) {
        return Err(Error::Immovable);
    }
    make_absolute(&mut code, text.address() as u32, &in_code)?;
    let entry = file.symbol_by_name(ENTRY_SYMBOL).ok_or(Error::MalformedElf)?.address() as u32;
    Ok(Linked { code, data, entry })
}

/// A section that is missing is empty.
fn section(
    file: &ElfFile32<LittleEndian>,
    name: &str,
    code: SectionIndex,
) -> Option<(Vec<u8>, Vec<Reference>)> {
    let Some(section) = file.section_by_name(name) else { return Some(Default::default()) };
    let mut contents = section.data().ok()?.to_vec();
    // A section of zeros alone has a size but no bytes in the file.
    contents.resize(section.size() as usize, 0);
    let mut references = Vec::new();
    for (address, relocation) in section.relocations() {
        let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
            (relocation.flags(), relocation.target())
        else {
            continue;
        };
        let symbol = file.symbol_by_index(index).ok()?;
        references.push(Reference {
            kind: r_type,
            offset: address.checked_sub(section.address())? as u32,
            target: symbol.address().wrapping_add_signed(relocation.addend()) as u32,
            is_to_code: symbol.section_index() == Some(code),
        });
    }
    Some((contents, references))
}

fn make_absolute(code: &mut [u8], base: u32, references: &[Reference]) -> Result<(), Error> {
    // The low half of a reference names the instruction that has the high half.
    let to_data = references.iter().filter(|it| it.kind == elf::R_RISCV_PCREL_HI20 && !it.is_to_code);
    let targets: HashMap<_, _> = to_data.map(|it| (base + it.offset, it.target)).collect();
    for reference in references {
        let high_half = match (reference.kind, reference.is_to_code) {
            (elf::R_RISCV_PCREL_HI20, _) => base + reference.offset,
            (elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S, _) => reference.target,
            (elf::R_RISCV_BRANCH | elf::R_RISCV_JAL | elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT, true)
            | (elf::R_RISCV_HI20 | elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S, false) => continue,
            _ => return Err(Error::Immovable),
        };
        let Some(&target) = targets.get(&high_half) else { continue };
        let word = code.get_mut(reference.offset as usize..).and_then(|rest| rest.first_chunk_mut());
        let word = word.ok_or(Error::MalformedElf)?;
        let inst = Inst::decode(u32::from_le_bytes(*word)).and_then(|inst| aimed(inst, target));
        *word = inst.and_then(|inst| inst.encode().ok()).ok_or(Error::Immovable)?.to_le_bytes();
    }
    Ok(())
}

/// `inst`, as its half of an absolute reference to `target`.
fn aimed(mut inst: Inst, target: u32) -> Option<Inst> {
    let low = (target as i32) << 20 >> 20;
    match &mut inst {
        &mut Inst::Auipc { rd, .. } => inst = Inst::Lui { rd, upper: target.wrapping_sub(low as u32) >> 12 },
        Inst::AluImm { imm: offset, .. }
        | Inst::Load { offset, .. }
        | Inst::Store { offset, .. }
        | Inst::FloatLoad { offset, .. }
        | Inst::FloatStore { offset, .. } => *offset = low,
        _ => return None,
    }
    Some(inst)
}

#[cfg(test)]
mod tests {
    use coralnpu_isa::{StoreOp, XReg};

    use super::*;
    use crate::encode;

    const A0: XReg = XReg::A0;

    fn reference(kind: u32, offset: u32, target: u32, is_to_code: bool) -> Reference {
        Reference { kind, offset, target, is_to_code }
    }

    #[test]
    fn references_to_data_become_absolute_and_those_to_code_stay() {
        let store = |offset| Inst::Store { op: StoreOp::Sw, src: A0, base: A0, offset };
        let to_code = [Inst::Auipc { rd: A0, upper: 0 }, Inst::addi(A0, A0, 8)];
        let mut code = encode(&[to_code, [Inst::Auipc { rd: A0, upper: 0x10 }, store(0x7f8)]].concat());
        let references = [
            reference(elf::R_RISCV_PCREL_LO12_S, 12, 8, true),
            reference(elf::R_RISCV_PCREL_HI20, 8, 0x1_0800, false),
            reference(elf::R_RISCV_PCREL_HI20, 0, 8, true),
            reference(elf::R_RISCV_PCREL_LO12_I, 4, 0, true),
        ];
        make_absolute(&mut code, 0, &references).unwrap();
        assert_eq!(code, encode(&[to_code, [Inst::Lui { rd: A0, upper: 0x11 }, store(-0x800)]].concat()));
    }

    #[test]
    fn an_absolute_address_of_code_is_refused() {
        let references = [reference(elf::R_RISCV_HI20, 0, 8, true)];
        assert_eq!(make_absolute(&mut [0; 4], 0, &references), Err(Error::Immovable));
        assert!(matches!(read(b"\x7fELF"), Err(Error::MalformedElf)));
    }
}
