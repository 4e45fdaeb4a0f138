//! The builder of functions, and the limits of what it takes.

mod constant;
mod control;
mod generic;
mod number;
mod op;
pub mod padded;
mod rearrange;
mod tensor;
mod value;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use coralnpu_mlir_text::syntax::{commas, quoted};
use coralnpu_mlir_text::{self as text, Dtype, Region, Type};

use self::constant::Constant;
pub use self::control::Global;
pub use self::generic::{Indexed, broadcast};
pub use self::number::Function;
pub use self::op::Op;
pub use self::rearrange::Run;
use self::tensor::Node;
pub use self::tensor::Tensor;
pub use self::value::{Compare, Value};

/// Of a tensor, where a dimension of size 0 counts as 1. So no product of its sizes overflows.
pub const MAX_ELEMENTS: usize = 1 << 30;
pub const MAX_RANK: usize = 32;

/// What constants and text may take beyond the share of the file. Both repeat what it may hold only once.
const SPARE_BYTES: usize = 256 << 20;

/// A file of int4 weights unfolds to int8, to floats, to another layout and to two digits a byte.
const BYTES_PER_FILE_BYTE: usize = 48;

/// Each run of a body on constants takes about 50 ns.
const SPARE_STEPS: usize = 1 << 24;

/// Why a layer cannot be written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the shapes of its tensors do not fit together")]
    Shapes,
    #[error("the types of its tensors do not fit together")]
    Types,
    #[error(
        "it has a tensor of the shape {0:?}, past the limit of {MAX_ELEMENTS} elements or {MAX_RANK} dimensions"
    )]
    LargeTensor(Vec<usize>),
    #[error("the model's constants unfold past the limit of {} MiB", SPARE_BYTES >> 20)]
    Unfolds,
    /// The model breaks a rule of its format.
    #[error("{0}")]
    Invalid(String),
    /// The model may be right, but has no lowering.
    #[error("{0}")]
    Unsupported(String),
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub fn invalid(cause: impl Into<String>) -> Self {
        Self::Invalid(cause.into())
    }

    pub fn unsupported(cause: impl Into<String>) -> Self {
        Self::Unsupported(cause.into())
    }
}

/// The elements of a tensor of this shape. Saturates.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

pub struct Builder {
    out: RefCell<text::Builder>,
    layer: RefCell<String>,
    scalars: RefCell<Vec<text::Value>>,
    tensors: RefCell<Vec<Node>>,
    /// The constants that are written already, by their shape and contents.
    constants: RefCell<HashMap<(Vec<usize>, Constant), text::Value>>,
    /// By the position of the padded tensor.
    paddings: RefCell<HashMap<usize, rearrange::Padding>>,
    /// While a body is run on constants, the position along each loop.
    point: RefCell<Option<Vec<usize>>>,
    fault: RefCell<Option<Fault>>,
    bytes_left: Cell<usize>,
    steps_left: Cell<usize>,
}

/// What the elements of an argument or a result are to the caller.
#[derive(Clone, Copy)]
pub enum Seen {
    Plain,
    Unsigned,
    /// Each i64 is two floats.
    Complex,
    /// Each i16 has the bits of a bf16.
    Bfloat,
}

impl Seen {
    /// The type of an argument or a result, with its attributes.
    fn declared(self, shape: &[usize], element: Dtype) -> String {
        let ty = text::syntax::tensor_type(shape, element);
        let seen = match self {
            Self::Plain => return ty.to_string(),
            Self::Unsigned => format!("u{element}"),
            Self::Complex => "complex<f32>".to_owned(),
            Self::Bfloat => "bf16".to_owned(),
        };
        format!("{ty} {{iree.abi.encoding = {}}}", text::syntax::tensor_type(shape, seen))
    }
}

fn attributes(reflection: &[(&str, String)]) -> String {
    let entries = reflection.iter().map(|(key, value)| format!("{key} = {}", quoted(value)));
    format!("attributes {{iree.reflection = {{{}}}}}", commas(entries))
}

/// A point to which the builder can go back.
#[derive(Clone, Copy)]
pub struct Checkpoint(text::Mark);

impl Builder {
    /// For a model of `file_bytes`, by which its limits grow.
    pub fn new(file_bytes: usize) -> Self {
        Self {
            out: RefCell::default(),
            layer: RefCell::default(),
            scalars: RefCell::default(),
            tensors: RefCell::default(),
            constants: RefCell::default(),
            paddings: RefCell::default(),
            point: RefCell::default(),
            fault: RefCell::default(),
            bytes_left: (SPARE_BYTES + BYTES_PER_FILE_BYTE * file_bytes).into(),
            steps_left: (SPARE_STEPS + 8 * file_bytes).into(),
        }
    }

    /// The operations that follow belong to this layer.
    pub fn start_layer(&self, name: &str) {
        self.out.borrow_mut().locate(quoted(name));
        self.layer.replace(name.into());
    }

    pub fn layer(&self) -> String {
        self.layer.borrow().clone()
    }

    /// What `write` adds belongs to earlier layers, which left it unwritten.
    pub fn for_layers<T>(&self, names: &[String], write: impl FnOnce() -> T) -> T {
        let names = Vec::from_iter(names.iter().map(|name| quoted(name).to_string()));
        self.out.borrow_mut().locate(format_args!("fused[{}]", names.join(", ")));
        let written = write();
        self.start_layer(&self.layer());
        written
    }

    /// Takes the first fault since the last call.
    pub fn check(&self) -> Result<()> {
        self.spend(0);
        self.fault.take().map_or(Ok(()), Err)
    }

    /// A tensor for [`Self::function`] or a region to take.
    pub fn argument(&self, shape: &[usize], element: Dtype) -> Tensor<'_> {
        self.allows(shape);
        self.tensor(|out| out.argument(Type::tensor(shape, element)))
    }

    /// All that was built since the last function. The module keeps the strings of `reflection`.
    pub fn function(
        &self,
        name: &str,
        arguments: &[(Tensor, Seen)],
        results: &[(Tensor, Seen)],
        reflection: &[(&str, String)],
    ) -> String {
        let declared = |&(tensor, seen): &(Tensor, Seen)| seen.declared(&tensor.shape(), tensor.element());
        let head = format!(
            "@{}({}) -> ({}) {}",
            quoted(name),
            commas(arguments.iter().map(|it| format!("{}: {}", it.0.written(), declared(it)))),
            commas(results.iter().map(declared)),
            attributes(reflection)
        );
        self.finish(head, &results.iter().map(|it| it.0).collect::<Vec<_>>())
    }

    fn finish(&self, head: String, results: &[Tensor]) -> String {
        let values: Vec<_> = results.iter().map(|result| result.written()).collect();
        let function = self.out.borrow_mut().function_with(head, &values);
        self.constants.borrow_mut().clear();
        self.spend(function.len());
        function
    }

    /// Drops all that was built since the last function.
    pub fn abandon(&self) {
        self.function("", &[], &[], &[]);
        self.fault.take();
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.out.borrow().mark())
    }

    /// Drops the operations since `checkpoint`. Of their results, only constants may still be used.
    pub fn rewind(&self, checkpoint: Checkpoint) {
        self.out.borrow_mut().rewind(checkpoint.0);
    }

    fn fail(&self, fault: Fault) {
        self.fault.borrow_mut().get_or_insert(fault);
    }

    /// Records `fault` unless `holds`. Tells whether there is still no fault.
    fn require(&self, holds: bool, fault: Fault) -> bool {
        if !holds {
            self.fail(fault);
        }
        self.fault.borrow().is_none()
    }

    fn allows(&self, shape: &[usize]) -> bool {
        let elements = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1)));
        if elements > MAX_ELEMENTS || shape.len() > MAX_RANK {
            self.fail(Fault::LargeTensor(shape.iter().copied().take(MAX_RANK + 1).collect()));
        }
        self.fault.borrow().is_none()
    }

    /// Counts `bytes` against the limit, before they are allocated. Tells whether there is still no fault.
    pub fn spend(&self, bytes: usize) -> bool {
        self.bytes_left.set(self.bytes_left.get().saturating_sub(bytes));
        self.require(self.bytes_left.get() > self.out.borrow().bytes(), Fault::Unfolds)
    }

    fn open(&self) -> text::Mark {
        self.out.borrow_mut().open()
    }

    fn close(
        &self,
        opened: text::Mark,
        arguments: &[text::Value],
        terminator: &str,
        yields: &[text::Value],
    ) -> Region {
        self.out.borrow_mut().close(opened, arguments, terminator, yields)
    }
}
