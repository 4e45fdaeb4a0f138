//! Reads the scalar body of a structured op, with the scalars that it captures from outside.

use std::collections::HashMap;

use coralnpu_graph::{Binary, Body, Cast, Element, ScalarId, ScalarOp};
use coralnpu_mlir::{AffineExpr, AffineKind, Operation, Value};

use super::dispatch::Reader;
use super::linalg::Linalg;
use super::{Inexpressible, constant, element};
use crate::arith::{BINARY, CASTS, INT_PREDICATES, UNARY, float_predicates, named};

pub(super) fn read<'m>(linalg: &Linalg<'m>, tensors: &mut Reader<'m>) -> Result<Body, Inexpressible> {
    let mut reader = BodyReader { body: Body::default(), scalars: HashMap::new(), tensors };
    let mut position = 0;
    for (argument, operand) in linalg.body.arguments().into_iter().zip(linalg.op.operands()) {
        let id = if operand.ty().is_tensor() {
            position += 1;
            reader.body.push(element(argument.ty())?, ScalarOp::Argument(position - 1))
        } else {
            reader.scalar(operand)?
        };
        reader.scalars.insert(argument, id);
    }
    // Going in order keeps the recursion shallow, however long the body is.
    for op in linalg.body.operations() {
        match op.results()[..] {
            [result] => _ = reader.scalar(result)?,
            _ if op.name() == "linalg.yield" => {}
            _ => return Err(Inexpressible::operation(op)),
        }
    }
    reader.body.yields = reader.all(&linalg.yields())?;
    Ok(reader.body)
}

struct BodyReader<'a, 'm> {
    body: Body,
    scalars: HashMap<Value<'m>, ScalarId>,
    tensors: &'a mut Reader<'m>,
}

impl<'m> BodyReader<'_, 'm> {
    fn all(&mut self, values: &[Value<'m>]) -> Result<Vec<ScalarId>, Inexpressible> {
        values.iter().map(|&value| self.scalar(value)).collect()
    }

    fn scalar(&mut self, value: Value<'m>) -> Result<ScalarId, Inexpressible> {
        if let Some(&id) = self.scalars.get(&value) {
            return Ok(id);
        }
        let element = element(value.ty())?;
        let Some(op) = value.producer() else {
            let extract =
                ScalarOp::Extract { tensor: self.tensors.scalar_argument(value)?, indices: Vec::new() };
            return Ok(*self.scalars.entry(value).or_insert(self.body.push(element, extract)));
        };
        let operands = op.operands();
        let id = if op.name() == "tensor.extract" {
            let extract = ScalarOp::Extract {
                tensor: self.tensors.tensor(operands[0])?,
                indices: self.all(&operands[1..])?,
            };
            self.body.push(element, extract)
        } else if operands.iter().any(|operand| operand.ty().is_tensor()) {
            return Err(Inexpressible::operation(op));
        } else {
            let operands = self.all(&operands)?;
            self.operation(op, element, &operands).ok_or_else(|| Inexpressible::operation(op))?
        };
        self.scalars.insert(value, id);
        Ok(id)
    }

    fn operation(&mut self, op: Operation<'m>, element: Element, operands: &[ScalarId]) -> Option<ScalarId> {
        let integer = |name| usize::try_from(op.attribute(name)?.as_integer()?).ok();
        let made = match (op.name(), operands) {
            ("arith.constant", []) => ScalarOp::Constant(constant::scalar(op.result())?),
            ("linalg.index", []) => ScalarOp::Index(integer("dim")?),
            ("arith.select", &[condition, yes, no]) => ScalarOp::Select(condition, yes, no),
            ("arith.cmpi", &[left, right]) => {
                ScalarOp::CmpI(*INT_PREDICATES.get(integer("predicate")?)?, left, right)
            }
            ("arith.cmpf", &[left, right]) => {
                ScalarOp::CmpF(*float_predicates().get(integer("predicate")?)?, left, right)
            }
            ("math.fma", &[a, b, c]) => ScalarOp::Fma(a, b, c),
            ("math.fpowi", &[base, exponent]) => return Some(self.whole_power(base, exponent)),
            ("iree_tensor_ext.dispatch.workload.ordinal", &[source]) => return Some(source),
            ("affine.apply", _) => {
                let map = op.attribute("map")?.as_affine_map()?;
                return self.affine(map.results()[0], operands.split_at(map.dimensions()));
            }
            ("arith.index_cast" | "arith.index_castui", &[source])
                if self.body.scalars[source].element == element =>
            {
                return Some(source);
            }
            _ if op.attribute("roundingmode").is_some() => return None,
            (name, &[source]) => match named(&CASTS, name) {
                Some(cast) => ScalarOp::Cast(cast, source),
                None => ScalarOp::Unary(named(&UNARY, name)?, source),
            },
            (name, &[left, right]) => ScalarOp::Binary(named(&BINARY, name)?, left, right),
            _ => return None,
        };
        Some(self.body.push(element, made))
    }

    /// A large exponent is even as a float, so the sign of an odd power comes from the integer.
    fn whole_power(&mut self, base: ScalarId, exponent: ScalarId) -> ScalarId {
        let (element, body) = (self.body.scalars[base].element, &mut self.body);
        let wide = body.push(Element::F32, ScalarOp::Cast(Cast::Float, base));
        let rounded = body.push(Element::F32, ScalarOp::Cast(Cast::SiToFp, exponent));
        let mut power = body.push(Element::F32, ScalarOp::Binary(Binary::Pow, wide, rounded));
        if !matches!(body.scalars[exponent].op, ScalarOp::Constant(..0x100_0000)) {
            let is_odd = body.push(Element::I1, ScalarOp::Cast(Cast::Signed, exponent));
            let signed = body.push(Element::F32, ScalarOp::Binary(Binary::CopySign, power, wide));
            power = body.push(Element::F32, ScalarOp::Select(is_odd, signed, power));
        }
        body.push(element, ScalarOp::Cast(Cast::Float, power))
    }

    fn affine(&mut self, expr: AffineExpr<'m>, operands: (&[ScalarId], &[ScalarId])) -> Option<ScalarId> {
        let (dimensions, symbols) = operands;
        let mut combine = |op, left, right| {
            Some(ScalarOp::Binary(op, self.affine(left, operands)?, self.affine(right, operands)?))
        };
        let made = match expr.kind() {
            AffineKind::Dimension(index) => return Some(dimensions[index]),
            AffineKind::Symbol(index) => return Some(symbols[index]),
            AffineKind::Constant(value) => ScalarOp::Constant((value as u32).into()),
            AffineKind::Add(left, right) => combine(Binary::AddI, left, right)?,
            AffineKind::Mul(left, right) => combine(Binary::MulI, left, right)?,
            AffineKind::Division => return None,
        };
        Some(self.body.push(Element::I32, made))
    }
}
