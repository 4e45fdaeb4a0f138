//! Calls of the builtins. Most are the op of the dialect that has their name.

use super::expression::{Image, Number, Value, argument_of, require_count};
use super::writer::{IMAGE, NUMBER, SIZE, Ssa};
use super::{Emitter, mlir_type};
use crate::error::Result;
use crate::limits::Limit;
use crate::number::Operator;
use crate::syntax::{Expression, Name, Type};

use self::Parameter::{Any, Within};

const PRINT: &str = "print";

#[derive(Clone, Copy)]
enum Parameter {
    Any(Type),
    Within(Limit),
}

#[derive(Clone, Copy)]
enum Kind {
    /// Maps images to an image.
    Image,
    Math,
    /// Reads or writes, and may have a result.
    Effect(Option<Type>),
}

fn signature(name: &str) -> Option<(Kind, &'static [Parameter])> {
    const IMAGE: Parameter = Any(Type::Image);
    const STRING: Parameter = Any(Type::String);
    const NUMBER: Parameter = Any(Type::Float64);
    const ORIGIN: Parameter = Within(Limit::CropOrigin);
    const EXTENT: Parameter = Within(Limit::CropExtent);
    Some(match name {
        "invert" | "edge_detect" | "emboss" => (Kind::Image, &[IMAGE]),
        "brightness" => (Kind::Image, &[IMAGE, Within(Limit::Brightness)]),
        "sharpen" => (Kind::Image, &[IMAGE, Within(Limit::Sharpen)]),
        "box_blur" | "gaussian_blur" => (Kind::Image, &[IMAGE, Within(Limit::BlurRadius)]),
        "dilate" | "erode" => (Kind::Image, &[IMAGE, Within(Limit::Radius)]),
        "convolution" => (Kind::Image, &[IMAGE, Any(Type::Kernel)]),
        "diff" => (Kind::Image, &[IMAGE, IMAGE]),
        "blend" => (Kind::Image, &[IMAGE, IMAGE, Within(Limit::Weight)]),
        "rotate" => (Kind::Image, &[IMAGE, Within(Limit::Angle)]),
        "crop" => (Kind::Image, &[IMAGE, ORIGIN, ORIGIN, EXTENT, EXTENT]),
        "sqrt" => (Kind::Math, &[NUMBER]),
        "pow" => (Kind::Math, &[NUMBER, NUMBER]),
        "load_image" => (Kind::Effect(Some(Type::Image)), &[STRING]),
        "save_image" => (Kind::Effect(None), &[IMAGE, STRING]),
        "show_image" => (Kind::Effect(None), &[IMAGE]),
        "read_string" => (Kind::Effect(Some(Type::String)), &[STRING]),
        "read_number" => (Kind::Effect(Some(Type::Float64)), &[STRING]),
        _ => return None,
    })
}

pub fn exists(name: &str) -> bool {
    name == PRINT || signature(name).is_some()
}

pub fn is_math(name: &str) -> bool {
    matches!(signature(name), Some((Kind::Math, _)))
}

/// Whether an argument gives the size or the weights of a window.
pub fn shapes_window(name: &str, index: usize) -> bool {
    let parameter = signature(name).and_then(|(_, parameters)| parameters.get(index));
    matches!(parameter, Some(Within(Limit::Sharpen | Limit::BlurRadius | Limit::Radius)))
}

impl<'a> Emitter<'a> {
    pub(super) fn builtin(&mut self, name: Name<'a>, arguments: &[Expression<'a>]) -> Result<Option<Value>> {
        if name.text == PRINT {
            return self.print(name, arguments).map(|()| None);
        }
        let unknown = || name.at.error(format!("unknown function '{}'", name.text));
        let (kind, parameters) = signature(name.text).ok_or_else(unknown)?;
        require_count(name, arguments.len(), parameters.len())?;
        let mut values = Vec::new();
        for (index, (argument, parameter)) in arguments.iter().zip(parameters).enumerate() {
            values.push(match *parameter {
                Any(ty) => self.typed(argument, ty, &argument_of(name, index))?,
                Within(limit) => Value::Number(self.limited(argument, limit, &argument_of(name, index))?),
            });
        }
        self.out.at = name.at;
        if let Kind::Math = kind {
            return Ok(Some(Value::Number(self.math(&values))));
        }

        let operand = |(value, parameter): (&Value, &Parameter)| match (value, parameter) {
            (Value::Number(number), Within(limit)) => self.operand(number, limit.result_type()),
            _ => self.materialized(value),
        };
        let operands: Vec<_> = values.iter().zip(parameters).map(operand).collect();
        let (op, operands): (_, Vec<_>) = (format!("pic.{}", name.text), operands.iter().collect());
        if let Kind::Effect(result) = kind {
            self.is_pure = false;
            let value = self.out.op(&op, &operands, "", result.map(mlir_type));
            return Ok(value.zip(result).map(|(value, ty)| self.received(value, ty)));
        }
        let size = self.result_size(name.text, &values, &operands);
        Ok(Some(Value::Image(Image { pixels: self.out.value(&op, &operands, "", IMAGE), size })))
    }

    fn math(&mut self, arguments: &[Value]) -> Number {
        match arguments {
            [Value::Number(Number::Constant(x))] => Number::Constant(x.sqrt()),
            [Value::Number(Number::Computed(x))] => {
                Number::Computed(self.out.value("math.sqrt", &[x], "", NUMBER))
            }
            [Value::Number(x), Value::Number(y)] => self.binary(Operator::Power, x, y),
            _ => unreachable!("the arguments fit the signature"),
        }
    }

    /// The size of an image op's result, after the checks of its operands' sizes.
    fn result_size(&mut self, builtin: &str, values: &[Value], operands: &[&Ssa]) -> Ssa {
        let [Value::Image(Image { size, .. }), rest @ ..] = values else {
            unreachable!("an image comes first")
        };
        if let [Value::Image(other), ..] = rest
            && other.size != *size
        {
            self.out.op("pic.check_sizes", &[size, &other.size], "", None);
        }
        let op = match builtin {
            "rotate" => "pic.turn",
            "crop" => "pic.check_crop",
            _ => return size.clone(),
        };
        self.out.value(op, &[&[size], &operands[1..]].concat(), "", SIZE)
    }

    /// Every argument is computed before anything is printed.
    fn print(&mut self, name: Name<'a>, arguments: &[Expression<'a>]) -> Result<()> {
        self.is_pure = false;
        let [format, arguments @ ..] = arguments else {
            return Err(name.at.error("'print' needs a format argument"));
        };
        let Value::ConstantString(text) = self.typed(format, Type::String, "the format of 'print'")? else {
            return Err(format
                .at
                .error("the format of 'print' must be a constant; write print(\"{}\", text)"));
        };
        let (places, given) = (text.matches("{}").count(), arguments.len());
        if places != given {
            let plural = if given == 1 { " follows" } else { "s follow" };
            return Err(format
                .at
                .error(format!("the format has {places} {{}}, but {given} argument{plural} it")));
        }
        let mut pieces = Vec::new();
        for (index, literal) in text.split("{}").enumerate() {
            pieces.extend((!literal.is_empty()).then(|| Value::ConstantString(literal.into())));
            let Some(argument) = arguments.get(index) else { break };
            let value = self.expression(argument)?;
            if let ty @ (Type::Image | Type::Kernel) = value.ty() {
                return Err(argument
                    .at
                    .error(format!("wrong type: 'print' takes strings and numbers, not {ty}")));
            }
            pieces.push(value);
        }
        self.out.at = name.at;
        for piece in pieces {
            let piece = self.materialized(&piece);
            self.out.op("pic.print", &[&piece], "", None);
        }
        Ok(())
    }
}
