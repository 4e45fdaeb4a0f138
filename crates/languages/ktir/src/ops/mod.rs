//! Every operation that the reader knows, with its behaviour and its cost class. A new one is a row in [`table`].

mod call;
mod table;

use std::fmt;
use std::sync::LazyLock;

pub use call::{FLOAT_PREDICATES, INTEGER_PREDICATES};
use rustc_hash::FxHashMap;
pub use table::OPS;

use crate::ir::{Dtype, Type};
use crate::read::{Parsed, Reader};
use crate::tensor::{Data, Tensor};

/// How the latency model prices an op. The ops in its regions are priced by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    Free,
    Float,
    Transcendental,
    Integer,
    Matmul,
    Memory,
    Communication,
}

pub struct Definition {
    pub name: &'static str,
    pub cost: Cost,
    pub(crate) form: Form,
}

pub(crate) enum Form {
    /// It computes each element from the same element of its operands.
    Elementwise(Signature, Kernel),
    /// Another name of an elementwise op.
    Alias(&'static str),
    /// A named `linalg` op that is one of these elementwise ops, on floats and on integers.
    Named(&'static str, Option<&'static str>),
    /// The function reads it into one of the kinds that the interpreter executes.
    Other(for<'a> fn(&mut Reader<'a>) -> crate::Result<Parsed>),
}

type Kernel = fn(&call::Call) -> Result<Data, &'static str>;

/// The types that an elementwise op takes and gives.
#[derive(Clone, Copy)]
pub enum Signature {
    /// So many floats of one type give another.
    Floats(usize),
    Integers(usize),
    CompareFloats,
    CompareIntegers,
    Select,
    /// The function tells whether it converts from one type to the other.
    Cast(fn(Dtype, Dtype) -> bool),
}

/// An elementwise op.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    definition: &'static Definition,
    /// For a comparison, the position in [`FLOAT_PREDICATES`] or [`INTEGER_PREDICATES`].
    pub predicate: usize,
}

pub fn find(name: &str) -> Option<&'static Definition> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Definition>> =
        LazyLock::new(|| OPS.iter().map(|definition| (definition.name, definition)).collect());
    BY_NAME.get(name).copied()
}

impl fmt::Debug for Definition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

impl Signature {
    pub fn arity(self) -> usize {
        match self {
            Self::Floats(count) | Self::Integers(count) => count,
            Self::CompareFloats | Self::CompareIntegers => 2,
            Self::Select => 3,
            Self::Cast(_) => 1,
        }
    }

    pub fn predicates(self) -> &'static [&'static str] {
        match self {
            Self::CompareFloats => &FLOAT_PREDICATES,
            Self::CompareIntegers => &INTEGER_PREDICATES,
            _ => &[],
        }
    }
}

impl Scalar {
    pub fn find(name: &str) -> Option<Self> {
        let definition = find(name)?;
        match definition.form {
            Form::Elementwise(..) => Some(Self { definition, predicate: 0 }),
            Form::Alias(other) => Self::find(other),
            _ => None,
        }
    }

    /// An op that the table is known to have.
    pub fn named(name: &str) -> Self {
        Self::find(name).expect("the table has the op")
    }

    /// `arith.cmpi` with one of [`INTEGER_PREDICATES`].
    pub fn comparison(predicate: &str) -> Self {
        let predicate = INTEGER_PREDICATES.iter().position(|it| *it == predicate);
        Self { predicate: predicate.expect("the predicate exists"), ..Self::named("arith.cmpi") }
    }

    pub fn definition(self) -> &'static Definition {
        self.definition
    }

    pub fn name(self) -> &'static str {
        self.definition.name
    }

    fn parts(self) -> (Signature, Kernel) {
        let Form::Elementwise(signature, kernel) = self.definition.form else { unreachable!("see `find`") };
        (signature, kernel)
    }

    pub fn signature(self) -> Signature {
        self.parts().0
    }

    /// The result for operands that broadcast to one shape. `from` is the element type of the last of them.
    pub fn apply(self, operands: &[&Tensor], from: Dtype, to: Dtype) -> Result<Tensor, &'static str> {
        let (kernel, predicate) = (self.parts().1, self.predicate);
        if operands.iter().all(|operand| operand.shape == operands[0].shape) {
            let data = kernel(&call::Call { operands, from, to, predicate })?;
            return Ok(Tensor { shape: operands[0].shape.clone(), data });
        }
        let shape = Tensor::common_shape(operands.iter().copied());
        let repeated: Vec<_> = operands.iter().map(|operand| operand.broadcast(&shape)).collect();
        self.apply(&repeated.iter().collect::<Vec<_>>(), from, to)
    }

    /// The value that changes nothing, if the op is associative and commutative.
    pub fn identity(self, element: Dtype) -> Option<Tensor> {
        let least = i64::MIN >> (64 - element.bits());
        Some(match self.name() {
            "arith.addf" => Tensor::float(element, -0.0),
            "arith.mulf" => Tensor::float(element, 1.0),
            "arith.maximumf" => Tensor::float(element, f32::NEG_INFINITY),
            "arith.minimumf" => Tensor::float(element, f32::INFINITY),
            "arith.maxnumf" | "arith.minnumf" => Tensor::float(element, f32::NAN),
            "arith.addi" | "arith.ori" | "arith.xori" | "arith.maxui" => Tensor::integer(0),
            "arith.muli" => Tensor::integer(element.wrap(1)),
            "arith.andi" | "arith.minui" => Tensor::integer(-1),
            "arith.maxsi" => Tensor::integer(least),
            "arith.minsi" => Tensor::integer(!least),
            _ => return None,
        })
    }

    /// The op that MLIR has for these types: its `arith.convertf` is only for floats of one width.
    pub fn between(self, from: Dtype, to: Dtype) -> Self {
        match self.name() {
            "arith.convertf" if from.bits() < to.bits() => Self::named("arith.extf"),
            "arith.convertf" if from.bits() > to.bits() => Self::named("arith.truncf"),
            "arith.convertf" if from == to => Self::named("arith.bitcast"),
            _ => self,
        }
    }

    /// The op in MLIR's syntax, after the `=`. `types` are those of the first operand, the last and the result.
    pub fn text(self, operands: impl fmt::Display, [first, last, result]: [&Type; 3]) -> String {
        let name = self.name();
        match self.signature() {
            Signature::Cast(_) => format!("{name} {operands} : {first} to {result}"),
            Signature::Select if first.is_tensor() => format!("{name} {operands} : {first}, {result}"),
            signature => match signature.predicates().get(self.predicate) {
                Some(predicate) => format!("{name} {predicate}, {operands} : {last}"),
                None => format!("{name} {operands} : {last}"),
            },
        }
    }
}
