//! A block on the vector unit: a few rows of accumulators, a reduction, and the fused epilogue.

use coralnpu_graph::Binary;
use coralnpu_isa::{Sew, VOp};
use coralnpu_target::VLEN_BYTES;

use super::block::Pass;
use super::narrow::NarrowSums;
use super::reader::Reader;
use super::schedule::{Blocking, Epilogue, Method};
use super::total::Total;
use super::value::{Value, Vectors, sew_of};
use crate::asm::{Arg, Asm, Config, File, Op, Opcode, Width};
use crate::expr::Range;
use crate::loops::{Extents, Point, per_loop, points, volume};
use crate::nest::{Nest, Reduction};

/// The bytes of one block's accumulators.
pub fn partial_bytes(nest: &Nest, blocking: &Blocking) -> usize {
    let sew = nest.reduction.map_or(Sew::E32, |it| sew_of(nest.exprs.element(it.init)));
    let rows =
        volume(&per_loop(|d| if nest.reduces[d] || d == blocking.vector { 1 } else { blocking.block[d] }));
    rows * blocking.segments * blocking.width().registers(sew) * VLEN_BYTES as usize
}

pub fn emit(asm: &mut Asm, pass: &Pass, narrow: Option<&NarrowSums>) {
    let Pass { nest, blocking, places, .. } = pass;
    let reader = Reader::new(places, blocking.vector);

    let width = blocking.width();
    pass.for_each_block(asm, |asm, block| {
        let rows = pass.order.vectors(blocking, block);
        let totals = match nest.reduction {
            None => vec![Value::Const(0); rows.len()],
            Some(reduction) => {
                let sew = sew_of(nest.exprs.element(reduction.init));
                Reducer { pass, reader: &reader, rows: &rows, reduction, narrow, sew, width }.emit(asm)
            }
        };
        let finish = |asm: &mut Asm, (&row, total): (&Point, Value)| {
            for (point, width, total) in pieces(pass, row, total) {
                if blocking.epilogue > Epilogue::Shared {
                    asm.forget();
                }
                let mut evaluator = pass.evaluator(asm, &reader, width, point);
                evaluator.total = total;
                evaluator.store(nest.result);
            }
        };
        let rows = rows.iter().zip(totals).filter(|_| !pass.suspends);
        match blocking.epilogue {
            Epilogue::Together => asm.in_lockstep(rows, finish),
            _ => rows.for_each(|row| finish(asm, row)),
        }
    });
}

/// The parts in which the epilogue takes the total of a row: where each starts, its lanes and its value.
fn pieces(pass: &Pass, row: Point, total: Value) -> Vec<(Point, Width, Value)> {
    let Blocking { vector, epilogue, .. } = *pass.blocking;
    let width = pass.blocking.width();
    let sew = pass.nest.reduction.map(|it| sew_of(pass.nest.exprs.element(it.init)));
    let registers = sew.map_or(0, |sew| width.registers(sew) / 2);
    match total {
        _ if pass.nest.reduces[vector] => vec![(row, Width::new(1), total)],
        Value::Reg(whole) if epilogue == Epilogue::Halved && total.is_vector() && registers > 0 => {
            let capacity = width.capacity / 2;
            let half = |index: usize| {
                let point = per_loop(|d| row[d] + if d == vector { index * capacity } else { 0 });
                let lanes = (width.lanes - index * capacity).min(capacity);
                (
                    point,
                    Width { lanes, capacity, ..width },
                    Value::Reg(whole.part(index * registers, registers)),
                )
            };
            vec![half(0), half(1)]
        }
        _ => vec![(row, width, total)],
    }
}

struct Reducer<'a> {
    pass: &'a Pass<'a>,
    reader: &'a Reader<'a>,
    rows: &'a [Point],
    reduction: Reduction,
    narrow: Option<&'a NarrowSums<'a>>,
    /// The accumulators' element width.
    sew: Sew,
    width: Width,
}

impl Reducer<'_> {
    /// The total of each row.
    fn emit(&self, asm: &mut Asm) -> Vec<Value> {
        let Self { pass, sew, width, .. } = *self;
        let is_across = pass.nest.reduces[pass.blocking.vector];
        let partial = |row: usize| {
            Some((pass.places.partial?, (row * width.registers(sew)) as i64 * i64::from(VLEN_BYTES)))
        };
        let config = Config { width, sew };
        let mut totals = Vec::new();
        for (index, &row) in self.rows.iter().enumerate() {
            let mut total = match partial(index).filter(|_| pass.resumes) {
                Some((cursor, offset)) => {
                    let (address, reg) =
                        (asm.address(cursor, offset), asm.variable(File::V, width.registers(sew)));
                    asm.emit(Op::new(Opcode::LoadVector(config), address, Arg::None).to(reg));
                    Total::Own(reg)
                }
                None if is_across => Total::Shared(Value::Const(
                    self.start_of_every_lane().unwrap_or(identity(self.reduction.combine, sew)),
                )),
                None => {
                    Total::Shared(pass.evaluator(asm, self.reader, width, row).get(self.reduction.init, sew))
                }
            };
            if is_across || pass.has_reduction_loop() {
                let lanes = if is_across { width.capacity } else { width.lanes };
                total.own(&mut Vectors { asm, width: Width { lanes, ..width } }, sew);
            }
            totals.push(total);
        }
        pass.reduce(asm, |asm, extents| self.unrolled(asm, extents, &mut totals));

        let mut finish = |(index, total): (usize, Total)| match partial(index).filter(|_| pass.suspends) {
            Some((cursor, offset)) => {
                let data = Vectors { asm, width }.splat(total.value(), sew);
                let address = asm.address(cursor, offset);
                asm.emit(Op::new(Opcode::StoreVector(config), address, Arg::None).with_data(data));
                total.value()
            }
            None if is_across => self.across_lanes(asm, total.value(), self.rows[index]),
            None => total.value(),
        };
        totals.into_iter().enumerate().map(&mut finish).collect()
    }

    fn unrolled(&self, asm: &mut Asm, extents: &Extents, totals: &mut [Total]) {
        let Self { pass, sew, reduction: Reduction { combine, term, .. }, .. } = *self;
        let vector = pass.blocking.vector;
        let lanes = extents[vector].min(self.width.lanes);
        let width = Width {
            lanes,
            keeps_tail: pass.nest.reduces[vector] && lanes < self.width.capacity,
            ..self.width
        };
        let at = |row: &Point, step: &Point| per_loop(|d| row[d] + step[d]);
        let steps = points(&pass.order.steps, extents);
        let all: Vec<Point> =
            steps.iter().flat_map(|step| self.rows.iter().map(|row| at(row, step))).collect();
        let reader = Reader::merging_loads(pass.places, pass.blocking, width, &all);
        let (Method::NarrowSums { together, skips }, Some(narrow)) = (pass.blocking.method, self.narrow)
        else {
            for step in &steps {
                for (row, total) in self.rows.iter().zip(&mut *totals) {
                    total.add(&mut pass.evaluator(asm, &reader, width, at(row, step)), sew, combine, term);
                }
            }
            return;
        };
        for group in narrow.groups(&pass.order.steps, &pass.blocking.block, skips).iter() {
            let group: Vec<&Point> = group.iter().filter(|step| steps.contains(step)).collect();
            for (rows, totals) in
                self.rows.chunks(together).zip(totals.chunks_mut(together)).filter(|_| !group.is_empty())
            {
                let mut sums = vec![Total::Shared(Value::Const(0)); rows.len()];
                for step in &group {
                    for (row, sum) in rows.iter().zip(&mut sums) {
                        sum.add(
                            &mut pass.evaluator(asm, &reader, width, at(row, step)),
                            Sew::E16,
                            combine,
                            term,
                        );
                    }
                }
                for (total, sum) in totals.iter_mut().zip(sums) {
                    total.update(&mut Vectors { asm, width }, sew, (VOp::WaddW, Sew::E16), sum.value());
                }
            }
        }
    }

    /// The bits of a float reduction's initial value, if taking it many times is the same as taking it once.
    fn start_of_every_lane(&self) -> Option<i32> {
        let bits = self.pass.nest.exprs.as_const(self.reduction.init)? as i32;
        match self.reduction.combine {
            Binary::AddF => (bits == 0).then_some(bits),
            Binary::MinNumF | Binary::MaxNumF | Binary::MinimumF | Binary::MaximumF => Some(bits),
            _ => None,
        }
    }

    /// Combines the lanes of `total` and the row's initial value into lane 0.
    fn across_lanes(&self, asm: &mut Asm, mut total: Value, row: Point) -> Value {
        let Self { sew, reduction: Reduction { combine, init, .. }, .. } = *self;
        let one = Width::new(1);
        let init = self.pass.evaluator(asm, self.reader, one, row).get(init, sew);
        let mut width = Width::new(self.width.capacity);
        if let Some(op) = integer_reduction(combine) {
            let start = Vectors { asm, width: one }.splat(init, sew);
            let op = Vectors { asm, width }.operation(op, sew, total, Value::Reg(start));
            return Value::Reg(asm.value(File::V, 1, op));
        }
        // Halving is faster than the float reductions, which take 12 cycles a register.
        while let (Value::Reg(whole), true) = (total, width.lanes > 1) {
            let half = Width::new(width.lanes / 2);
            let registers = half.registers(sew);
            let upper = match width.registers(sew) {
                1 => {
                    Vectors { asm, width }.apply(VOp::Slidedown, sew, total, Value::Const(half.lanes as i32))
                }
                _ => Value::Reg(whole.part(registers, registers)),
            };
            total = Vectors { asm, width: half }.binary(
                combine,
                sew,
                Value::Reg(whole.part(0, registers)),
                upper,
            );
            width = half;
        }
        if self.start_of_every_lane().is_some() {
            return total;
        }
        Vectors { asm, width: one }.binary(combine, sew, total, init)
    }
}

fn integer_reduction(combine: Binary) -> Option<VOp> {
    Some(match combine {
        Binary::AddI => VOp::Redsum,
        Binary::MinSI => VOp::Redmin,
        Binary::MaxSI => VOp::Redmax,
        _ => return None,
    })
}

/// The bits of the value that `combine` leaves any other unchanged with.
fn identity(combine: Binary, sew: Sew) -> i32 {
    let float = |value: f32| value.to_bits() as i32;
    let limits = Range::signed(sew.bits());
    match combine {
        Binary::MulI => 1,
        Binary::AndI | Binary::MinUI => -1,
        Binary::MinSI => limits.high as i32,
        Binary::MaxSI => limits.low as i32,
        Binary::AddF => float(-0.0),
        Binary::MulF => float(1.0),
        Binary::MinimumF => float(f32::INFINITY),
        Binary::MaximumF => float(f32::NEG_INFINITY),
        Binary::MinNumF | Binary::MaxNumF => float(f32::NAN),
        _ => 0,
    }
}
