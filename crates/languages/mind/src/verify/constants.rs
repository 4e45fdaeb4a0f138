//! The rules of constants.

use super::Inferred;
use crate::error::{Code, Result};
use crate::ir::{Dtype, Number, Op, Type};
use crate::lex::{Kind, Token};
use crate::parse::Argument;

pub fn scalar(value: &Argument, dtype: Dtype) -> Inferred<'static> {
    Ok((Op::Constant(vec![number(value.head, dtype)?]), Type { dtype, shape: Vec::new() }))
}

pub fn tensor(values: &Argument, ty: Type) -> Inferred<'static> {
    let mut numbers = Vec::new();
    flatten(values, ty.dtype, &mut numbers)?;
    let at = values.head.offset;
    if numbers.len() != ty.elements() {
        return Err(
            Code::Constant.at(at, format!("{ty} has {} elements, not {}", ty.elements(), numbers.len()))
        );
    }
    if !nests_as(values, &ty.shape) && !nests_as(values, &[numbers.len()]) {
        return Err(Code::Nesting.at(at, format!("the lists are neither flat nor nested as {:?}", ty.shape)));
    }
    Ok((Op::Constant(numbers), ty))
}

fn flatten(values: &Argument, dtype: Dtype, numbers: &mut Vec<Number>) -> Result<()> {
    if values.head.text == "[" {
        return values.items.iter().try_for_each(|item| flatten(item, dtype, numbers));
    }
    numbers.push(number(values.head, dtype)?);
    Ok(())
}

fn nests_as(values: &Argument, shape: &[usize]) -> bool {
    match shape {
        [] => values.head.kind == Kind::Number,
        [extent, rest @ ..] => {
            values.items.len() == *extent && values.items.iter().all(|item| nests_as(item, rest))
        }
    }
}

fn number(token: Token, dtype: Dtype) -> Result<Number> {
    let finite = |value: f64| value.is_finite().then_some(Number::Float(value));
    let value = match dtype {
        _ if token.kind != Kind::Number => None,
        Dtype::F32 => token.text.parse::<f32>().ok().and_then(|it| finite(it.into())),
        Dtype::F64 => token.text.parse().ok().and_then(finite),
        _ => token.text.parse().ok().filter(|&it| dtype.wrap(it) == it).map(Number::Int),
    };
    value.ok_or_else(|| Code::Constant.at(token.offset, format!("`{:.40}` is not an {dtype}", token.text)))
}
