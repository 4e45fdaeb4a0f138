//! The operations that compute a tensor from a body on its elements.

use coralnpu_mlir_text::{self as text, Dtype, Subscript};

use super::constant::{Constant, advance, strides};
use super::{Builder, Fault, Result, Tensor, Value, count};

/// A tensor and how the loops index it.
pub type Indexed<'b> = (Tensor<'b>, Vec<Subscript>);

/// A constant of up to this many elements may be computed from smaller ones.
const SMALL: usize = 1 << 16;

/// The shape to which NumPy would broadcast these.
pub fn broadcast(shapes: impl IntoIterator<Item = Vec<usize>>) -> Result<Vec<usize>> {
    shapes.into_iter().try_fold(Vec::new(), |a, b| {
        let (mut long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
        for (size, &other) in long.iter_mut().rev().zip(short.iter().rev()) {
            match (*size, other) {
                (1, _) => *size = other,
                _ if other == 1 || other == *size => {}
                _ => return Err(Fault::Shapes),
            }
        }
        Ok(long)
    })
}

/// The loops of one `linalg.generic`: first one for each dimension of the result, then those that reduce.
struct Loops<'a, 'b> {
    builder: &'b Builder,
    inputs: &'a [Indexed<'b>],
    shape: &'a [usize],
    extents: Vec<usize>,
    /// The value from which a reduction starts.
    start: Option<Value<'b>>,
    /// It takes an element of each input, and then that of the result so far, if there is a start.
    body: &'a dyn Fn(&[Value<'b>]) -> Value<'b>,
}

impl Builder {
    /// Computes each element from those of `inputs`, which are broadcast to one shape.
    pub fn map<'b, const N: usize>(
        &'b self,
        inputs: [Tensor<'b>; N],
        body: impl Fn([Value<'b>; N]) -> Value<'b>,
    ) -> Tensor<'b> {
        let shape = broadcast(inputs.map(Tensor::shape)).unwrap_or_else(|_| inputs[0].shape());
        self.map_to(&inputs, &shape, |elements| body(std::array::from_fn(|index| elements[index])))
    }

    /// The same for any number of inputs, which are broadcast to `shape`.
    pub fn map_to<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        shape: &[usize],
        body: impl Fn(&[Value<'b>]) -> Value<'b>,
    ) -> Tensor<'b> {
        self.generate(&inputs.iter().map(|input| input.spread_over(shape)).collect::<Vec<_>>(), shape, body)
    }

    /// Computes each element from those of `inputs`. There is a loop for each dimension of `shape`.
    pub fn generate<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        shape: &[usize],
        body: impl Fn(&[Value<'b>]) -> Value<'b>,
    ) -> Tensor<'b> {
        Loops { builder: self, inputs, shape, extents: shape.to_vec(), start: None, body: &body }.build()
    }

    /// Updates `start` over more loops, of the extents `inner`, which follow those of `shape`. `update` takes the
    /// value so far and the inputs' elements.
    pub fn reduce<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        [shape, inner]: [&[usize]; 2],
        start: Value<'b>,
        update: impl Fn(Value<'b>, &[Value<'b>]) -> Value<'b>,
    ) -> Tensor<'b> {
        let body = |elements: &[Value<'b>]| update(elements[inputs.len()], &elements[..inputs.len()]);
        let extents = [shape, inner].concat();
        Loops { builder: self, inputs, shape, extents, start: Some(start), body: &body }.build()
    }

    /// Sums `term`, which is of the type `element`.
    pub fn sum<'b>(
        &'b self,
        inputs: &[Indexed<'b>],
        extents: [&[usize]; 2],
        element: Dtype,
        term: impl Fn(&[Value<'b>]) -> Value<'b>,
    ) -> Tensor<'b> {
        self.reduce(inputs, extents, self.integer(element, 0), |sum, elements| sum + term(elements))
    }
}

impl<'b> Tensor<'b> {
    pub fn map(self, body: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        self.builder.map([self], |[x]| body(x))
    }

    /// Converts each element as C does.
    pub fn to(self, element: Dtype) -> Self {
        if self.element() == element { self } else { self.map(|x| x.to(element)) }
    }

    /// As an input whose dimensions follow these loops.
    pub fn along(self, loops: impl IntoIterator<Item = usize>) -> Indexed<'b> {
        (self, Subscript::loops(loops))
    }

    /// As an input that is broadcast over the loops of `shape`.
    pub fn spread_over(self, shape: &[usize]) -> Indexed<'b> {
        self.builder.require(self.rank() <= shape.len(), Fault::Shapes);
        let pairs = self.shape().into_iter().rev().zip((0..shape.len()).rev());
        let (sizes, loops): (Vec<_>, Vec<_>) =
            pairs.filter(|&(size, axis)| size != 1 || shape[axis] == 1).rev().unzip();
        self.reshape(&sizes).along(loops)
    }
}

impl<'b> Loops<'_, 'b> {
    fn build(&self) -> Tensor<'b> {
        let (builder, checkpoint) = (self.builder, self.builder.checkpoint());
        builder.allows(self.shape);
        builder.require(self.inputs.iter().all(|input| self.fits(input)), Fault::Shapes);
        // An input that is the same everywhere is a number in the body.
        let element_of = |(input, _): &Indexed<'b>| {
            input.as_uniform().unwrap_or_else(|| builder.scalar_argument(input.element()))
        };
        let mut elements: Vec<_> = self.inputs.iter().map(element_of).collect();
        elements.extend(self.start.map(|start| builder.scalar_argument(start.element())));
        let opened = builder.open();
        let result = (self.body)(&elements);
        let keeps_type = self.start.is_none_or(|start| start.element() == result.element());
        let settled = match self.start {
            _ if !builder.require(keeps_type, Fault::Types) || count(self.shape) == 0 => {
                Some(result.constant(0))
            }
            Some(start) if count(&self.extents) == 0 => Some(start),
            _ => result.known().map(|_| result),
        };
        if let Some(constant) =
            settled.map(|it| builder.filled(self.shape, it)).or_else(|| self.fold(result.element()))
        {
            builder.rewind(checkpoint);
            return constant;
        }
        let is_operand = |(_, element): &(&Indexed, &Value)| element.known().is_none();
        let (operands, arguments): (Vec<_>, Vec<&Value>) =
            self.inputs.iter().zip(&elements).filter(is_operand).unzip();
        let mut arguments: Vec<_> = arguments.into_iter().map(|it| it.written()).collect();
        // Each loop takes its extent from a dimension that follows it alone.
        let has_extent =
            |&number: &usize| operands.iter().any(|(_, all)| all.contains(&Subscript::strided(number, 1)));
        let unsized_loops: Vec<_> =
            (self.shape.len()..self.extents.len()).filter(|it| !has_extent(it)).collect();
        let argument = || builder.scalar_argument(result.element()).written();
        arguments.extend((!unsized_loops.is_empty()).then(argument));
        arguments.push(self.start.and(elements.last()).map_or_else(argument, |it| it.written()));
        let body = builder.close(opened, &arguments, "linalg.yield", &[result.written()]);
        self.write(&operands, &unsized_loops, result.element(), &body)
    }

    fn write(
        &self,
        operands: &[&Indexed<'b>],
        unsized_loops: &[usize],
        element: Dtype,
        body: &text::Region,
    ) -> Tensor<'b> {
        let mut inputs: Vec<_> = operands.iter().map(|(input, all)| (input.written(), all.clone())).collect();
        let start = self.start.map(Value::written);
        self.builder.tensor(|out| {
            if !unsized_loops.is_empty() {
                let sizes: Vec<_> = unsized_loops.iter().map(|&number| self.extents[number]).collect();
                inputs.push((out.empty(&sizes, element), Subscript::loops(unsized_loops.iter().copied())));
            }
            let output = match start {
                Some(start) => out.fill(&start, self.shape),
                None => out.empty(self.shape, element),
            };
            let inputs: Vec<_> = inputs.iter().map(|(input, all)| (input, all.clone())).collect();
            let outputs = [(&output, Subscript::loops(0..self.shape.len()))];
            out.generic(self.extents.len(), &inputs, &outputs, body).remove(0)
        })
    }

    /// A dimension that follows one loop alone has its extent, and any other holds all that is read.
    fn fits(&self, (input, subscripts): &Indexed) -> bool {
        let fits = |(size, subscript): (usize, &Subscript)| match subscript.terms().collect::<Vec<_>>()[..] {
            [(number, 1)] => self.extents.get(number) == Some(&size),
            ref terms => {
                let reach = |&(number, step): &(usize, usize)| {
                    self.extents.get(number)?.saturating_sub(1).checked_mul(step)
                };
                let last = terms.iter().try_fold(0, |sum: usize, term| sum.checked_add(reach(term)?));
                last.is_some_and(|last| last < size || count(&self.extents) == 0)
            }
        };
        subscripts.len() == input.rank() && input.shape().into_iter().zip(subscripts).all(fits)
    }

    /// Runs the body at every point, if all that it reads is known, and that is neither slow nor much larger.
    fn fold(&self, element: Dtype) -> Option<Tensor<'b>> {
        let builder = self.builder;
        let constants: Vec<Constant> =
            self.inputs.iter().map(|(input, _)| input.constant()).collect::<Option<_>>()?;
        let sizes =
            self.inputs.iter().filter(|(input, _)| input.as_uniform().is_none()).map(|it| it.0.count());
        let (elements, steps) = (count(self.shape), count(&self.extents));
        let steps_left = builder
            .steps_left
            .get()
            .checked_sub(steps)
            .filter(|_| elements <= SMALL + sizes.sum::<usize>())?;
        // For each input, how far a step along each loop moves in it.
        let moves = |(input, subscripts): &Indexed| {
            let terms = subscripts.iter().zip(strides(&input.shape()));
            terms
                .flat_map(|(it, stride)| {
                    it.terms().map(move |(number, step)| (number, step * stride as usize))
                })
                .collect()
        };
        let moves: Vec<Vec<_>> = self.inputs.iter().map(moves).collect();
        let (mut bytes, mut values, mut point) = (Vec::new(), Vec::new(), vec![0; self.extents.len()]);
        let is_known = (0..elements).try_for_each(|_| {
            let last = (0..steps / elements).try_fold(self.start, |so_far, _| {
                values.clear();
                values.extend(constants.iter().zip(&moves).map(|(constant, moves)| {
                    let offset = moves.iter().map(|&(number, step)| point[number] * step).sum();
                    builder.number(constant.element, constant.get(offset))
                }));
                values.extend(so_far);
                builder.point.borrow_mut().get_or_insert_default().clone_from(&point);
                advance(&mut point, &self.extents);
                Some((self.body)(&values)).filter(|it| it.known().is_some()).map(Some)
            })??;
            bytes.extend(last.known()?.bytes(element));
            Some(())
        });
        builder.point.take();
        is_known?;
        builder.steps_left.set(steps_left);
        Some(builder.constant(self.shape, element, &bytes))
    }
}
