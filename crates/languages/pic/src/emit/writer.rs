//! Writes the blocks of one MLIR function as text, and leaves out those that control cannot reach.

use std::fmt::{self, Write};

use coralnpu_mlir_text::syntax::{commas, tensor_type};

use crate::Position;

pub const IMAGE: &str = "tensor<?x?x4xi8>";
pub const STRING: &str = "!pic.string";
pub const SIZE: &str = "!pic.size";
pub const NUMBER: &str = "f64";

/// An SSA value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ssa {
    id: usize,
    pub ty: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

pub struct Writer<'a> {
    /// The quoted name of the source file.
    file: &'a str,
    pub text: String,
    names: usize,
    /// Whether each label has been jumped to.
    reached: Vec<bool>,
    /// What is written where control cannot be is dropped.
    pub is_reachable: bool,
    /// Where the next ops come from.
    pub at: Position,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a str, at: Position) -> Self {
        Self { file, text: String::new(), names: 0, reached: Vec::new(), is_reachable: true, at }
    }

    pub fn fresh(&mut self, ty: &str) -> Ssa {
        self.names += 1;
        Ssa { id: self.names, ty: ty.to_owned() }
    }

    pub fn label(&mut self) -> Label {
        self.reached.push(false);
        Label(self.reached.len() - 1)
    }

    pub fn location(&self) -> String {
        format!("{}:{}:{}", self.file, self.at.line, self.at.column)
    }

    /// An op in MLIR's generic form. Its location has its name, which reports show as the layer.
    pub fn op(
        &mut self,
        name: &str,
        operands: &[&Ssa],
        attributes: &str,
        result: Option<&str>,
    ) -> Option<Ssa> {
        let value = result.map(|ty| self.fresh(ty));
        let assigned = value.as_ref().map_or(String::new(), |value| format!("{value} = "));
        let (values, types) = (commas(operands), commas(operands.iter().map(|it| &it.ty)));
        let (short_name, location) = (name.rsplit('.').next().unwrap_or(name), self.location());
        self.line(format_args!(
            "{assigned}\"{name}\"({values}) {{{attributes}}} : ({types}) -> ({}) loc(\"{short_name}\"({location}))",
            result.unwrap_or_default()
        ));
        value
    }

    pub fn value(&mut self, name: &str, operands: &[&Ssa], attributes: &str, ty: &str) -> Ssa {
        self.op(name, operands, attributes, Some(ty)).expect("the op has a result")
    }

    /// A constant of type `f64`, `f32` or `i32`.
    pub fn number(&mut self, number: f64, ty: &str) -> Ssa {
        let literal = match ty {
            "i32" => (number as i32).to_string(),
            "f32" => format!("{:#010x}", (number as f32).to_bits()),
            _ => float(number),
        };
        self.value("arith.constant", &[], &format!("value = {literal} : {ty}"), ty)
    }

    pub fn kernel(&mut self, rows: &[Vec<f64>]) -> Ssa {
        let ty = tensor_type(&[rows.len(), rows[0].len()], NUMBER).to_string();
        let rows = commas(rows.iter().map(|row| format!("[{}]", commas(row.iter().copied().map(float)))));
        self.value("arith.constant", &[], &format!("value = dense<[{rows}]> : {ty}"), &ty)
    }

    pub fn start(&mut self, label: Label, argument: Option<&Ssa>) {
        self.is_reachable = self.reached[label.0];
        let argument = argument.map_or(String::new(), |it| format!("({it}: {})", it.ty));
        self.line(format_args!("{label}{argument}:"));
    }

    pub fn jump(&mut self, label: Label, argument: Option<&Ssa>) {
        let argument = argument.map_or(String::new(), |it| format!("({it} : {})", it.ty));
        self.terminate(format_args!("cf.br {label}{argument}"), &[label]);
    }

    pub fn branch(&mut self, condition: &Ssa, then: Label, otherwise: Label) {
        self.terminate(format_args!("cf.cond_br {condition}, {then}, {otherwise}"), &[then, otherwise]);
    }

    pub fn leave(&mut self, result: Option<&Ssa>) {
        let result = result.map_or(String::new(), |it| format!(" {it} : {}", it.ty));
        self.terminate(format_args!("func.return{result}"), &[]);
    }

    fn terminate(&mut self, op: fmt::Arguments, successors: &[Label]) {
        let location = self.location();
        self.line(format_args!("{op} loc({location})"));
        successors.iter().for_each(|label| self.reached[label.0] |= self.is_reachable);
        self.is_reachable = false;
    }

    fn line(&mut self, line: fmt::Arguments) {
        if self.is_reachable {
            writeln!(self.text, "  {line}").expect("a string takes any text");
        }
    }
}

/// Its bits, which is the one form that MLIR reads for every `f64`.
fn float(number: f64) -> String {
    format!("{:#018x}", number.to_bits())
}

impl fmt::Display for Ssa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.id)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "^bb{}", self.0)
    }
}
