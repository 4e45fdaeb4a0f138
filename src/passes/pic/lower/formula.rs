//! Formulas for the elements of a tensor. Nothing is built until one is stored, so a chain of ops is one loop.

use std::collections::HashMap;

use coralnpu_mlir::{Type, Value};

use super::builder::{Builder, Tensor};
use crate::tensors::{Dim, is_static};

/// On its own, IREE gives rows of bytes of a dynamic length vectors of four, with a mask on each.
const WIDE_VECTORS: &str = "#iree_codegen.compilation_info<\
    lowering_config = #iree_cpu.lowering_config<distribution = [16, 0], vector_common_parallel = [1, 32]>, \
    translation_info = #iree_codegen.translation_info<\
        pipeline = #iree_cpu.pipeline<DoubleTilingExpert>, {enable_loop_peeling}>>";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Formula(usize);

/// Which element of a tensor a formula reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Same,
    /// The same, of a reduction, which IREE will fuse with the formula and schedule itself.
    Total,
    /// Of a single row.
    Column,
}

enum Node<'m> {
    Read(Value<'m>, Read),
    Scalar(Value<'m>),
    Op(&'static str, Vec<Formula>),
}

/// Each node comes after its operands.
#[derive(Default)]
pub struct Formulas<'m>(Vec<(Node<'m>, Type<'m>)>);

fn bits(ty: Type<'_>) -> u32 {
    ty.scalar().map_or(0, |it| it.stored().bits())
}

impl<'m> Formulas<'m> {
    fn add(&mut self, node: Node<'m>, ty: Type<'m>) -> Formula {
        self.0.push((node, ty));
        Formula(self.0.len() - 1)
    }

    pub fn ty(&self, formula: Formula) -> Type<'m> {
        self.0[formula.0].1
    }

    pub fn read(&mut self, tensor: Value<'m>, read: Read) -> Formula {
        self.add(Node::Read(tensor, read), tensor.ty().element())
    }

    pub fn scalar(&mut self, value: Value<'m>) -> Formula {
        self.add(Node::Scalar(value), value.ty())
    }

    pub fn cast(&mut self, name: &'static str, a: Formula, ty: Type<'m>) -> Formula {
        if self.ty(a) == ty { a } else { self.add(Node::Op(name, vec![a]), ty) }
    }

    /// Changes the width of an integer. A byte is unsigned, and any other signed.
    pub fn resize(&mut self, a: Formula, ty: Type<'m>) -> Formula {
        let name = match bits(self.ty(a)) {
            from if from > bits(ty) => "arith.trunci",
            8 => "arith.extui",
            _ => "arith.extsi",
        };
        self.cast(name, a, ty)
    }

    pub fn binary(&mut self, name: &'static str, a: Formula, b: Formula) -> Formula {
        self.add(Node::Op(name, vec![a, b]), self.ty(a))
    }

    /// The same, with a constant.
    pub fn with(&mut self, at: Builder<'m>, name: &'static str, a: Formula, constant: i64) -> Formula {
        let constant = self.scalar(at.number(constant, self.ty(a)));
        self.binary(name, a, constant)
    }

    /// Computes every element.
    pub fn store(&self, at: Builder<'m>, formula: Formula, shape: &[Dim<'m>]) -> Tensor<'m> {
        let nodes = self.needed_for(formula);
        let mut reads: Vec<(Value, Read)> = Vec::new();
        for node in &nodes {
            if let Node::Read(tensor, read) = self.0[node.0].0
                && !reads.contains(&(tensor, read))
            {
                reads.push((tensor, read));
            }
        }
        let subscripts = |read| if read == Read::Column { "x" } else { "y, x" };
        let inputs: Vec<_> = reads.iter().map(|&(tensor, read)| (tensor, subscripts(read))).collect();
        let stored = at.generic(&inputs, at.empty(self.ty(formula), shape), &[], |body, elements| {
            let mut values = HashMap::new();
            for &node in &nodes {
                let value = match &self.0[node.0] {
                    &(Node::Read(tensor, read), _) => {
                        elements[reads.iter().position(|&it| it == (tensor, read)).expect("it is listed")]
                    }
                    &(Node::Scalar(value), _) => value,
                    (Node::Op(name, operands), ty) => {
                        body.op(name, &operands.iter().map(|it| values[it]).collect::<Vec<_>>(), *ty)
                    }
                };
                values.insert(node, value);
            }
            values[&formula]
        });
        if !is_static(shape) && reads.iter().all(|&(_, read)| read != Read::Total) {
            stored
                .producer()
                .expect("it is a result")
                .set_attribute("compilation_info", at.parse(WIDE_VECTORS));
        }
        Tensor::new(stored, shape)
    }

    /// The nodes that a formula depends on, in order.
    fn needed_for(&self, formula: Formula) -> Vec<Formula> {
        let mut is_needed = vec![false; formula.0];
        is_needed.push(true);
        for index in (0..=formula.0).rev() {
            if let (true, Node::Op(_, operands)) = (is_needed[index], &self.0[index].0) {
                operands.iter().for_each(|operand| is_needed[operand.0] = true);
            }
        }
        (0..=formula.0).filter(|&index| is_needed[index]).map(Formula).collect()
    }
}
