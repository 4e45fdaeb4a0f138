//! The scalar rows: RV32I, M, Zbb, Zicsr, Zifencei, F, Zfbfmin and `mpause`.

pub const LUI: u32 = 0x37;
pub const AUIPC: u32 = 0x17;
pub const JAL: u32 = 0x6f;
pub const JALR: u32 = 0x67;
pub const FENCE: u32 = 0x0f;
pub const LOAD_FLOAT: u32 = 0x07;
pub const STORE_FLOAT: u32 = 0x27;
/// Clear in the immediate form of an [`AluOp`].
pub const ALU_REGISTER_FORM: u32 = 0x20;
/// Set in the immediate form of a [`CsrOp`].
pub const CSR_IMMEDIATE_FORM: u32 = 0x4000;

operations! {
    /// Integer operations on two values.
    AluOp {
        Add "add" 0x0000_0033,
        Sub "sub" 0x4000_0033,
        Sll "sll" 0x0000_1033,
        Slt "slt" 0x0000_2033,
        Sltu "sltu" 0x0000_3033,
        Xor "xor" 0x0000_4033,
        Srl "srl" 0x0000_5033,
        Sra "sra" 0x4000_5033,
        Or "or" 0x0000_6033,
        And "and" 0x0000_7033,
        Mul "mul" 0x0200_0033,
        Mulh "mulh" 0x0200_1033,
        Mulhsu "mulhsu" 0x0200_2033,
        Mulhu "mulhu" 0x0200_3033,
        Div "div" 0x0200_4033,
        Divu "divu" 0x0200_5033,
        Rem "rem" 0x0200_6033,
        Remu "remu" 0x0200_7033,
        Andn "andn" 0x4000_7033,
        Orn "orn" 0x4000_6033,
        Xnor "xnor" 0x4000_4033,
        Min "min" 0x0a00_4033,
        Minu "minu" 0x0a00_5033,
        Max "max" 0x0a00_6033,
        Maxu "maxu" 0x0a00_7033,
        Rol "rol" 0x6000_1033,
        Ror "ror" 0x6000_5033,
    }
}

impl AluOp {
    /// Whether the operation has a form with a 5-bit shift amount.
    pub(crate) const fn takes_shift_amount(self) -> bool {
        matches!(self, Self::Sll | Self::Srl | Self::Sra | Self::Ror)
    }

    /// Whether the operation has a form with a signed 12-bit immediate.
    pub(crate) const fn takes_immediate(self) -> bool {
        matches!(self, Self::Add | Self::Slt | Self::Sltu | Self::Xor | Self::Or | Self::And)
    }
}

operations! {
    /// Integer operations on one value.
    UnaryOp {
        Clz "clz" 0x6000_1013,
        Ctz "ctz" 0x6010_1013,
        Cpop "cpop" 0x6020_1013,
        SextB "sext.b" 0x6040_1013,
        SextH "sext.h" 0x6050_1013,
        ZextH "zext.h" 0x0800_4033,
        OrcB "orc.b" 0x2870_5013,
        Rev8 "rev8" 0x6980_5013,
    }
}

operations! {
    /// When a branch is taken.
    Condition {
        Eq "beq" 0x0063,
        Ne "bne" 0x1063,
        Lt "blt" 0x4063,
        Ge "bge" 0x5063,
        Ltu "bltu" 0x6063,
        Geu "bgeu" 0x7063,
    }
}

operations! {
    LoadOp {
        Lb "lb" 0x0003,
        Lh "lh" 0x1003,
        Lw "lw" 0x2003,
        Lbu "lbu" 0x4003,
        Lhu "lhu" 0x5003,
    }
}

operations! {
    StoreOp {
        Sb "sb" 0x0023,
        Sh "sh" 0x1023,
        Sw "sw" 0x2023,
    }
}

operations! {
    /// The size of a float load or store. The mnemonic is the last letter of `flw` or `fsh`.
    FloatWidth {
        Half "h" 0x1000,
        Word "w" 0x2000,
    }
}

macro_rules! access_size {
    ($($name:ident)*) => {$(
        impl $name {
            /// The size of the access.
            pub const fn bytes(self) -> u32 {
                1 << (self.bits() >> 12 & 3)
            }
        }
    )*};
}

access_size!(LoadOp StoreOp FloatWidth);

operations! {
    CsrOp {
        Write "csrrw" 0x1073,
        Set "csrrs" 0x2073,
        Clear "csrrc" 0x3073,
    }
}

operations! {
    /// Instructions with no operands.
    SystemOp {
        FenceI "fence.i" 0x0000_100f,
        Ecall "ecall" 0x0000_0073,
        Ebreak "ebreak" 0x0010_0073,
        Mret "mret" 0x3020_0073,
        Wfi "wfi" 0x1050_0073,
        Mpause "mpause" 0x0800_0073,
    }
}

// In the float rows, a funct3 of 7 stands for the rounding mode.

operations! {
    /// Two floats to a float.
    FloatOp {
        Add "fadd.s" 0x0000_7053,
        Sub "fsub.s" 0x0800_7053,
        Mul "fmul.s" 0x1000_7053,
        Div "fdiv.s" 0x1800_7053,
        Sgnj "fsgnj.s" 0x2000_0053,
        Sgnjn "fsgnjn.s" 0x2000_1053,
        Sgnjx "fsgnjx.s" 0x2000_2053,
        Min "fmin.s" 0x2800_0053,
        Max "fmax.s" 0x2800_1053,
    }
}

operations! {
    /// Fused multiply-adds.
    FmaOp {
        Madd "fmadd.s" 0x7043,
        Msub "fmsub.s" 0x7047,
        Nmsub "fnmsub.s" 0x704b,
        Nmadd "fnmadd.s" 0x704f,
    }
}

operations! {
    /// A float to a float.
    FloatUnaryOp {
        Sqrt "fsqrt.s" 0x5800_7053,
        FromBf16 "fcvt.s.bf16" 0x4060_7053,
        ToBf16 "fcvt.bf16.s" 0x4480_7053,
    }
}

operations! {
    /// Two floats to an integer.
    FloatCompareOp {
        Le "fle.s" 0xa000_0053,
        Lt "flt.s" 0xa000_1053,
        Eq "feq.s" 0xa000_2053,
    }
}

operations! {
    /// A float to an integer.
    FloatToXOp {
        Convert "fcvt.w.s" 0xc000_7053,
        ConvertUnsigned "fcvt.wu.s" 0xc010_7053,
        Move "fmv.x.w" 0xe000_0053,
        MoveHalf "fmv.x.h" 0xe400_0053,
        Class "fclass.s" 0xe000_1053,
    }
}

operations! {
    /// An integer to a float.
    FloatFromXOp {
        Convert "fcvt.s.w" 0xd000_7053,
        ConvertUnsigned "fcvt.s.wu" 0xd010_7053,
        Move "fmv.w.x" 0xf000_0053,
        MoveHalf "fmv.h.x" 0xf400_0053,
    }
}
