//! Checks each instruction against those before it, and infers its type.

mod arguments;
mod constants;
mod products;
mod shapes;

use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};

use self::arguments::integer;
use crate::error::{Code, Result};
use crate::ir::{Arithmetic, DTYPES, Dtype, Function, Instruction, Module, Op, Type, ValueId};
use crate::lex::{Kind, Token};
use crate::parse::{Argument, Call, Declared};

pub const MAX_RANK: usize = 32;

/// A count of elements then fits every dtype's divisor, and IREE's 32-bit indices.
const MAX_ELEMENTS: usize = 1 << 30;

/// The canonical form repeats a name at each use of an alias of it, and the MLIR at each op.
const MAX_NAME_BYTES: usize = 256;

/// What a rule makes of an instruction.
type Inferred<'a> = Result<(Op<'a>, Type)>;

#[derive(Default)]
pub struct Verifier<'a> {
    pub module: Module<'a>,
    values: HashMap<&'a str, ValueId>,
    input_names: HashSet<&'a str>,
}

/// An operand, with the place where it is used.
#[derive(Clone, Copy)]
struct Use<'v> {
    ty: &'v Type,
    token: Token<'v>,
}

impl<'a> Verifier<'a> {
    pub fn alias(&mut self, id: Token<'a>, source: Token<'a>) -> Result<()> {
        self.check_new(id)?;
        let source = self.resolve(source, Code::Undefined)?;
        self.push(id, Op::Alias, vec![source], self.module.instructions[source].ty.clone());
        Ok(())
    }

    pub fn output(&mut self, id: Token<'a>) -> Result<()> {
        let value = self.resolve(id, Code::UndefinedOutput)?;
        self.module.outputs.push(value);
        Ok(())
    }

    pub fn call(&mut self, call: &Call<'a>) -> Result<()> {
        self.check_new(call.id)?;
        let ids = || call.arguments.iter().map(|argument| argument.head).filter(|head| head.kind == Kind::Id);
        let operands: Vec<_> = ids().map(|id| self.resolve(id, Code::Undefined)).collect::<Result<_>>()?;
        let (op, ty) = self.infer(call)?;
        check_size(&ty, call.opcode.offset)?;
        if let Some(declared) = &call.declared
            && let written = declared_type(declared)?
            && written != ty
        {
            return Err(Code::DeclaredType.at(declared.offset, format!("the result is {ty}, not {written}")));
        }
        if let Op::Input(name) = op
            && !self.input_names.insert(name)
        {
            return Err(Code::InputName.at(call.opcode.offset, format!("another input is named {name}")));
        }
        self.push(call.id, op, operands, ty);
        Ok(())
    }

    fn check_new(&self, id: Token<'a>) -> Result<()> {
        if id.text[1..].len() > MAX_NAME_BYTES {
            let message = format!("the name is longer than the limit of {MAX_NAME_BYTES} characters");
            return Err(Code::Limit.at(id.offset, message));
        }
        match self.values.contains_key(id.text) {
            true => Err(Code::Redefined.at(id.offset, format!("{} is defined twice", id.text))),
            false => Ok(()),
        }
    }

    fn resolve(&self, id: Token, code: Code) -> Result<ValueId> {
        let undefined = || code.at(id.offset, format!("{} is not defined before this use", id.text));
        self.values.get(id.text).copied().ok_or_else(undefined)
    }

    fn push(&mut self, id: Token<'a>, op: Op<'a>, operands: Vec<ValueId>, ty: Type) {
        let instruction = Instruction { id: &id.text[1..], op, operands, ty };
        self.values.insert(id.text, ValueId::push(&mut self.module.instructions, instruction));
    }

    fn operand(&self, argument: &Argument<'a>) -> Result<Use<'_>> {
        let token = argument.head;
        if token.kind != Kind::Id {
            return Err(token.unexpected("a value such as %0"));
        }
        Ok(Use { ty: &self.module.instructions[self.resolve(token, Code::Undefined)?].ty, token })
    }

    /// Two operands of one dtype.
    fn pair(&self, a: &Argument<'a>, b: &Argument<'a>) -> Result<[Use<'_>; 2]> {
        let (a, b) = (self.operand(a)?, self.operand(b)?);
        if a.ty.dtype != b.ty.dtype {
            let [first, second] = [a, b].map(|it| format!("{} is {}", it.token.text, it.ty.dtype));
            return Err(Code::MixedDtypes.at(b.token.offset, format!("{first} but {second}")));
        }
        Ok([a, b])
    }

    fn infer(&self, call: &Call<'a>) -> Inferred<'a> {
        let declared = || declared_type(call.declared.as_ref().expect("only the typed form has this opcode"));
        let opcode = call.opcode;
        match (opcode.text, &call.arguments[..]) {
            ("Input", []) => {
                match call.name.filter(|name| name.kind == Kind::String && name.text != "\"\"") {
                    Some(name) => Ok((Op::Input(name.text), declared()?)),
                    None => {
                        Err(Code::InputName.at(opcode.offset, "an input needs a name, as in {name: \"x\"}"))
                    }
                }
            }
            ("ConstI64", [value]) => constants::scalar(value, Dtype::I64),
            ("ConstF32", [value]) => constants::scalar(value, Dtype::F32),
            ("ConstF64", [value]) => constants::scalar(value, Dtype::F64),
            ("ConstTensor", [values]) => constants::tensor(values, declared()?),
            ("BinOp", [kind, a, b]) => {
                let [a, b] = self.pair(a, b)?;
                let shape = products::broadcast(&a.ty.shape, &b.ty.shape, b)?;
                Ok((Op::Binary(arithmetic(kind.head)?), a.ty.with_shape(shape)))
            }
            ("Relu", [x]) => unary(Function::Relu, self.operand(x)?),
            ("Neg", [x]) => unary(Function::Neg, self.operand(x)?),
            ("Exp", [x]) => unary(Function::Exp, self.operand(x)?),
            ("Log", [x]) => unary(Function::Log, self.operand(x)?),
            ("Sum" | "Mean", [x, axes, keep]) => {
                shapes::reduce(self.operand(x)?, axes, keep, opcode.text == "Mean")
            }
            ("Reshape", [x, shape]) => shapes::reshape(self.operand(x)?, shape),
            ("Transpose", [x, order]) => shapes::transpose(self.operand(x)?, order),
            ("ExpandDims", [x, axes]) => shapes::expand(self.operand(x)?, axes),
            ("Squeeze", [x, axes]) => shapes::squeeze(self.operand(x)?, axes),
            ("Index", [x, indices]) => shapes::index(self.operand(x)?, indices),
            ("Slice", [x, ranges]) => shapes::slice(self.operand(x)?, ranges),
            ("Gather", [x, indices]) => shapes::gather(self.operand(x)?, self.operand(indices)?),
            ("Dot", [a, b]) => products::dot(self.pair(a, b)?),
            ("MatMul", [a, b]) => products::matmul(self.pair(a, b)?),
            ("Conv2d", [x, filter, strides, padding]) => {
                products::conv(self.pair(x, filter)?, strides, padding)
            }
            (name, _) => Err(match FORMS.iter().find(|form| form.split('(').next() == Some(name)) {
                Some(form) => {
                    Code::Syntax.at(opcode.offset, format!("the arguments must be those of {form}"))
                }
                None => opcode.unexpected("an opcode"),
            }),
        }
    }
}

const FORMS: [&str; 22] = [
    "Input()",
    "ConstI64(n)",
    "ConstF32(x)",
    "ConstF64(x)",
    "ConstTensor(values)",
    "BinOp(kind, a, b)",
    "Relu(x)",
    "Neg(x)",
    "Exp(x)",
    "Log(x)",
    "Sum(x, axes, keepdims)",
    "Mean(x, axes, keepdims)",
    "Reshape(x, shape)",
    "Transpose(x, permutation)",
    "ExpandDims(x, axes)",
    "Squeeze(x, axes)",
    "Index(x, indices)",
    "Slice(x, ranges)",
    "Gather(x, indices)",
    "Dot(a, b)",
    "MatMul(a, b)",
    "Conv2d(x, filter, strides, padding)",
];

fn arithmetic(word: Token) -> Result<Arithmetic> {
    match word.text {
        "Add" => Ok(Arithmetic::Add),
        "Sub" => Ok(Arithmetic::Sub),
        "Mul" => Ok(Arithmetic::Mul),
        "Div" => Ok(Arithmetic::Div),
        _ => Err(word.unexpected("Add, Sub, Mul or Div")),
    }
}

fn unary(function: Function, x: Use) -> Inferred<'static> {
    if matches!(function, Function::Exp | Function::Log) && !x.ty.dtype.is_float() {
        return Err(Code::Dtype.at(x.token.offset, format!("{function:?} takes floats, not {}", x.ty.dtype)));
    }
    Ok((Op::Unary(function), x.ty.clone()))
}

fn declared_type(Declared { offset, dtype, extents }: &Declared) -> Result<Type> {
    let unknown =
        || Code::Dtype.at(dtype.offset, format!("the dtype {:.40} is not i32, i64, f32 or f64", dtype.text));
    let extent = |&token: &Token| match token.text {
        "?" => {
            Err(Code::Extent.at(token.offset, "an extent must be a number; `?` has no meaning in Core IR"))
        }
        _ => arguments::extent(integer(token)?, token.offset),
    };
    let ty = Type {
        dtype: Dtype::named(dtype.text).filter(|it| DTYPES.contains(it)).ok_or_else(unknown)?,
        shape: extents.iter().map(extent).collect::<Result<_>>()?,
    };
    check_size(&ty, *offset).map(|()| ty)
}

fn check_size(ty: &Type, offset: usize) -> Result<()> {
    if ty.rank() > MAX_RANK
        || ty.shape.iter().fold(1, |count: usize, &it| count.saturating_mul(it)) > MAX_ELEMENTS
    {
        return Err(
            Code::Limit.at(offset, format!("a tensor may have rank {MAX_RANK} and {MAX_ELEMENTS} elements"))
        );
    }
    Ok(())
}
