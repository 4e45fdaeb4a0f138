//! `scf.for` and `scf.if`.

use super::block::Name;
use super::{Context, Parsed, Reader};
use crate::Result;
use crate::ir::{Block, Dtype, Kind, Type, ValueId};

impl<'a> Reader<'a> {
    /// `keyword(%a = %first) -> (A)`, which may be left out. Gives the names and their first values.
    pub(super) fn carried(&mut self, keyword: &str) -> Result<(Vec<Name<'a>>, Vec<ValueId>)> {
        if !self.eat_word(keyword) {
            return Ok(Default::default());
        }
        let pairs = self.list("()", |r| Ok((r.new_name()?, r.expect("=").and_then(|()| r.operand())?)))?;
        let (names, firsts): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        if !self.sees("->") {
            return Err(self.expected("'->'"));
        }
        self.repeated_results(&firsts).map(|()| (names, firsts))
    }
}

pub fn for_loop(r: &mut Reader) -> Result<Parsed> {
    let (counter, (), lower) = (r.new_name()?, r.expect("=")?, r.operand()?);
    let upper = r.expect_word("to").and_then(|()| r.operand())?;
    let step = r.expect_word("step").and_then(|()| r.operand())?;
    let (names, firsts) = r.carried("iter_args")?;
    let ty = if r.eat(":") { r.read_type()? } else { Type::INDEX };
    r.check(matches!(ty, Type::Scalar(it) if !it.is_float()), || format!("cannot count in {ty}"))?;
    [lower, upper, step].into_iter().try_for_each(|bound| r.require_type(r.at, bound, &ty))?;
    let types = r.types(&firsts);
    r.expect("{").and_then(|()| r.open(Context::Kernel))?;
    r.argument(Some(counter), ty)?;
    for (name, ty) in names.into_iter().zip(&types) {
        r.argument(Some(name), ty.clone())?;
    }
    let yields = r.body("scf.yield", &types)?;
    let body = r.close(yields);
    r.skip_attributes()?;
    r.emit(Kind::For(body), [vec![lower, upper, step], firsts].concat(), types)
}

pub fn conditional(r: &mut Reader) -> Result<Parsed> {
    let (position, condition) = (r.position(), r.operand()?);
    r.require_type(position, condition, &Type::Scalar(Dtype::I1))?;
    let types = if r.eat("->") { r.result_types()? } else { Vec::new() };
    let then = r.region(Context::Kernel, &[], "scf.yield", &types)?;
    let otherwise = if r.eat_word("else") {
        r.region(Context::Kernel, &[], "scf.yield", &types)?
    } else {
        r.check(types.is_empty(), || "with results needs an else").map(|()| Block::default())?
    };
    r.skip_attributes()?;
    r.emit(Kind::If(Box::new([then, otherwise])), vec![condition], types)
}
