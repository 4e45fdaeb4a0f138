//! Builds operations on tensors whose sizes may be static or dynamic.

use coralnpu_math::Builder;
use coralnpu_mlir::{AffineMap, Attribute, Operation, Type, Value};

use crate::scalars::Before;

/// An integer that is known now, or an `index` value.
#[derive(Clone, Copy, PartialEq)]
pub enum Dim<'m> {
    Static(i64),
    Dynamic(Value<'m>),
}

impl Dim<'_> {
    pub fn known(self) -> Option<i64> {
        if let Self::Static(size) = self { Some(size) } else { None }
    }
}

pub fn is_static(shape: &[Dim<'_>]) -> bool {
    shape.iter().all(|dim| dim.known().is_some())
}

/// The entries that an operation takes as operands.
pub fn dynamic<'m>(dims: &[Dim<'m>]) -> Vec<Value<'m>> {
    dims.iter().filter_map(|dim| if let Dim::Dynamic(value) = dim { Some(*value) } else { None }).collect()
}

pub fn tensor_type<'m>(element: Type<'m>, shape: &[Dim<'m>]) -> Type<'m> {
    element.tensor_with(shape.iter().map(|dim| dim.known().map(|size| size as usize)))
}

impl<'m> Before<'m> {
    /// IREE elides a plain copy, so this one chooses by conditions that it cannot see. It takes two, since a
    /// choice between equal constants is folded.
    pub fn lasting_copy(&self, tensor: Value<'m>) -> Value<'m> {
        let (context, element, shape) = (self.context(), tensor.ty().element(), self.shape(tensor));
        let [inner, outer] =
            [(); 2].map(|()| self.barrier(self.constant(context.bool(true), context.integer_type(1))));
        let (maps, reduces) = ([context.identity_map(shape.len()); 2], vec![false; shape.len()]);
        self.generic(&[tensor], self.empty(element, &shape), &maps, &reduces, |body, elements| {
            body.select(
                outer,
                body.select(inner, elements[0], body.number(0, element)),
                body.number(1, element),
            )
        })
    }

    pub fn dimension(&self, tensor: Value<'m>, axis: usize) -> Value<'m> {
        self.op("tensor.dim", &[tensor, self.index(axis)], self.context().index_type())
    }

    pub fn shape(&self, tensor: Value<'m>) -> Vec<Dim<'m>> {
        let dim = |(axis, size): (usize, Option<usize>)| match size {
            Some(size) => Dim::Static(size as i64),
            None => Dim::Dynamic(self.dimension(tensor, axis)),
        };
        tensor.ty().dimensions().into_iter().enumerate().map(dim).collect()
    }

    pub fn extract(&self, tensor: Value<'m>, indices: &[Value<'m>]) -> Value<'m> {
        self.op("tensor.extract", &[&[tensor], indices].concat(), tensor.ty().element())
    }

    pub fn empty(&self, element: Type<'m>, shape: &[Dim<'m>]) -> Value<'m> {
        self.op("tensor.empty", &dynamic(shape), tensor_type(element, shape))
    }

    pub fn fill(&self, value: Value<'m>, shape: &[Dim<'m>]) -> Value<'m> {
        let empty = self.empty(value.ty(), shape);
        let fill = self.start("linalg.fill").operand_groups(&[&[value], &[empty]]).region(&[value.ty(); 2]);
        self.with_body(self.finish(fill, empty.ty()), "linalg.yield", |_, arguments| arguments[0])
    }

    pub fn slice(&self, source: Value<'m>, offsets: &[Dim<'m>], shape: &[Dim<'m>]) -> Value<'m> {
        let slice = (self.start("tensor.extract_slice"))
            .operand_groups(&[&[source], &dynamic(offsets), &dynamic(shape), &[]])
            .attribute("static_offsets", self.statics(offsets))
            .attribute("static_sizes", self.statics(shape))
            .attribute("static_strides", self.statics(&vec![Dim::Static(1); shape.len()]));
        self.finish(slice, tensor_type(source.ty().element(), shape))
    }

    /// `shape` is that of the result.
    pub fn pad(
        &self,
        source: Value<'m>,
        [low, high]: [&[Dim<'m>]; 2],
        fill: Value<'m>,
        shape: &[Dim<'m>],
    ) -> Value<'m> {
        let pad = (self.start("tensor.pad"))
            .operand_groups(&[&[source], &dynamic(low), &dynamic(high)])
            .attribute("static_low", self.statics(low))
            .attribute("static_high", self.statics(high))
            .region(&vec![self.context().index_type(); shape.len()]);
        self.with_body(self.finish(pad, tensor_type(fill.ty(), shape)), "tensor.yield", |_, _| fill)
    }

    /// A `linalg.generic` with one result. `body` gets an element of each input, and last that of the output.
    pub fn generic(
        &self,
        inputs: &[Value<'m>],
        output: Value<'m>,
        maps: &[AffineMap<'m>],
        reduces: &[bool],
        body: impl FnOnce(Self, &[Value<'m>]) -> Value<'m>,
    ) -> Value<'m> {
        let context = self.context();
        let iterator = |&reduces: &bool| {
            let kind = if reduces { "reduction" } else { "parallel" };
            context.parse_attribute(&format!("#linalg.iterator_type<{kind}>")).expect("IREE has linalg")
        };
        let elements: Vec<_> = inputs.iter().chain([&output]).map(|it| it.ty().element()).collect();
        let generic = (self.start("linalg.generic"))
            .operand_groups(&[inputs, &[output]])
            .attribute("indexing_maps", context.array(maps.iter().map(|map| map.to_attribute())))
            .attribute("iterator_types", context.array(reduces.iter().map(iterator)))
            .region(&elements);
        self.with_body(self.finish(generic, output.ty()), "linalg.yield", body)
    }

    /// A new tensor, of which `body` computes each element from its indices.
    pub fn tabulate(
        &self,
        element: Type<'m>,
        shape: &[Dim<'m>],
        body: impl FnOnce(Self, &[Value<'m>]) -> Value<'m>,
    ) -> Value<'m> {
        let (rank, empty) = (shape.len(), self.empty(element, shape));
        self.generic(&[], empty, &[self.context().identity_map(rank)], &vec![false; rank], |inside, _| {
            body(inside, &(0..rank).map(|axis| inside.loop_index(axis)).collect::<Vec<_>>())
        })
    }

    pub fn loop_index(&self, axis: usize) -> Value<'m> {
        let index = self.start("linalg.index").attribute("dim", self.context().i64(axis as i64));
        self.finish(index, self.context().index_type())
    }

    pub fn statics(&self, dims: &[Dim<'m>]) -> Attribute<'m> {
        self.context().static_entries(dims.iter().map(|dim| dim.known()))
    }

    /// Fills the empty region of the operation behind `result`, and gives `result` back.
    fn with_body(
        &self,
        result: Value<'m>,
        terminator: &'static str,
        body: impl FnOnce(Self, &[Value<'m>]) -> Value<'m>,
    ) -> Value<'m> {
        let block = result.producer().and_then(Operation::body).expect("the operation has a region");
        let end = self.start(terminator).append_to(block);
        end.set_operands(&[body(Self(end), &block.arguments())]);
        result
    }
}
