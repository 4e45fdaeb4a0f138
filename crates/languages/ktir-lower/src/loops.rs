//! The grid and the loops. Each becomes an axis if it can, and else keeps its order.

use coralnpu_ktir::ir::{Block, Dtype, Kind, Op, ValueId};
use coralnpu_ktir::ops::Scalar;

use crate::compute::{MAX_TABLE, identity};
use crate::value::{Value, volume};
use crate::{Lowering, Result, Stop};

/// Inside an axis, an ordered loop is written out if that takes no more ops. Each launch costs a compile.
const MAX_UNROLLED_OPS: usize = 600;

/// How far a loop's own roundings may move its total, relatively, for it to be added up at once.
const MAX_DRIFT: f32 = 1e-2;

/// The greatest relative error of one step of a total.
fn rounding(scalar: Scalar, element: Dtype) -> f32 {
    match element {
        _ if !matches!(scalar.name(), "arith.addf" | "arith.mulf") => 0.0,
        Dtype::F16 => 1.0 / 2048.0,
        Dtype::Bf16 => 1.0 / 256.0,
        _ => f32::EPSILON / 2.0,
    }
}

/// How a loop adds to one carried value.
#[derive(Clone, Copy)]
enum Sum<'k> {
    /// By an associative op with this value.
    Of(Scalar, ValueId),
    /// By the products of this matmul.
    OfProducts(&'k Op),
}

type Body<'b, 'k> = dyn Fn(&mut Lowering<'k>, Value, Vec<Value>) -> Result<Vec<Value>> + 'b;

impl<'k> Lowering<'k> {
    /// Lowers the function for each place along this dimension of the grid and those before it.
    pub fn grid(&mut self, dimension: usize) -> Result<()> {
        let (function, extent) = (self.function, self.function.grid[dimension]);
        let body = |this: &mut Self, place: Value, _| {
            this.place[dimension] = place;
            if dimension == 0 { this.ops(&function.body, &[]) } else { this.grid(dimension - 1) }
                .map(|()| Vec::new())
        };
        if extent == 1 {
            return body(self, Value::index(0), Vec::new()).map(drop);
        }
        let axis = self.new_axis(extent);
        match self.attempt(|this| this.along(axis, |this| body(this, Value::ramp(axis, 0, 1), Vec::new())))? {
            Some(_) => Ok(()),
            None => self
                .on_the_host(&[0, extent as i64, 1].map(Value::index), Vec::new(), &[], &function.body, &body)
                .map(drop),
        }
    }

    pub fn for_loop(&mut self, op: &'k Op, block: &'k Block) -> Result<Vec<Value>> {
        let mut bounds = self.all_data(&op.operands)?;
        let firsts = bounds.split_off(3);
        if op
            .results
            .iter()
            .zip(&op.operands[3..])
            .any(|(&result, &first)| self.is_pointer(first) && self.pointers.base(result).is_none())
        {
            return self.refuse("the loop changes which array a pointer is in");
        }
        let body = |this: &mut Self, counter, carried| this.block(block, [vec![counter], carried].concat());
        if let Some(trips) = self.trips(&bounds)? {
            if trips > 1
                && let Some(sums) = self.sums(block, trips)
            {
                let axis = self.attempt(|this| this.as_axis(block, &bounds, trips, &sums, &firsts))?;
                if let Some(results) = axis {
                    return Ok(results);
                }
            }
            if trips <= 1
                || !self.axes.is_empty() && trips.saturating_mul(block.walk().len()) <= MAX_UNROLLED_OPS
            {
                return (0..trips).try_fold(firsts, |carried, trip| {
                    let (counter, runs) = self.counter(&bounds, Value::index(trip as i64))?;
                    let next = self.masked(&runs, |this| body(this, counter, carried.clone()))?;
                    self.select_all(&runs, &next, &carried)
                });
            }
        }
        self.on_the_host(&bounds, firsts, &op.results, block, &body)
    }

    fn is_pointer(&self, value: ValueId) -> bool {
        self.pointers.base(value).is_some_and(|argument| self.arrays[argument].is_some())
    }

    /// The most trips that any point makes, if that is known.
    fn trips(&mut self, bounds: &[Value]) -> Result<Option<usize>> {
        let Some(steps) = bounds[2].as_table().filter(|_| bounds.iter().all(|it| it.as_table().is_some()))
        else {
            return Ok(None);
        };
        if steps.data.integers().iter().any(|&step| step <= 0) {
            return if self.axes.is_empty() {
                self.refuse("the loop's step is not positive")
            } else {
                Err(Stop::NeedsOrder)
            };
        }
        let span = self.op("arith.subi", &[&bounds[1], &bounds[0]])?;
        let trips = self.op("arith.ceildivsi", &[&span, &bounds[2]])?;
        Ok(trips.as_table().and_then(|it| it.data.integers().iter().max().map(|&most| most.max(0) as usize)))
    }

    /// The counter on a trip, and whether a point makes that trip.
    fn counter(&mut self, bounds: &[Value], trip: Value) -> Result<(Value, Value)> {
        let distance = self.op("arith.muli", &[&Value { element: bounds[2].element, ..trip }, &bounds[2]])?;
        let counter = self.op("arith.addi", &[&bounds[0], &distance])?;
        self.compare("slt", &counter, &bounds[1]).map(|runs| (counter, runs))
    }

    /// How the loop adds to each carried value, if that is all it does with them and the order matters little.
    fn sums(&self, block: &'k Block, trips: usize) -> Option<Vec<Sum<'k>>> {
        let values = &self.function.values;
        let matmul = |value: ValueId| {
            block.producer(value).filter(|op| matches!(op.kind, Kind::Matmul) && values[value].uses == 1)
        };
        let sum = |(&total, &yielded): (&ValueId, &ValueId)| {
            if let Some(op) = matmul(yielded).filter(|op| op.operands[2] == total && values[total].uses == 1)
            {
                return Some(Sum::OfProducts(op));
            }
            let (Op { kind: Kind::Elementwise(scalar), .. }, term) =
                block.accumulation(values, total, yielded)?
            else {
                return None;
            };
            let is_sum = matches!(scalar.name(), "arith.addf" | "arith.addi");
            if let Some(op) = matmul(term).filter(|_| is_sum) {
                return Some(Sum::OfProducts(op));
            }
            let drift = trips as f32 * rounding(*scalar, self.function.ty(total).element());
            (drift <= MAX_DRIFT).then_some(Sum::Of(*scalar, term))
        };
        block.arguments[1..].iter().zip(&block.yields).map(sum).collect()
    }

    fn as_axis(
        &mut self,
        block: &'k Block,
        bounds: &[Value],
        trips: usize,
        sums: &[Sum],
        firsts: &[Value],
    ) -> Result<Vec<Value>> {
        if volume(&self.axes).saturating_mul(trips) > MAX_TABLE {
            return Err(Stop::NeedsOrder);
        }
        let axis = self.new_axis(trips);
        let (counter, runs) = self.counter(bounds, Value::ramp(axis, 0, 1))?;
        let products = sums
            .iter()
            .filter_map(|sum| if let Sum::OfProducts(op) = sum { Some(op.results[0]) } else { None });
        let skipped: Vec<_> = block.yields.iter().copied().chain(products).collect();
        self.bind(&block.arguments, [counter]);
        self.along(axis, |this| this.masked(&runs, |this| this.ops(block, &skipped)))?;

        let mut results = Vec::new();
        for ((sum, first), &total) in sums.iter().zip(firsts).zip(&block.arguments[1..]) {
            let add_up = |this: &mut Self, scalar: Scalar, term: Value, start: &Value| {
                let identity = Value::known(identity(scalar, term.element), term.element);
                let term = this.op("arith.select", &[&runs, &term, &identity])?;
                this.reduce(scalar, &term, &[axis], start)
            };
            results.push(match *sum {
                Sum::Of(scalar, term) => add_up(self, scalar, self.data(term)?, first)?,
                Sum::OfProducts(op) => {
                    self.out.move_to(op.position);
                    let own_start =
                        if op.operands[2] == total { None } else { Some(self.data(op.operands[2])?) };
                    let add =
                        Scalar::named(if first.element.is_float() { "arith.addf" } else { "arith.addi" });
                    let start = own_start
                        .filter(|it| !it.is_zero())
                        .map_or(Ok(first.clone()), |term| add_up(self, add, term, first))?;
                    let (factors, depth) = self.factors(op)?;
                    let [a, b] =
                        factors.map(|it| self.op("arith.select", &[&runs, &it, &Value::zero(it.element)]));
                    self.contract(&[a?, b?], &[vec![axis], depth].concat(), &start)?
                }
            });
        }
        Ok(results)
    }

    /// An `scf.for` that carries values of the types of `names`, and the arrays that `block` writes.
    fn on_the_host(
        &mut self,
        bounds: &[Value],
        firsts: Vec<Value>,
        names: &[ValueId],
        block: &Block,
        body: &Body<'_, 'k>,
    ) -> Result<Vec<Value>> {
        if !self.axes.is_empty() {
            return Err(Stop::NeedsOrder);
        }
        let (bounds, arrays) =
            ([0, 1, 2].map(|index| self.on_host(&bounds[index])), self.written(std::slice::from_ref(block)));
        let firsts = self.pack(&firsts, names, &arrays)?;
        let arguments: Vec<_> =
            bounds[..1].iter().chain(&firsts).map(|it| self.out.argument(it.ty().clone())).collect();
        let (opened, carried) = (self.out.open(), self.unpack(&arguments[1..], names, &arrays));
        let next = body(self, Value::host(arguments[0].clone()), carried)?;
        let yields = self.pack(&next, names, &arrays)?;
        let region = self.out.close(opened, &[], "scf.yield", &yields);
        let results = self.out.for_loop(&bounds, &firsts, &arguments, &region);
        Ok(self.unpack(&results, names, &arrays))
    }
}
