//! Writes a function as MLIR that an IREE with the dialect of `tablegen/KTDP.td` parses: `ktdp` ops are generic,
//! and each op has its place in the source.

mod ktdp;

use std::fmt::Write;

use coralnpu_mlir_text::syntax::{commas, dense_bytes, generic_attributes, quoted, tensor_type};

use crate::Position;
use crate::ir::{Binding, Block, Dtype, Function, Kind, Op, Slice, Structured, Type, ValueId};
use crate::tensor::Tensor;

/// Stands for an operand in a list of integers, as it does in MLIR.
pub const DYNAMIC: i64 = i64::MIN;

/// `memref.subview` needs layouts in its types, which a `ktdp` view does not have.
pub const SUBVIEW: &str = "ktdp.subview";

fn location(file: &str, position: Position) -> String {
    format!("loc({}:{position})", quoted(file))
}

/// The attribute of `arith.constant`, with its type.
pub fn constant(value: &Tensor, ty: &Type) -> String {
    let (element, bits) = (ty.element(), value.bits(ty.element()));
    let literal = |bits: u64| match element {
        Dtype::I1 => (bits != 0).to_string(),
        _ if element.is_float() => format!("0x{bits:X}"),
        _ => element.wrap(bits as i64).to_string(),
    };
    if !ty.is_tensor() {
        return literal(bits[0]) + &if element == Dtype::I1 { String::new() } else { format!(" : {ty}") };
    }
    if bits.iter().all(|&it| it == bits[0]) {
        return format!("dense<{}> : {ty}", literal(bits[0]));
    }
    let size = element.bytes();
    format!("{} : {ty}", dense_bytes(bits.iter().flat_map(|it| it.to_le_bytes().into_iter().take(size))))
}

fn type_text(ty: &Type) -> String {
    match ty {
        Type::Tile(shape) => format!("!ktdp.access_tile<{}>", tensor_type(shape, Dtype::Index)),
        Type::Future(partial, groups) => format!("!ktdp.tile_future<{partial}, {groups}>"),
        _ => ty.to_string(),
    }
}

fn names(values: &[ValueId]) -> String {
    commas(values.iter().map(|value| format!("%{value:?}"))).to_string()
}

fn slice_text(slice: &Slice, dynamic: &[ValueId]) -> String {
    let lists = slice.resolve(|it| it.to_string(), dynamic.iter().map(|&value| names(&[value])));
    lists.map(|list| format!("[{}]", commas(list))).join(" ")
}

struct Printer<'k> {
    function: &'k Function,
    file: &'k str,
}

/// `file` is the name that locations give.
pub fn print(function: &Function, file: &str) -> String {
    let printer = Printer { function, file };
    let parameter = |(&value, binding): (&ValueId, &Option<Binding>)| {
        let ty = function.ty(value);
        let binding = match binding {
            Some(Binding::Scalar(scalar)) => {
                format!(", ktdp.bits = {} : i64", scalar.bits(ty.element())[0] as i64)
            }
            Some(Binding::Array(shape, element)) => {
                format!(", ktdp.array = {}", tensor_type(shape, element))
            }
            None => String::new(),
        };
        format!("%{value:?}: {ty} {{ktdp.name = {}{binding}}}", quoted(&function.values[value].name))
    };
    format!(
        "func.func @{}({}) attributes {{grid = [{}]}} {{\n{}}} {}\n",
        quoted(&function.name),
        commas(function.body.arguments.iter().zip(&function.bindings).map(parameter)),
        commas(function.grid),
        printer.block(&function.body, "return"),
        location(file, function.position),
    )
}

impl Printer<'_> {
    fn types(&self, values: &[ValueId]) -> String {
        commas(values.iter().map(|&value| type_text(self.function.ty(value)))).to_string()
    }

    fn typed(&self, values: &[ValueId]) -> String {
        if values.is_empty() { String::new() } else { format!("{} : {}", names(values), self.types(values)) }
    }

    fn parameters(&self, block: &Block) -> String {
        commas(block.arguments.chunks(1).map(|argument| self.typed(argument))).to_string()
    }

    fn block(&self, block: &Block, end: &str) -> String {
        let mut text = String::new();
        for op in &block.ops {
            let mut casts = String::new();
            let (body, at) = (self.op(op, &mut casts), location(self.file, op.position));
            let results = if op.results.is_empty() { String::new() } else { names(&op.results) + " = " };
            _ = writeln!(text, "{casts}{results}{body} {at}");
        }
        if end.starts_with("ktdp.") {
            text + &format!("\"{end}\"({}) : ({}) -> ()\n", names(&block.yields), self.types(&block.yields))
        } else {
            text + &format!("{end} {}\n", self.typed(&block.yields))
        }
    }

    fn op(&self, op: &Op, casts: &mut String) -> String {
        let (operands, result) = (&op.operands[..], self.types(&op.results));
        let [first, second] = [0, 1].map(|index| operands.get(index..=index).unwrap_or_default());
        let ty = |values: &[ValueId], index: usize| self.function.ty(values[index]);
        match &op.kind {
            Kind::Constant(value) => format!("arith.constant {}", constant(value, ty(&op.results, 0))),
            Kind::Elementwise(scalar) => {
                let own = &operands[..scalar.signature().arity()];
                let types = [ty(own, 0), ty(own, own.len() - 1), ty(&op.results, 0)];
                scalar.between(types[1].element(), types[2].element()).text(names(own), types)
            }
            Kind::Empty => format!("tensor.empty() : {result}"),
            Kind::Splat => format!("tensor.splat {} : {result}", names(operands)),
            Kind::Reshape => self.reshape(op, casts),
            Kind::FromElements => format!("tensor.from_elements {} : {result}", names(operands)),
            Kind::Extract => {
                format!("tensor.extract {}[{}] : {}", names(first), names(&operands[1..]), self.types(first))
            }
            Kind::Insert => format!(
                "tensor.insert {} into {}[{}] : {result}",
                names(first),
                names(second),
                names(&operands[2..])
            ),
            Kind::ExtractSlice(slice) => {
                let slice = slice_text(slice, &operands[1..]);
                format!("tensor.extract_slice {}{slice} : {} to {result}", names(first), self.types(first))
            }
            Kind::InsertSlice { slice, .. } => {
                let (slice, part) = (slice_text(slice, &operands[2..]), self.types(first));
                format!(
                    "tensor.insert_slice {} into {}{slice} : {part} into {result}",
                    names(first),
                    names(second)
                )
            }
            Kind::Structured(this) => self.structured(op, this),
            Kind::LoopIndex { dimension, .. } => format!("linalg.index {dimension} : index"),
            Kind::Matmul => {
                let (inputs, output) = (self.typed(&operands[..2]), self.typed(&operands[2..]));
                format!("{} ins({inputs}) outs({output}) -> {result}", op.definition.name)
            }
            Kind::For(body) => self.for_loop(op, body),
            Kind::If(branches) => {
                let [then, otherwise] = branches.each_ref().map(|block| self.block(block, "scf.yield"));
                format!("scf.if {} -> ({result}) {{\n{then}}} else {{\n{otherwise}}}", names(first))
            }
            _ => self.ktdp(op, casts),
        }
    }

    fn reshape(&self, op: &Op, casts: &mut String) -> String {
        let (source, result) = (&op.operands[..1], self.function.ty(op.results[0]));
        let (name, from, shape) = (names(source), self.function.ty(source[0]), result.shape());
        match (from.rank(), shape.len()) {
            (0, 0) => format!("linalg.copy ins({0}) outs({0}) -> {result}", self.typed(source)),
            (_, 0) => format!("tensor.collapse_shape {name} [] : {from} into {result}"),
            (_, rank) => {
                let (sizes, ty) =
                    (format!("%shape{}", op.results[0].0), Type::Tensor(vec![rank], Dtype::I64));
                _ = writeln!(casts, "{sizes} = arith.constant dense<{shape:?}> : {ty}");
                format!("tensor.reshape {name}({sizes}) : ({from}, {ty}) -> {result}")
            }
        }
    }

    fn for_loop(&self, op: &Op, body: &Block) -> String {
        let ([lower, upper, step], firsts) = ([0, 1, 2].map(|index| op.operands[index]), &op.operands[3..]);
        let pairs =
            body.arguments[1..].iter().zip(firsts).map(|(name, first)| format!("%{name:?} = %{first:?}"));
        let carried = match firsts {
            [] => String::new(),
            _ => format!("iter_args({}) -> ({})", commas(pairs), self.types(firsts)),
        };
        let head = format!("%{:?} = %{lower:?} to %{upper:?} step %{step:?}", body.arguments[0]);
        format!("scf.for {head} {carried} : {} {{\n{}}}", self.types(&[lower]), self.block(body, "scf.yield"))
    }

    fn structured(&self, op: &Op, this: &Structured) -> String {
        let (inputs, outputs) = op.operands.split_at(this.inputs);
        let inputs = if inputs.is_empty() { String::new() } else { format!("ins({})", self.typed(inputs)) };
        let (operands, body) =
            (format!("{inputs} outs({})", self.typed(outputs)), self.block(&this.body, "linalg.yield"));
        let parameters = self.parameters(&this.body);
        if this.is_combiner {
            let dimensions = commas((0..this.reduces.len()).filter(|&axis| this.reduces[axis]));
            return format!(
                "linalg.reduce {operands} dimensions = [{dimensions}] ({parameters}) {{\n{body}}}"
            );
        }
        let (attributes, results) =
            (generic_attributes(&this.maps, this.reduces.iter().copied()), self.types(outputs));
        format!("linalg.generic {attributes} {operands} {{\n^bb0({parameters}):\n{body}}} -> ({results})")
    }
}
