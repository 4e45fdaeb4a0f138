//! `scf.forall` and `scf.parallel`. A core runs their iterations in order, so they become nests of `scf.for`.

use super::block::Name;
use super::{Context, Parsed, Reader, tensor};
use crate::Result;
use crate::ir::{Kind, Type, ValueId};

/// The lower bounds, the upper bounds and the steps.
type Ranges = [Vec<ValueId>; 3];

impl<'a> Reader<'a> {
    /// `(%n, 4)`
    fn bounds(&mut self) -> Result<Vec<ValueId>> {
        self.list("()", |r| {
            if r.sees("%") { r.index_operand() } else { r.integer().and_then(|it| r.index_constant(it)) }
        })
    }

    /// `(%i, %j) = (...) to (...) step (...)` or `(%i, %j) in (...)`
    fn ranges(&mut self) -> Result<(Vec<Name<'a>>, Ranges)> {
        let counters = self.list("()", Self::new_name)?;
        let ranges = if self.eat_word("in") {
            let upper = self.bounds()?;
            [
                vec![self.index_constant(0)?; upper.len()],
                upper.clone(),
                vec![self.index_constant(1)?; upper.len()],
            ]
        } else {
            let lower = self.expect("=").and_then(|()| self.bounds())?;
            let upper = self.expect_word("to").and_then(|()| self.bounds())?;
            [lower, upper, self.expect_word("step").and_then(|()| self.bounds())?]
        };
        let agree = !counters.is_empty() && ranges.iter().all(|list| list.len() == counters.len());
        self.check(agree, || "needs bounds for each of its counters").map(|()| (counters, ranges))
    }

    /// One loop for each counter. `body` takes the carried values in the innermost one, and gives their next.
    fn nest(
        &mut self,
        counters: &[Name<'a>],
        ranges: &Ranges,
        firsts: Vec<ValueId>,
        body: impl FnOnce(&mut Self, Vec<ValueId>) -> Result<Parsed>,
    ) -> Result<Parsed> {
        let [counter, inner @ ..] = counters else { return body(self, firsts) };
        let (types, level) = (self.types(&firsts), ranges[0].len() - counters.len());
        self.open(Context::Kernel)?;
        self.argument(Some(*counter), Type::INDEX)?;
        let carried = types.iter().map(|ty| self.argument(None, ty.clone())).collect::<Result<_>>()?;
        let yields = self.nest(inner, ranges, carried, body)?;
        let block = self.close(yields);
        self.emit(Kind::For(block), ranges.iter().map(|list| list[level]).chain(firsts).collect(), types)
    }
}

pub fn forall(r: &mut Reader) -> Result<Parsed> {
    let ((counters, ranges), (names, firsts)) = (r.ranges()?, r.carried("shared_outs")?);
    let results = r.nest(&counters, &ranges, firsts, |r, shared| {
        names.iter().zip(&shared).try_for_each(|(name, &value)| r.define(*name, vec![value]))?;
        r.expect("{").and_then(|()| r.statements())?;
        let mut latest = shared.clone();
        if r.eat_word("scf.forall.in_parallel") {
            r.expect("{")?;
            while !r.eat("}") {
                r.expect_word("tensor.parallel_insert_slice")?;
                let (position, (slice, mut operands)) = (r.position(), tensor::insertion(r)?);
                let index = shared.iter().position(|&value| value == operands[1]);
                let index = index
                    .ok_or_else(|| position.invalid("the destination must be one of the shared_outs"))?;
                operands[1] = latest[index];
                let (kind, ty) = (Kind::InsertSlice { slice, in_place: true }, r.ty(operands[1]).clone());
                latest[index] = r.emit_part("tensor.insert_slice", kind, operands, ty)?;
                r.location()?;
            }
            r.location()?;
        }
        r.expect("}").map(|()| latest)
    })?;
    let mut attributes = r.attributes()?;
    // It only assigns iterations to processors.
    attributes.take("mapping");
    attributes.finish().map(|()| results)
}

pub fn parallel(r: &mut Reader) -> Result<Parsed> {
    let (counters, ranges) = r.ranges()?;
    let firsts = if r.eat_word("init") { r.list("()", Reader::operand)? } else { Vec::new() };
    r.repeated_results(&firsts)?;
    let results = r.nest(&counters, &ranges, firsts, |r, totals| {
        r.expect("{").and_then(|()| r.statements())?;
        let (position, mut terms) = (r.position(), Vec::new());
        if r.eat_word("scf.reduce") && r.eat("(") {
            terms = r.typed_operands()?;
            r.expect(")")?;
        }
        r.require_types(position, "scf.reduce takes", &r.types(&terms), &r.types(&totals))?;
        let mut next = Vec::new();
        for (total, term) in totals.into_iter().zip(terms) {
            if !next.is_empty() {
                r.expect(",")?;
            }
            // The region's ops join the loop's block, and its names are its own.
            let (ty, names) = (r.ty(total).clone(), r.scope().names.clone());
            let arguments = r.expect("{").and_then(|()| r.label(&[ty.clone(), ty.clone()]))?;
            r.define(arguments[0], vec![total]).and_then(|()| r.define(arguments[1], vec![term]))?;
            next.extend(r.body("scf.reduce.return", &[ty])?);
            r.scope().names = names;
        }
        r.location()?;
        r.expect("}").map(|()| next)
    })?;
    r.skip_attributes().map(|()| results)
}
