//! One factor of a block on the matrix unit: which elements its tiles take, and how they reach the registers.
//!
//! The unit wants each step of the reduction in registers of its own, across the 16 lanes of a tile. A **group** of
//! eight registers holds the steps of two multiplies, which take turns: the even steps, and the odd ones. A segment
//! load deals adjacent steps out to just those registers, so a tensor with its channels innermost needs no transposing.

use coralnpu_isa::Sew;
use coralnpu_target::latency::memory::RESPONSE;
use rustc_hash::FxHashSet as HashSet;

use super::{GROUP_REGISTERS, SIDE};
use crate::asm::{Arg, Asm, File, Op, Opcode, Reg};
use crate::kernel::copy::expected_rows;
use crate::kernel::reader::Place;
use crate::kernel::schedule::{Blocking, Matrix};
use crate::loops::{Point, Strides, offset_of};

/// The cycles of a load or a store of a whole group in DTCM.
pub const GROUP_CYCLES: f64 = (GROUP_REGISTERS + RESPONSE as usize) as f64;

/// The lanes of one tile.
#[derive(Clone, Copy)]
pub struct Strip {
    /// Bytes from the block's first element.
    pub offset: i64,
    pub lanes: usize,
}

/// What a group holds: the offset of each step's first lane, and how many lanes.
pub type Source = (Vec<i64>, usize);

pub struct Side {
    pub strips: Vec<Strip>,
    /// Bytes between the elements of neighbouring lanes.
    pub spacing: i64,
    /// Lanes from one run of the inner loop to the next. Those between two runs are ignored.
    pub pitch: usize,
}

impl Side {
    /// The factor that varies along the rows of the tiles, where it has `strides`.
    pub fn rows(blocking: &Blocking, Matrix { inner, outer, .. }: Matrix, strides: &Strides) -> Self {
        let (spacing, run) = (strides[inner], blocking.block[inner]);
        let (runs, distance) = outer.map_or((1, 0), |d| (blocking.block[d], strides[d]));
        let strips = |start: i64, lanes: usize| {
            let strip =
                move |first| Strip { offset: start + first as i64 * spacing, lanes: SIDE.min(lanes - first) };
            (0..lanes).step_by(SIDE).map(strip)
        };
        // Runs share tiles where they are equally spaced elements, and if that takes fewer.
        let is_regular = spacing > 0 && distance % spacing == 0 && distance >= run as i64 * spacing;
        let reach = |pitch: usize| (runs - 1) * pitch + run;
        let shared = is_regular.then(|| (distance / spacing) as usize);
        match shared.filter(|&pitch| reach(pitch).div_ceil(SIDE) < runs * run.div_ceil(SIDE)) {
            Some(pitch) => Self { strips: strips(0, reach(pitch)).collect(), spacing, pitch },
            None => Self {
                strips: (0..runs as i64).flat_map(|index| strips(index * distance, run)).collect(),
                spacing,
                pitch: run.next_multiple_of(SIDE),
            },
        }
    }

    /// The factor that varies along their columns.
    pub fn columns(blocking: &Blocking, strides: &Strides) -> Self {
        let (spacing, piece) = (strides[blocking.vector], blocking.piece());
        let strips = blocking.piece_starts().flat_map(|start| {
            let strip = move |first| Strip {
                offset: (start + first) as i64 * spacing,
                lanes: SIDE.min(piece - first),
            };
            (0..piece).step_by(SIDE).map(strip)
        });
        Self { strips: strips.collect(), spacing, pitch: 0 }
    }

    pub fn source(&self, strip: usize, steps: &[Point], strides: &Strides) -> Source {
        let Strip { offset, lanes } = self.strips[strip];
        (steps.iter().map(|step| offset + offset_of(step, strides)).collect(), lanes)
    }

    /// About how long the loads of `steps` take for all the strips, from a tensor with `strides`.
    pub fn cycles(&self, steps: &[Point], strides: &Strides, sew: Sew) -> f64 {
        let bytes = sew.bytes() as usize;
        let load = |run: &[Point], strip: &Strip| {
            let alignment =
                strides.iter().filter(|it| **it != bytes as i64).fold(strip.offset, |bits, it| bits | it);
            let rows = expected_rows(
                strip.lanes,
                self.spacing,
                run.len() * bytes,
                alignment | offset_of(&run[0], strides),
            );
            rows + if run.len() > 1 { (run.len() * bytes + 1) as f64 } else { RESPONSE.into() }
        };
        let all = steps
            .chunks(steps_in_group(sew))
            .flat_map(|group| (0..self.strips.len()).map(move |it| (group, it)));
        let mut loaded = HashSet::default();
        let new = all.filter(|&(group, strip)| loaded.insert(self.source(strip, group, strides)));
        new.flat_map(|(group, strip)| {
            runs(group, strides, sew).map(move |run| load(run, &self.strips[strip]))
        })
        .sum()
    }
}

pub fn steps_in_group(sew: Sew) -> usize {
    GROUP_REGISTERS / sew.bytes() as usize
}

/// Cuts `steps` where their elements are not adjacent.
fn runs<'a>(steps: &'a [Point], strides: &'a Strides, sew: Sew) -> impl Iterator<Item = &'a [Point]> {
    steps.chunk_by(move |a, b| offset_of(b, strides) - offset_of(a, strides) == i64::from(sew.bytes()))
}

/// Loads groups under the matrix unit's configuration, whose columns are also the lanes of a load.
pub struct Loader<'a> {
    pub asm: &'a mut Asm,
    pub sew: Sew,
    pub lanes: usize,
}

impl Loader<'_> {
    pub fn set_lanes(&mut self, lanes: usize) {
        if std::mem::replace(&mut self.lanes, lanes) != lanes {
            let count = self.asm.constant(lanes as i32);
            self.asm.emit(Op::new(Opcode::SetColumns, count, Arg::None));
        }
    }

    /// The group of one strip for `steps`, which are as many as it holds or fewer.
    pub fn group(&mut self, place: &Place, side: &Side, strip: usize, steps: &[Point]) -> Reg {
        let group = self.asm.variable(File::V, GROUP_REGISTERS);
        if let Some(start) = place.group_at(strip, &steps[0]) {
            let address = self.asm.address(place.cursor, start);
            self.asm.emit(Op::new(Opcode::LoadWhole, address, Arg::None).to(group));
            return group;
        }
        let (sew, Strip { offset, lanes }) = (self.sew, side.strips[strip]);
        self.set_lanes(lanes);
        let mut first = 0;
        for run in runs(steps, &place.unit, sew) {
            // A step takes as many registers as its elements have bytes.
            let registers = run.len() * sew.bytes() as usize;
            let address = self.asm.address(place.cursor, place.offset_at(&run[0]) + offset);
            let stride = match side.spacing == registers as i64 {
                true => Arg::None,
                false => self.asm.constant(side.spacing as i32).into(),
            };
            let code = Opcode::LoadSteps { sew, fields: run.len() as u8 };
            self.asm.emit(Op::new(code, address, stride).to(group.part(first, registers)));
            first += registers;
        }
        group
    }
}
