//! What the sequencer keeps while kernels run. They use every register and all of DTCM, so it has three CSRs that
//! they leave alone, and a frame in external memory.

use coralnpu_isa::{AluOp, XReg, csr};
use coralnpu_target::dma::DESCRIPTOR_BYTES;

use super::code::{Code, set};

/// Holds the address of the frame, where that is not [`Addresses::Fixed`].
pub const FRAME_CSR: u16 = csr::MSCRATCH;
/// Holds where the running kernel returns to. A trap overwrites it, and ends the call.
pub const RETURN_CSR: u16 = csr::MEPC;
/// Holds the turns of each open repeat as a field of bits, with the innermost at the top.
pub const TURNS_CSR: u16 = csr::MTVAL;

// The frame starts with a DMA descriptor.
/// A copy of the caller's `coralnpu_core_model`.
pub const MODEL: u32 = DESCRIPTOR_BYTES;
/// The caller's registers.
pub const REGISTERS: u32 = MODEL + MODEL_BYTES;
/// What is saved of DTCM follows the frame.
pub const BYTES: u32 = 256;

/// The words of `coralnpu_core_model` that the sequencer reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Arena,
    State,
    Constants,
    Pages,
    /// Where pages are loaded, or the one page that is resident.
    Window,
    /// 0 for a resident page.
    FirstPageBytes,
    Frame,
    /// The start and the length of each of two stretches of DTCM.
    Saved,
}

pub const MODEL_BYTES: u32 = Field::Saved.offset() + 16;

impl Field {
    pub const fn offset(self) -> u32 {
        4 * self as u32
    }
}

/// How code finds what lies outside it.
#[derive(Clone, Copy)]
pub enum Addresses {
    /// By [`Field`]. An executable's are known when it is made.
    Fixed([u32; Field::Saved as usize]),
    /// An object's are chosen by the user's linker and code.
    InFrame,
}

impl Addresses {
    pub fn frame(self, code: &mut Code, rd: XReg) {
        match self {
            Self::Fixed(_) => self.get(code, rd, Field::Frame),
            Self::InFrame => _ = code.csrr(rd, FRAME_CSR),
        }
    }

    pub fn get(self, code: &mut Code, rd: XReg, field: Field) {
        match self {
            Self::Fixed(words) => code.add(set(rd, words[field as usize])),
            Self::InFrame => code.csrr(rd, FRAME_CSR).lw(rd, rd, MODEL + field.offset()),
        };
    }

    /// Puts `field + offset` in `rd`. The same code's earlier calls have loaded the fields of `loaded`, each into a
    /// register of its own from `a5` on.
    pub fn add(self, code: &mut Code, rd: XReg, field: Field, offset: u32, loaded: &mut Vec<Field>) {
        if let Self::Fixed(words) = self {
            code.add(set(rd, words[field as usize].wrapping_add(offset)));
            return;
        }
        let position = loaded.iter().position(|&it| it == field);
        let base = XReg::new((XReg::A5.index() + position.unwrap_or(loaded.len())) as u8);
        if position.is_none() {
            loaded.push(field);
            self.get(code, base, field);
        }
        match offset as i32 {
            small @ -2048..2048 => code.addi(rd, base, small),
            _ => code.li(rd, offset).alu(AluOp::Add, rd, rd, base),
        };
    }
}
