//! Numbers of the control and status registers that generated code uses.

pub const FFLAGS: u16 = 0x001;
pub const FRM: u16 = 0x002;
pub const FCSR: u16 = 0x003;
pub const VSTART: u16 = 0x008;
pub const VXSAT: u16 = 0x009;
pub const VXRM: u16 = 0x00a;
pub const MSTATUS: u16 = 0x300;
pub const MISA: u16 = 0x301;
pub const MTVEC: u16 = 0x305;
pub const MSCRATCH: u16 = 0x340;
pub const MEPC: u16 = 0x341;
pub const MTVAL: u16 = 0x343;
pub const MCYCLE: u16 = 0xb00;
pub const MINSTRET: u16 = 0xb02;
pub const MCYCLEH: u16 = 0xb80;
pub const MINSTRETH: u16 = 0xb82;
pub const VL: u16 = 0xc20;
pub const VTYPE: u16 = 0xc21;
pub const VLENB: u16 = 0xc22;
pub const MTYPE: u16 = 0xc23;
pub const MVENDORID: u16 = 0xf11;

/// Bits of `mstatus`: FS and VS, which turn on the float and vector units, and MS for the matrix unit.
pub const FLOAT_AND_VECTOR_ON: i32 = 0x6600;
pub const MATRIX_ON: i32 = 1 << 29;

/// The assembler's name for a register, if it has one here.
pub(crate) fn name(csr: u16) -> Option<&'static str> {
    Some(match csr {
        FFLAGS => "fflags",
        FRM => "frm",
        FCSR => "fcsr",
        VSTART => "vstart",
        VXSAT => "vxsat",
        VXRM => "vxrm",
        MSTATUS => "mstatus",
        MISA => "misa",
        MTVEC => "mtvec",
        MSCRATCH => "mscratch",
        MEPC => "mepc",
        MTVAL => "mtval",
        MCYCLE => "mcycle",
        MINSTRET => "minstret",
        MCYCLEH => "mcycleh",
        MINSTRETH => "minstreth",
        VL => "vl",
        VTYPE => "vtype",
        VLENB => "vlenb",
        MTYPE => "mtype",
        MVENDORID => "mvendorid",
        _ => return None,
    })
}
