//! Arithmetic on an `index` that comes from memory, which has 64 bits in the kernel and 32 in a tensor.
//!
//! The low half is enough for sums and products that end in an address or a store. So a value that may not fit gets
//! a twin in `i64`, for the ops that see the high half, and IREE drops the twins that nothing uses.

use coralnpu_ktir::ir::{Dtype, Function, Kind, Op, ValueId};
use coralnpu_ktir::ops::Scalar;

use crate::value::Value;
use crate::{Lowering, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It does not depend on memory.
    Known,
    Loaded,
    /// An `index` that may need more than 32 bits.
    Wide,
}

fn exceeds_i32(integers: &[i64]) -> bool {
    integers.iter().any(|&it| i32::try_from(it).is_err())
}

/// Whether operands that fit 32 bits can give an `index` that does not, or another than they give as `i32`.
fn grows(scalar: Scalar, from: Dtype) -> bool {
    match scalar.name().trim_start_matches("arith.") {
        "index_cast" => from.bits() > 32,
        "index_castui" => from.bits() >= 32,
        "addi" | "subi" | "muli" | "shli" | "shrui" | "shrsi" | "divui" | "remui" | "ceildivui" => true,
        _ => false,
    }
}

/// Whether the low half of the result follows from the low halves of the operands.
fn needs_low_half_only(scalar: Scalar, to: Dtype) -> bool {
    match scalar.name().trim_start_matches("arith.") {
        "index_cast" | "index_castui" => to != Dtype::I64,
        name => ["addi", "subi", "muli", "andi", "ori", "xori", "select"].contains(&name),
    }
}

/// The reach of each value of the function.
pub fn reaches(function: &Function) -> Vec<Reach> {
    // Each value with those that follow from it, and whether they grow on the way.
    let (mut users, mut raised) = (vec![Vec::new(); function.values.len()], Vec::new());
    for op in function.body.walk() {
        let mut link = |from: &[ValueId], to: &[ValueId], grows: bool| {
            from.iter().zip(to.iter().cycle()).for_each(|(&from, &to)| users[from].push((to, grows)));
        };
        match &op.kind {
            Kind::Load => raised.push((op.results[0], Reach::Loaded)),
            Kind::Constant(table) if function.ty(op.results[0]).element() == Dtype::Index => {
                raised.extend(exceeds_i32(table.data.integers()).then_some((op.results[0], Reach::Wide)));
            }
            Kind::Elementwise(scalar) => {
                let operands = &op.operands[..scalar.signature().arity()];
                link(operands, &op.results, grows(*scalar, function.ty(operands[0]).element()));
            }
            Kind::For(body) => {
                for from in [&op.operands[3..], &body.yields[..]] {
                    link(from, &body.arguments[1..], false);
                    link(from, &op.results, false);
                }
            }
            Kind::If(branches) => branches.iter().for_each(|it| link(&it.yields, &op.results, false)),
            Kind::Structured(it) => {
                link(&op.operands, &it.body.arguments, false);
                link(&it.body.yields, &op.results, false);
            }
            Kind::Extract | Kind::ExtractSlice(_) => link(&op.operands[..1], &op.results, false),
            Kind::Insert | Kind::InsertSlice { .. } => link(&op.operands[..2], &op.results, false),
            Kind::Splat | Kind::Reshape | Kind::FromElements | Kind::Matmul => {
                link(&op.operands, &op.results, false)
            }
            _ => {}
        }
    }
    let mut reaches = vec![Reach::Known; users.len()];
    while let Some((value, reach)) = raised.pop() {
        let reach = if function.ty(value).element() == Dtype::Index { reach } else { Reach::Loaded };
        if reach > reaches[value] {
            reaches[value] = reach;
            raised.extend(
                users[value].iter().map(|&(user, grows)| (user, if grows { Reach::Wide } else { reach })),
            );
        }
    }
    reaches
}

impl Lowering<'_> {
    /// The value with an `index` as an `i64`, unless its high half was lost.
    fn twin(&mut self, name: ValueId) -> Result<Option<Value>> {
        let value = self.data(name)?;
        if value.element != Dtype::Index {
            Ok(Some(value))
        } else if self.reaches[name] < Reach::Wide || value.as_table().is_some() || value.as_host().is_some()
        {
            self.convert(value, Dtype::I64).map(Some)
        } else {
            Ok(self.twins[name].clone())
        }
    }

    /// An elementwise op of the kernel, in 64 bits where 32 could give another result.
    pub fn exactly(&mut self, op: &Op, scalar: Scalar, to: Dtype) -> Result<Value> {
        let (names, result) = (&op.operands[..scalar.signature().arity()], op.results[0]);
        let operands = self.all_data(names)?;
        let narrow = self.elementwise(scalar, &Vec::from_iter(&operands), to)?;
        let is_wide = |(&name, value): (&ValueId, &Value)| match value.as_table() {
            Some(table) => value.element == Dtype::Index && exceeds_i32(table.data.integers()),
            None => self.reaches[name] == Reach::Wide,
        };
        let may_wrap = self.reaches[result] == Reach::Wide || names.iter().zip(&operands).any(is_wide);
        if !may_wrap || narrow.as_table().is_some() || narrow.as_host().is_some() {
            return Ok(narrow);
        }
        let twins = names.iter().map(|&name| self.twin(name)).collect::<Result<Option<Vec<_>>>>()?;
        let wide_type = if to == Dtype::Index { Dtype::I64 } else { to };
        let wide = match (twins, scalar.name()) {
            (None, _) => None,
            (Some(twins), name @ ("arith.index_cast" | "arith.index_castui")) => {
                Some(match twins[0].element {
                    from if from == wide_type => twins[0].clone(),
                    Dtype::I64 => return Ok(narrow),
                    _ => {
                        let extend = if name == "arith.index_cast" { "arith.extsi" } else { "arith.extui" };
                        self.elementwise(Scalar::named(extend), &[&twins[0]], wide_type)?
                    }
                })
            }
            (Some(twins), _) => Some(self.elementwise(scalar, &Vec::from_iter(&twins), wide_type)?),
        };
        self.twins[result] = wide.clone();
        match wide {
            _ if needs_low_half_only(scalar, to) => Ok(narrow),
            Some(wide) => self.convert(wide, to),
            None => self.refuse(
                "an index computed from data may need 64 bits, and keeps 32 through a loop, a condition or a \
                 tensor op; compute it as an i32 or an i64",
            ),
        }
    }
}
