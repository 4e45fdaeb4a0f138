//! Writes updates into a tensor at indices that are data. Each element looks at every update that could be for it, so
//! that all are independent.

use crate::{Compare, Dtype, Fault, Result, Tensor, Value};

/// Updates for `[outer, length, inner]`.
#[derive(Clone, Copy)]
pub struct Updates<'b> {
    /// `[outer, number, inner]`
    pub values: Tensor<'b>,
    /// The i32 index along `length` of each, or one for all of `inner`. One that is outside is left out.
    pub places: Tensor<'b>,
    pub length: usize,
}

impl<'b> Updates<'b> {
    /// Combines the values for each element. `start` changes no value that it is combined with.
    pub fn combined(
        self,
        start: Value<'b>,
        combine: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Result<Tensor<'b>> {
        let (builder, [outer, number, inner]) = (start.builder(), self.values.dimensions()?);
        let places = match self.places.dimensions()? {
            [_, _, 1] => self.places.reshape(&[outer, number]).along([0, 3]),
            _ => self.places.along([0, 3, 2]),
        };
        let (inputs, shape) = ([places, self.values.along([0, 3, 2])], [outer, self.length, inner]);
        Ok(builder.reduce(&inputs, [&shape, &[number]], start, |so_far, it| {
            combine(so_far, it[0].is(Compare::Equal, builder.position(1)).select(it[1], start))
        }))
    }

    /// `x`, with the last update for each element that has one.
    pub fn replace(self, x: Tensor<'b>) -> Result<Tensor<'b>> {
        let builder = x.builder();
        if x.rank() != 3 {
            return Err(Fault::Shapes);
        } else if self.values.count() == 0 {
            return Ok(x);
        }
        let numbers = builder.generate(&[], &self.places.shape(), |_| builder.position(1));
        let last = Self { values: numbers, ..self }.combined(builder.integer(Dtype::I32, -1), Value::max)?;
        Ok(builder.map([x, last], |[old, last]| {
            let new = self.values.at(&[builder.position(0), last.max(0), builder.position(2)]);
            last.is(Compare::Less, 0).select(old, new)
        }))
    }
}
