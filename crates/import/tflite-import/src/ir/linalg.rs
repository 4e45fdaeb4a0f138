//! The operations that compute a tensor from a body on its elements.

use coralnpu_mlir_text::Region;

use super::{Builder, Scalar, Subscript, Value};

/// A tensor and how the loops index it.
pub type Indexed<'b> = (Value<'b>, Vec<Subscript>);

impl Builder {
    /// A tensor that has `element` everywhere.
    pub fn filled<'b>(&'b self, shape: &[usize], element: Value<'b>) -> Value<'b> {
        self.write(|out| out.fill(&element.written(), shape))
    }

    /// Computes each element from those of `inputs`, which are broadcast as in NumPy.
    pub fn map<'b>(
        &'b self,
        inputs: &[Value<'b>],
        shape: &[usize],
        body: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> Value<'b> {
        let broadcast = |input: &Value<'b>| {
            let kept = input.shape().into_iter().rev().zip((0..shape.len()).rev());
            let (sizes, loops): (Vec<_>, Vec<_>) =
                kept.filter(|&(size, axis)| size > 1 || shape[axis] == 1).rev().unzip();
            (input.reshape(&sizes), Subscript::loops(loops))
        };
        self.generate(&inputs.iter().map(broadcast).collect::<Vec<_>>(), shape, body)
    }

    /// Computes each element from those of `inputs`. There is a loop for each dimension of `shape`.
    pub fn generate<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        shape: &[usize],
        body: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> Value<'b> {
        let mut elements: Vec<_> = inputs.iter().map(|(input, _)| self.element(input.element())).collect();
        let opened = self.out.borrow_mut().open();
        // Only the body decides the result's type.
        let result = body(&elements);
        elements.push(self.element(result.element()));
        let body = self.close(opened, &elements, "linalg.yield", &[result]);
        self.generic(inputs, self.write(|out| out.empty(shape, result.element())), 0, &body)
    }

    /// Sums `term` over `inner` more loops, which follow those of `shape`.
    pub fn sum<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        (shape, element): (&[usize], Scalar),
        inner: usize,
        term: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> Value<'b> {
        let last = inputs.len();
        self.reduce(inputs, self.filled(shape, self.integer(element, 0)), inner, |it| {
            it[last] + term(&it[..last])
        })
    }

    /// Updates `start` over `inner` more loops. The last element that `update` takes is the one that it replaces.
    pub fn reduce<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        start: Value<'b>,
        inner: usize,
        update: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> Value<'b> {
        let operands = inputs.iter().map(|(input, _)| *input).chain([start]);
        let elements: Vec<_> = operands.map(|it| self.element(it.element())).collect();
        let opened = self.out.borrow_mut().open();
        let result = update(&elements);
        self.generic(inputs, start, inner, &self.close(opened, &elements, "linalg.yield", &[result]))
    }

    fn generic<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        start: Value<'b>,
        inner: usize,
        body: &Region,
    ) -> Value<'b> {
        let tensors: Vec<_> = inputs.iter().map(|(input, _)| input.written()).collect();
        let inputs: Vec<_> = tensors.iter().zip(inputs.iter().map(|it| it.1.clone())).collect();
        let (start, outer) = (start.written(), start.shape().len());
        let outputs = [(&start, Subscript::loops(0..outer))];
        self.write(|out| out.generic(outer + inner, &inputs, &outputs, body).remove(0))
    }
}
