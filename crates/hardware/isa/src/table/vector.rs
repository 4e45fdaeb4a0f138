//! The vector rows: Zve32f, Zvfbfmin and Zvfbfwma.

use Family::{Opf, Opi, Opm};
use Shape::*;
use Source::{Any, Fixed};

pub const OP_V: u32 = 0x57;
pub const VSETVLI: u32 = 0x0000_7057;
pub const VSETIVLI: u32 = 0xc000_7057;
pub const VSETVL: u32 = 0x8000_7057;
pub const VFMV_F_S: u32 = 0x4200_1057;
/// Set when an instruction is not masked.
pub const UNMASKED: u32 = 1 << 25;

/// The funct3 of a vector load or store, by element width.
pub const ACCESS_WIDTHS: [u32; 3] = [0, 5, 6];
// The rs2 field of a unit-stride access.
pub const ACCESS_WHOLE: u32 = 0b01000;
pub const ACCESS_MASK: u32 = 0b01011;
pub const ACCESS_FAULT_FIRST: u32 = 0b10000;

operations! {
    /// A vector to an integer register.
    VectorToXOp {
        Move "vmv.x.s" 0x4000_2057,
        Cpop "vcpop.m" 0x4008_2057,
        First "vfirst.m" 0x4008_a057,
    }
}

/// How wide an operation's operands are, and which rules they follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Same,
    /// As `Same`, and reads `vd`.
    Accumulate,
    /// `vd` is twice SEW.
    Widen,
    /// As `Widen`, and reads `vd`.
    WidenAccumulate,
    /// `vd` and `vs2` are twice SEW.
    Wide,
    /// `vs2` is twice SEW.
    Narrow,
    /// `vs2` is SEW divided by this.
    Extend(u8),
    /// `vd` is a mask.
    Compare,
    /// `v0` is an operand, so the instruction is always marked as masked.
    Carry,
    /// `vd` is a mask, and `v0` is an operand if the instruction is marked as masked.
    CarryOut,
    /// There is no `vs2`.
    Move,
    /// Copies this many registers, whatever `vl` is.
    WholeMove(u8),
    /// Writes element 0.
    FromScalar,
    /// `vd` and `vs1` are single elements.
    Reduce,
    /// As `Reduce`, at twice SEW.
    WidenReduce,
    MaskLogic,
    MaskScan,
    Iota,
    Index,
    Gather,
    /// As `Gather`, with 16-bit indices.
    Gather16,
    SlideUp,
    SlideDown,
    Compress,
}

impl Shape {
    pub(crate) const fn has_vs2(self) -> bool {
        !matches!(self, Move | FromScalar | Index)
    }

    /// Whether an instruction of this shape exists with, or without, the mask bit.
    pub(crate) const fn allows(self, masked: bool) -> bool {
        match self {
            Carry => masked,
            Move | WholeMove(_) | FromScalar | MaskLogic | Compress => !masked,
            _ => true,
        }
    }
}

/// The encoding space of an operation, which with the kind of its last operand gives funct3.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Opi,
    Opm,
    Opf,
}

/// What the vs1 field holds.
#[derive(Clone, Copy)]
pub enum Source {
    /// An operand of one of these kinds.
    Any(u8),
    /// Part of the opcode.
    Fixed(u32),
}

// Kinds of operand: vector, integer or float register; signed or unsigned immediate.
pub const V: u8 = 1;
pub const X: u8 = 2;
pub const F: u8 = 4;
pub const I: u8 = 8;
pub const U: u8 = 16;

pub struct Row {
    pub stem: &'static str,
    pub funct6: u32,
    pub family: Family,
    pub source: Source,
    pub shape: Shape,
}

impl Row {
    /// The funct3 of the form whose last operand is of `kind`.
    pub const fn funct3(&self, kind: u8) -> u32 {
        match (self.family, self.source, kind) {
            (Opi, Fixed(_), _) | (Opi, _, I | U) => 3,
            (Opi, _, V) => 0,
            (Opi, ..) => 4,
            (Opm, _, X) => 6,
            (Opm, ..) => 2,
            (Opf, _, F) => 5,
            (Opf, ..) => 1,
        }
    }
}

macro_rules! vector_operations {
    ($($variant:ident $stem:literal $funct6:literal $family:ident $source:expr, $shape:expr;)*) => {
        /// Operations that write a vector register, named as their mnemonics without the leading `v`.
        /// A final `W` marks the `.wv` and `.wx` forms of a widening add or subtract.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum VOp {
            $($variant,)*
        }

        impl VOp {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }

        const ROWS: &[Row] =
            &[$(Row { stem: $stem, funct6: $funct6, family: $family, source: $source, shape: $shape },)*];
    };
}

impl VOp {
    pub(crate) const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    pub const fn shape(self) -> Shape {
        self.row().shape
    }

    pub const fn is_float(self) -> bool {
        matches!(self.row().family, Opf)
    }
}

vector_operations! {
    Add         "vadd"              0b000000 Opi Any(V | X | I), Same;
    Sub         "vsub"              0b000010 Opi Any(V | X),     Same;
    Rsub        "vrsub"             0b000011 Opi Any(X | I),     Same;
    Minu        "vminu"             0b000100 Opi Any(V | X),     Same;
    Min         "vmin"              0b000101 Opi Any(V | X),     Same;
    Maxu        "vmaxu"             0b000110 Opi Any(V | X),     Same;
    Max         "vmax"              0b000111 Opi Any(V | X),     Same;
    And         "vand"              0b001001 Opi Any(V | X | I), Same;
    Or          "vor"               0b001010 Opi Any(V | X | I), Same;
    Xor         "vxor"              0b001011 Opi Any(V | X | I), Same;
    Rgather     "vrgather"          0b001100 Opi Any(V | X | U), Gather;
    Rgatherei16 "vrgatherei16"      0b001110 Opi Any(V),         Gather16;
    Slideup     "vslideup"          0b001110 Opi Any(X | U),     SlideUp;
    Slidedown   "vslidedown"        0b001111 Opi Any(X | U),     SlideDown;
    Adc         "vadc"              0b010000 Opi Any(V | X | I), Carry;
    Madc        "vmadc"             0b010001 Opi Any(V | X | I), CarryOut;
    Sbc         "vsbc"              0b010010 Opi Any(V | X),     Carry;
    Msbc        "vmsbc"             0b010011 Opi Any(V | X),     CarryOut;
    Merge       "vmerge"            0b010111 Opi Any(V | X | I), Carry;
    Mv          "vmv.v"             0b010111 Opi Any(V | X | I), Move;
    Mseq        "vmseq"             0b011000 Opi Any(V | X | I), Compare;
    Msne        "vmsne"             0b011001 Opi Any(V | X | I), Compare;
    Msltu       "vmsltu"            0b011010 Opi Any(V | X),     Compare;
    Mslt        "vmslt"             0b011011 Opi Any(V | X),     Compare;
    Msleu       "vmsleu"            0b011100 Opi Any(V | X | I), Compare;
    Msle        "vmsle"             0b011101 Opi Any(V | X | I), Compare;
    Msgtu       "vmsgtu"            0b011110 Opi Any(X | I),     Compare;
    Msgt        "vmsgt"             0b011111 Opi Any(X | I),     Compare;
    Saddu       "vsaddu"            0b100000 Opi Any(V | X | I), Same;
    Sadd        "vsadd"             0b100001 Opi Any(V | X | I), Same;
    Ssubu       "vssubu"            0b100010 Opi Any(V | X),     Same;
    Ssub        "vssub"             0b100011 Opi Any(V | X),     Same;
    Sll         "vsll"              0b100101 Opi Any(V | X | U), Same;
    Smul        "vsmul"             0b100111 Opi Any(V | X),     Same;
    Mv1r        "vmv1r.v"           0b100111 Opi Fixed(0),       WholeMove(1);
    Mv2r        "vmv2r.v"           0b100111 Opi Fixed(1),       WholeMove(2);
    Mv4r        "vmv4r.v"           0b100111 Opi Fixed(3),       WholeMove(4);
    Mv8r        "vmv8r.v"           0b100111 Opi Fixed(7),       WholeMove(8);
    Srl         "vsrl"              0b101000 Opi Any(V | X | U), Same;
    Sra         "vsra"              0b101001 Opi Any(V | X | U), Same;
    Ssrl        "vssrl"             0b101010 Opi Any(V | X | U), Same;
    Ssra        "vssra"             0b101011 Opi Any(V | X | U), Same;
    Nsrl        "vnsrl"             0b101100 Opi Any(V | X | U), Narrow;
    Nsra        "vnsra"             0b101101 Opi Any(V | X | U), Narrow;
    Nclipu      "vnclipu"           0b101110 Opi Any(V | X | U), Narrow;
    Nclip       "vnclip"            0b101111 Opi Any(V | X | U), Narrow;
    Wredsumu    "vwredsumu"         0b110000 Opi Any(V),         WidenReduce;
    Wredsum     "vwredsum"          0b110001 Opi Any(V),         WidenReduce;
    Redsum      "vredsum"           0b000000 Opm Any(V),         Reduce;
    Redand      "vredand"           0b000001 Opm Any(V),         Reduce;
    Redor       "vredor"            0b000010 Opm Any(V),         Reduce;
    Redxor      "vredxor"           0b000011 Opm Any(V),         Reduce;
    Redminu     "vredminu"          0b000100 Opm Any(V),         Reduce;
    Redmin      "vredmin"           0b000101 Opm Any(V),         Reduce;
    Redmaxu     "vredmaxu"          0b000110 Opm Any(V),         Reduce;
    Redmax      "vredmax"           0b000111 Opm Any(V),         Reduce;
    Aaddu       "vaaddu"            0b001000 Opm Any(V | X),     Same;
    Aadd        "vaadd"             0b001001 Opm Any(V | X),     Same;
    Asubu       "vasubu"            0b001010 Opm Any(V | X),     Same;
    Asub        "vasub"             0b001011 Opm Any(V | X),     Same;
    Slide1up    "vslide1up"         0b001110 Opm Any(X),         SlideUp;
    Slide1down  "vslide1down"       0b001111 Opm Any(X),         SlideDown;
    MvSX        "vmv.s"             0b010000 Opm Any(X),         FromScalar;
    Zext4       "vzext.vf4"         0b010010 Opm Fixed(4),       Extend(4);
    Sext4       "vsext.vf4"         0b010010 Opm Fixed(5),       Extend(4);
    Zext2       "vzext.vf2"         0b010010 Opm Fixed(6),       Extend(2);
    Sext2       "vsext.vf2"         0b010010 Opm Fixed(7),       Extend(2);
    Msbf        "vmsbf.m"           0b010100 Opm Fixed(1),       MaskScan;
    Msof        "vmsof.m"           0b010100 Opm Fixed(2),       MaskScan;
    Msif        "vmsif.m"           0b010100 Opm Fixed(3),       MaskScan;
    Iota        "viota.m"           0b010100 Opm Fixed(16),      Iota;
    Id          "vid.v"             0b010100 Opm Fixed(17),      Index;
    Compress    "vcompress"         0b010111 Opm Any(V),         Compress;
    Mandn       "vmandn"            0b011000 Opm Any(V),         MaskLogic;
    Mand        "vmand"             0b011001 Opm Any(V),         MaskLogic;
    Mor         "vmor"              0b011010 Opm Any(V),         MaskLogic;
    Mxor        "vmxor"             0b011011 Opm Any(V),         MaskLogic;
    Morn        "vmorn"             0b011100 Opm Any(V),         MaskLogic;
    Mnand       "vmnand"            0b011101 Opm Any(V),         MaskLogic;
    Mnor        "vmnor"             0b011110 Opm Any(V),         MaskLogic;
    Mxnor       "vmxnor"            0b011111 Opm Any(V),         MaskLogic;
    Divu        "vdivu"             0b100000 Opm Any(V | X),     Same;
    Div         "vdiv"              0b100001 Opm Any(V | X),     Same;
    Remu        "vremu"             0b100010 Opm Any(V | X),     Same;
    Rem         "vrem"              0b100011 Opm Any(V | X),     Same;
    Mulhu       "vmulhu"            0b100100 Opm Any(V | X),     Same;
    Mul         "vmul"              0b100101 Opm Any(V | X),     Same;
    Mulhsu      "vmulhsu"           0b100110 Opm Any(V | X),     Same;
    Mulh        "vmulh"             0b100111 Opm Any(V | X),     Same;
    Madd        "vmadd"             0b101001 Opm Any(V | X),     Accumulate;
    Nmsub       "vnmsub"            0b101011 Opm Any(V | X),     Accumulate;
    Macc        "vmacc"             0b101101 Opm Any(V | X),     Accumulate;
    Nmsac       "vnmsac"            0b101111 Opm Any(V | X),     Accumulate;
    Waddu       "vwaddu"            0b110000 Opm Any(V | X),     Widen;
    Wadd        "vwadd"             0b110001 Opm Any(V | X),     Widen;
    Wsubu       "vwsubu"            0b110010 Opm Any(V | X),     Widen;
    Wsub        "vwsub"             0b110011 Opm Any(V | X),     Widen;
    WadduW      "vwaddu"            0b110100 Opm Any(V | X),     Wide;
    WaddW       "vwadd"             0b110101 Opm Any(V | X),     Wide;
    WsubuW      "vwsubu"            0b110110 Opm Any(V | X),     Wide;
    WsubW       "vwsub"             0b110111 Opm Any(V | X),     Wide;
    Wmulu       "vwmulu"            0b111000 Opm Any(V | X),     Widen;
    Wmulsu      "vwmulsu"           0b111010 Opm Any(V | X),     Widen;
    Wmul        "vwmul"             0b111011 Opm Any(V | X),     Widen;
    Wmaccu      "vwmaccu"           0b111100 Opm Any(V | X),     WidenAccumulate;
    Wmacc       "vwmacc"            0b111101 Opm Any(V | X),     WidenAccumulate;
    Wmaccus     "vwmaccus"          0b111110 Opm Any(X),         WidenAccumulate;
    Wmaccsu     "vwmaccsu"          0b111111 Opm Any(V | X),     WidenAccumulate;
    Fadd        "vfadd"             0b000000 Opf Any(V | F),     Same;
    Fredusum    "vfredusum"         0b000001 Opf Any(V),         Reduce;
    Fsub        "vfsub"             0b000010 Opf Any(V | F),     Same;
    Fredosum    "vfredosum"         0b000011 Opf Any(V),         Reduce;
    Fmin        "vfmin"             0b000100 Opf Any(V | F),     Same;
    Fredmin     "vfredmin"          0b000101 Opf Any(V),         Reduce;
    Fmax        "vfmax"             0b000110 Opf Any(V | F),     Same;
    Fredmax     "vfredmax"          0b000111 Opf Any(V),         Reduce;
    Fsgnj       "vfsgnj"            0b001000 Opf Any(V | F),     Same;
    Fsgnjn      "vfsgnjn"           0b001001 Opf Any(V | F),     Same;
    Fsgnjx      "vfsgnjx"           0b001010 Opf Any(V | F),     Same;
    Fslide1up   "vfslide1up"        0b001110 Opf Any(F),         SlideUp;
    Fslide1down "vfslide1down"      0b001111 Opf Any(F),         SlideDown;
    FmvSF       "vfmv.s"            0b010000 Opf Any(F),         FromScalar;
    FcvtXuF     "vfcvt.xu.f.v"      0b010010 Opf Fixed(0),       Same;
    FcvtXF      "vfcvt.x.f.v"       0b010010 Opf Fixed(1),       Same;
    FcvtFXu     "vfcvt.f.xu.v"      0b010010 Opf Fixed(2),       Same;
    FcvtFX      "vfcvt.f.x.v"       0b010010 Opf Fixed(3),       Same;
    FcvtRtzXuF  "vfcvt.rtz.xu.f.v"  0b010010 Opf Fixed(6),       Same;
    FcvtRtzXF   "vfcvt.rtz.x.f.v"   0b010010 Opf Fixed(7),       Same;
    FwcvtFXu    "vfwcvt.f.xu.v"     0b010010 Opf Fixed(10),      Widen;
    FwcvtFX     "vfwcvt.f.x.v"      0b010010 Opf Fixed(11),      Widen;
    FwcvtBf16   "vfwcvtbf16.f.f.v"  0b010010 Opf Fixed(13),      Widen;
    FncvtXuF    "vfncvt.xu.f.w"     0b010010 Opf Fixed(16),      Narrow;
    FncvtXF     "vfncvt.x.f.w"      0b010010 Opf Fixed(17),      Narrow;
    FncvtRtzXuF "vfncvt.rtz.xu.f.w" 0b010010 Opf Fixed(22),      Narrow;
    FncvtRtzXF  "vfncvt.rtz.x.f.w"  0b010010 Opf Fixed(23),      Narrow;
    FncvtBf16   "vfncvtbf16.f.f.w"  0b010010 Opf Fixed(29),      Narrow;
    Fsqrt       "vfsqrt.v"          0b010011 Opf Fixed(0),       Same;
    Frsqrt7     "vfrsqrt7.v"        0b010011 Opf Fixed(4),       Same;
    Frec7       "vfrec7.v"          0b010011 Opf Fixed(5),       Same;
    Fclass      "vfclass.v"         0b010011 Opf Fixed(16),      Same;
    Fmerge      "vfmerge"           0b010111 Opf Any(F),         Carry;
    Fmv         "vfmv.v"            0b010111 Opf Any(F),         Move;
    Mfeq        "vmfeq"             0b011000 Opf Any(V | F),     Compare;
    Mfle        "vmfle"             0b011001 Opf Any(V | F),     Compare;
    Mflt        "vmflt"             0b011011 Opf Any(V | F),     Compare;
    Mfne        "vmfne"             0b011100 Opf Any(V | F),     Compare;
    Mfgt        "vmfgt"             0b011101 Opf Any(F),         Compare;
    Mfge        "vmfge"             0b011111 Opf Any(F),         Compare;
    Fdiv        "vfdiv"             0b100000 Opf Any(V | F),     Same;
    Frdiv       "vfrdiv"            0b100001 Opf Any(F),         Same;
    Fmul        "vfmul"             0b100100 Opf Any(V | F),     Same;
    Frsub       "vfrsub"            0b100111 Opf Any(F),         Same;
    Fmadd       "vfmadd"            0b101000 Opf Any(V | F),     Accumulate;
    Fnmadd      "vfnmadd"           0b101001 Opf Any(V | F),     Accumulate;
    Fmsub       "vfmsub"            0b101010 Opf Any(V | F),     Accumulate;
    Fnmsub      "vfnmsub"           0b101011 Opf Any(V | F),     Accumulate;
    Fmacc       "vfmacc"            0b101100 Opf Any(V | F),     Accumulate;
    Fnmacc      "vfnmacc"           0b101101 Opf Any(V | F),     Accumulate;
    Fmsac       "vfmsac"            0b101110 Opf Any(V | F),     Accumulate;
    Fnmsac      "vfnmsac"           0b101111 Opf Any(V | F),     Accumulate;
    FwmaccBf16  "vfwmaccbf16"       0b111011 Opf Any(V | F),     WidenAccumulate;
}
