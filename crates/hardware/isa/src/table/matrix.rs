//! The rows of Zvt, draft v0.4. Its encodings have changed between drafts, and all of them are here.

pub const MSETMTYPE: u32 = 0x8400_7057;
/// `| 100 | alt 28 | 100 | sew 24:23 | 100 | 000 | widen 16:15 | 111 | 00000 | 1010111 |`
pub const MSETMTYPEI: u32 = 0x8840_7057;
pub const MSETMTYPEI_FIELDS: u32 = 1 << 28 | 3 << 23 | 3 << 15;
pub const VTZERO: u32 = 0x43e0_6057;
pub const VTDISCARD: u32 = 0x43c0_6057;
pub const VTMV_V_T: u32 = 0x43f0_6057;
pub const VTMV_T_V: u32 = 0x5e00_6057;
pub const VTLE: u32 = 0x1200_7007;
pub const VTSE: u32 = 0x1200_7027;
/// The element width of a tile load or store.
pub const WIDTH: u32 = 7 << 29;
/// The tile of `vtzero` or a multiply.
pub const TILE: u32 = 0xf << 8;

operations! {
    /// A dimension of the matrix multiply.
    TileDim {
        N "msettn" 0x8800_7057,
        M "msettm" 0x8810_7057,
        K "msettk" 0x8820_7057,
    }
}

operations! {
    /// Matrix multiplies, by the type of the left operand.
    MatMulOp {
        Unsigned "vtmmu.tvv" 0xf200_0077,
        Signed "vtmms.tvv" 0xf200_00f7,
        F32 "vtfmm.tvv" 0xf200_1077,
        Bf16 "vtfmm.alt.tvv" 0xf200_10f7,
    }
}
