//! Spells `linalg.softmax` as two reductions and two maps.

use std::sync::Arc;

use coralnpu_graph::{
    AffineExpr, Binary, Body, Cast, Dispatch, Element, Indexed, Loop, ScalarId, ScalarOp, Structured,
    TensorType, Unary, Value, ValueId, ValueOp,
};

const F32: Element = Element::F32;

/// The same dispatch without a softmax. The values that it adds come last, after their users.
pub fn expand(original: &Dispatch) -> Dispatch {
    let mut dispatch = original.clone();
    for (id, value) in original.values.iter().enumerate() {
        let ValueOp::Softmax { input, dimension } = value.op else { continue };
        let mut rows = Rows { dispatch: &mut dispatch, shape: &value.ty.shape, dimension };
        let largest = rows.reduce(input, Binary::MaxNumF, f32::MIN);
        let powers = rows.map(input, largest, F32, |body, [x, largest]| {
            let below = body.push(F32, ScalarOp::Binary(Binary::SubF, x, largest));
            body.push(F32, ScalarOp::Unary(Unary::Exp, below))
        });
        let powers = rows.dispatch.push(powers.ty, powers.op);
        let total = rows.reduce(powers, Binary::AddF, 0.0);
        dispatch.values[id] = rows.map(powers, total, value.ty.element, |body, [power, total]| {
            body.push(F32, ScalarOp::Binary(Binary::DivF, power, total))
        });
    }
    dispatch
}

/// Builds ops over a tensor of `shape` and over its rows along `dimension`, computing in f32.
struct Rows<'a> {
    dispatch: &'a mut Dispatch,
    shape: &'a [usize],
    dimension: usize,
}

impl Rows<'_> {
    fn reduce(&mut self, input: ValueId, combine: Binary, start: f32) -> ValueId {
        let mut shape = self.shape.to_vec();
        shape.remove(self.dimension);
        let init = self.dispatch.push(TensorType::new(&shape, F32), ValueOp::Splat(start.to_bits().into()));
        let value = self.structured(vec![self.each(input)], self.per_row(init), true, |body, [x, total]| {
            body.push(F32, ScalarOp::Binary(combine, total, x))
        });
        self.dispatch.push(value.ty, value.op)
    }

    fn map(
        &mut self,
        input: ValueId,
        per_row: ValueId,
        element: Element,
        compute: impl FnOnce(&mut Body, [ScalarId; 2]) -> ScalarId,
    ) -> Value {
        let init = self.dispatch.push(TensorType::new(self.shape, element), ValueOp::Undefined);
        self.structured(
            vec![self.each(input), self.per_row(per_row)],
            self.each(init),
            false,
            |body, operands| {
                let result = compute(body, operands);
                body.push(element, ScalarOp::Cast(Cast::Float, result))
            },
        )
    }

    fn each(&self, value: ValueId) -> Indexed {
        let rank = self.shape.len();
        Indexed { value, map: (0..rank).map(|d| AffineExpr::dimension(d, rank)).collect() }
    }

    fn per_row(&self, value: ValueId) -> Indexed {
        let mut operand = self.each(value);
        operand.map.remove(self.dimension);
        operand
    }

    /// `compute` is given the first two operands, in f32.
    fn structured(
        &self,
        inputs: Vec<Indexed>,
        output: Indexed,
        reduces: bool,
        compute: impl FnOnce(&mut Body, [ScalarId; 2]) -> ScalarId,
    ) -> Value {
        let mut body = Body::default();
        let operands = [0, 1].map(|position| {
            let element = self.dispatch.values[inputs.get(position).unwrap_or(&output).value].ty.element;
            let argument = body.push(element, ScalarOp::Argument(position));
            if element == F32 { argument } else { body.push(F32, ScalarOp::Cast(Cast::Float, argument)) }
        });
        let result = compute(&mut body, operands);
        body.yields.push(result);
        let loops = (self.shape.iter().enumerate())
            .map(|(d, &extent)| Loop { extent, reduces: reduces && d == self.dimension })
            .collect();
        let ty = self.dispatch.values[output.value].ty.clone();
        let op = Arc::new(Structured { loops, inputs, outputs: vec![output], body });
        Value { ty, op: ValueOp::Structured { op, result: 0 } }
    }
}
