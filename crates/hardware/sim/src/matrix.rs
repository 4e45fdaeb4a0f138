//! The Zvt matrix unit.

use coralnpu_isa::{Lmul, MatMulOp, MatrixInst, Sew, Tile, TileDim, VReg, VType, XReg};
use coralnpu_target::rates::TILE_EDGE;
use coralnpu_target::rows_touched;
use coralnpu_timing::Facts;

use crate::Cause;
use crate::bus::{get_le, put_le};
use crate::cpu::Cpu;
use crate::csr::{BAD_ROUNDING, MATRIX_STATUS};
use crate::dirty::dirty_word;
use crate::float::{self, CANONICAL_NAN, Fpu, INFINITY, INVALID, OVERFLOW, SIGN};
use crate::vector::sign_extend;

const EDGE: usize = TILE_EDGE as usize;

/// The elements of a tile, each in the low bits of a word.
type Elements = [[u32; EDGE]; EDGE];

/// The rows of a multiply's operand, each element extended to a word.
type FactorRows = [[u32; EDGE]; 4];

/// The fields of `mtype`, and `vtype.altfmt`. All are zero while the unit is not configured.
#[derive(Clone, Copy, Default)]
struct Config {
    widen: u8,
    tm: u8,
    tk: u8,
    altfmt: bool,
}

pub struct Matrix {
    config: Config,
    /// By the number of the tile's first register.
    tiles: Box<[Elements; 16]>,
    /// The width at which each register was last written. Views of different widths interleave their
    /// bytes in a way that is not specified, so reading at another width is a fault.
    written_as: [Option<Sew>; 16],
}

/// A row or a column of a tile.
struct Slice {
    tile: usize,
    column: bool,
    index: usize,
}

impl Slice {
    /// `| tile 30:27 | pattern 26:24 | index 23:0 |`
    fn new(selector: u32) -> Result<Self, Cause> {
        let (pattern, index) = (selector >> 24 & 7, selector as usize & 0xff_ffff);
        if pattern > 1 || index >= EDGE {
            return Err(Cause::IllegalState("the slice selector names no row or column"));
        }
        Ok(Self { tile: selector as usize >> 27 & 15, column: pattern == 1, index })
    }
}

impl Matrix {
    pub fn new() -> Self {
        let mut matrix = Self { config: Config::default(), tiles: Box::default(), written_as: [None; 16] };
        matrix.discard();
        matrix
    }

    #[inline]
    pub fn unconfigure(&mut self) {
        self.config = Config::default();
    }

    pub fn altfmt(&self) -> bool {
        self.config.altfmt
    }

    pub fn mtype(&self) -> u32 {
        u32::from(self.config.tm) << 10 | u32::from(self.config.tk) << 5 | u32::from(self.config.widen)
    }

    fn discard(&mut self) {
        let elements = self.tiles.as_flattened_mut().as_flattened_mut();
        elements.iter_mut().enumerate().for_each(|(index, element)| *element = dirty_word(index));
        self.written_as = [None; 16];
    }

    /// The tile of `width` elements at register `first`, checked for being read and marked as written.
    fn tile(&mut self, first: usize, width: Sew, reads: bool, writes: bool) -> Result<&mut Elements, Cause> {
        let registers = width.bytes() as usize;
        if !first.is_multiple_of(registers) {
            return Err(Cause::IllegalState("the tile is misaligned for its element width"));
        }
        let widths = &mut self.written_as[first..first + registers];
        if reads && widths.iter().any(|&written| written.is_some_and(|written| written != width)) {
            return Err(Cause::IllegalState("the tile was written at another element width"));
        }
        if writes {
            widths.fill(Some(width));
        }
        Ok(&mut self.tiles[first])
    }

    fn read_slice(&mut self, selector: u32, width: Sew, bytes: &mut [u8]) -> Result<(), Cause> {
        let Slice { tile, column, index } = Slice::new(selector)?;
        let tile = self.tile(tile, width, true, false)?;
        for (along, element) in bytes.chunks_exact_mut(width.bytes() as usize).enumerate() {
            put_le(element, if column { tile[along][index] } else { tile[index][along] });
        }
        Ok(())
    }

    fn write_slice(&mut self, selector: u32, width: Sew, bytes: &[u8]) -> Result<(), Cause> {
        let Slice { tile, column, index } = Slice::new(selector)?;
        let tile = self.tile(tile, width, false, true)?;
        for (along, element) in bytes.chunks_exact(width.bytes() as usize).enumerate() {
            *(if column { &mut tile[along][index] } else { &mut tile[index][along] }) = get_le(element);
        }
        Ok(())
    }
}

/// The most rows of an operand that one multiply takes.
fn k_max(sew: Sew) -> u32 {
    4 / sew.bytes()
}

impl Cpu<'_, '_> {
    pub fn execute_matrix(&mut self, inst: MatrixInst, facts: &mut Facts) -> Result<(), Cause> {
        match inst {
            MatrixInst::SetType { mtype, vtype } => self.set_mtype(self.x(mtype), self.x(vtype)),
            MatrixInst::SetTypeImm { widen, sew, altfmt } => {
                self.set_mtype(widen.into(), u32::from(altfmt) << 8 | u32::from(sew) << 3);
            }
            MatrixInst::SetSize { dim, rd, rs1 } => self.set_size(dim, rd, self.x(rs1))?,
            _ if !self.csrs.is_on(MATRIX_STATUS) => return Err(Cause::IllegalState("mstatus.MS is off")),
            MatrixInst::Discard => {
                self.matrix.discard();
                self.csrs.set_initial(MATRIX_STATUS);
            }
            _ => self.use_tiles(inst, facts)?,
        }
        Ok(())
    }

    fn set_mtype(&mut self, mtype: u32, vtype: u32) {
        let widen = mtype & 3;
        if widen == 0 {
            return self.set_vtype(XReg::ZERO, 0, vtype);
        }
        // A group always holds 16 elements, and a tile's element is at most 32 bits.
        let sew =
            Sew::from_log2((vtype >> 3 & 7) as i32).filter(|&sew| sew as u32 + widen <= 3 && vtype < 0x200);
        let forced = sew.and_then(|sew| Some(VType::new(sew, Lmul::from_log2(sew as i32)?)));
        self.set_vtype(XReg::ZERO, 0, forced.map_or(u32::MAX, VType::bits));
        if let Some(sew) = sew {
            let (tm, tk) = ((mtype >> 10 & 0x3fff).min(TILE_EDGE), (mtype >> 5 & 7).min(k_max(sew)));
            self.matrix.config =
                Config { widen: widen as u8, tm: tm as u8, tk: tk as u8, altfmt: vtype & 0x100 != 0 };
        }
    }

    /// The width of the operands, and that of the accumulators.
    fn matrix_widths(&self) -> Result<(Sew, Sew), Cause> {
        let widen = i32::from(self.matrix.config.widen);
        let sew = self.vector.vtype.filter(|_| widen != 0).map(|vtype| vtype.sew);
        sew.and_then(|sew| Some((sew, Sew::from_log2(sew as i32 + widen - 1)?)))
            .ok_or(Cause::IllegalState("mtype is not set, and every vsetvli clears it"))
    }

    fn set_size(&mut self, dim: TileDim, rd: XReg, wanted: u32) -> Result<(), Cause> {
        let limit = match dim {
            TileDim::N => self.vector.vtype.map_or(0, VType::vlmax),
            TileDim::M => self.matrix_widths().and(Ok(TILE_EDGE))?,
            TileDim::K => k_max(self.matrix_widths()?.0),
        };
        let size = wanted.min(limit);
        match dim {
            TileDim::N => self.vector.vl = size,
            TileDim::M => self.matrix.config.tm = size as u8,
            TileDim::K => self.matrix.config.tk = size as u8,
        }
        self.set_x(rd, size);
        self.update_context();
        Ok(())
    }

    fn use_tiles(&mut self, inst: MatrixInst, facts: &mut Facts) -> Result<(), Cause> {
        let (sew, accumulator) = self.matrix_widths()?;
        let (tm, tn) = (self.matrix.config.tm, self.vector.vl);
        let len = |width: Sew| tn * width.bytes();
        match inst {
            MatrixInst::ReadSlice { vd, slice } => {
                let selector = self.x(slice);
                return self.matrix.read_slice(selector, sew, self.vector.group_mut(vd, len(sew) as usize));
            }
            MatrixInst::Store { width, slice, base } => {
                let (selector, address) = (self.x(slice), self.x(base));
                if tn > 0 {
                    self.matrix.read_slice(selector, width, self.bus.write(address, len(width))?)?;
                }
                self.touch(address, rows_touched(address, len(width)), facts);
                return Ok(());
            }
            MatrixInst::WriteSlice { slice, vs2 } => {
                self.matrix.write_slice(self.x(slice), sew, self.vector.group(vs2, len(sew) as usize))?;
            }
            MatrixInst::Load { width, slice, base } => {
                let address = self.x(base);
                if tn > 0 {
                    self.matrix.write_slice(self.x(slice), width, self.bus.read(address, len(width))?)?;
                }
                self.touch(address, rows_touched(address, len(width)), facts);
            }
            MatrixInst::Zero(tile) => {
                let rows = &mut self.matrix.tile(tile.index(), accumulator, false, true)?[..tm.into()];
                rows.iter_mut().for_each(|row| row[..tn as usize].fill(0));
            }
            MatrixInst::Multiply { op, tile, a, b } => {
                facts.idle_tile_rows = TILE_EDGE as u8 - tm;
                self.multiply(op, tile, a, b)?;
            }
            _ => unreachable!("`{inst}` uses no tile"),
        }
        self.csrs.set_dirty(MATRIX_STATUS);
        Ok(())
    }

    /// The first `tk` rows of the operand at `first`, with zeros past them and past element `count`.
    fn operand(&self, first: VReg, sew: Sew, signed: bool, count: usize) -> FactorRows {
        let width = sew.bytes() as usize;
        let mut rows = FactorRows::default();
        for (k, row) in rows.iter_mut().enumerate().take(self.matrix.config.tk.into()) {
            let bytes = self.vector.group(VReg::new((first.index() + 2 * k * width) as u8), count * width);
            for (value, element) in row.iter_mut().zip(bytes.chunks_exact(width).map(get_le)) {
                *value = if signed { sign_extend(element, width) as u32 } else { element };
            }
        }
        rows
    }

    fn multiply(&mut self, op: MatMulOp, tile: Tile, a: VReg, b: VReg) -> Result<(), Cause> {
        let (sew, accumulator) = self.matrix_widths()?;
        let Config { tm, tk, altfmt, .. } = self.matrix.config;
        let (tm, tn) = (usize::from(tm), self.vector.vl as usize);
        let integer = matches!(op, MatMulOp::Unsigned | MatMulOp::Signed);
        let exists = match op {
            MatMulOp::Unsigned | MatMulOp::Signed => sew != Sew::E32,
            MatMulOp::F32 => sew == Sew::E32 && !altfmt,
            MatMulOp::Bf16 => sew == Sew::E16 && altfmt,
        };
        if !exists || accumulator != Sew::E32 {
            return Err(Cause::IllegalState(
                "the matrix unit has no such multiply under this mtype and vtype",
            ));
        }
        let a = self.operand(a, sew, op == MatMulOp::Signed, tm);
        let b = self.operand(b, sew, integer && altfmt, tn);
        let rows = self.matrix.tile(tile.index(), accumulator, true, true)?[..tm].iter_mut().enumerate();
        if integer {
            for (m, row) in rows {
                for (n, c) in row.iter_mut().enumerate() {
                    *c = (0..4).fold(*c, |sum, k| sum.wrapping_add(a[k][m].wrapping_mul(b[k][n])));
                }
            }
        } else if tk > 0 {
            let mut fpu = Fpu { mode: self.vector.float.rounding().ok_or(BAD_ROUNDING)?, flags: 0 };
            for (m, row) in rows {
                for (n, c) in row[..tn].iter_mut().enumerate() {
                    *c = if op == MatMulOp::F32 {
                        let product = fpu.mul(a[0][m], b[0][n]);
                        fpu.add(*c, product)
                    } else {
                        bf16_dot(&mut fpu, *c, [a[0][m], b[0][n], a[1][m], b[1][n]].map(|half| half << 16))
                    };
                }
            }
            self.vector.float.flags |= fpu.flags & (OVERFLOW | INVALID);
        }
        Ok(())
    }
}

/// `c + (a0 * b0 + a1 * b1)`, with the products' exact sum and then the total rounded to odd.
fn bf16_dot(fpu: &mut Fpu, c: u32, inputs: [u32; 4]) -> u32 {
    let [a0, b0, a1, b1] = inputs.map(float::widen);
    // Adding +0 makes an exact zero positive.
    let products = round_to_odd(fpu, float::sum_to_odd(a0 * b0, a1 * b1) + 0.0, INFINITY);
    let total = round_to_odd(fpu, float::sum_to_odd(float::widen(c), float::widen(products)), INFINITY - 1);
    if total == CANONICAL_NAN {
        let all = || inputs.into_iter().chain([c]);
        fpu.invalid_if(!all().any(float::is_nan) || all().any(float::is_signalling));
    }
    total
}

/// Truncates to f32 and sets the last bit if that lost any. 2^128 or more becomes `on_overflow`.
fn round_to_odd(fpu: &mut Fpu, value: f64, on_overflow: u32) -> u32 {
    const LIMIT: f64 = 2.0 * (1u128 << 127) as f64;
    let nearest = value as f32;
    if value.is_nan() {
        CANONICAL_NAN
    } else if f64::from(nearest) == value {
        nearest.to_bits()
    } else if value.abs() >= LIMIT {
        fpu.flags |= OVERFLOW;
        (nearest.to_bits() & SIGN) | on_overflow
    } else {
        (nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs())) | 1
    }
}
