//! Reads both text forms. Each instruction is verified as soon as it is read, so the first error is the one reported.

use crate::error::{Code, Error, Result};
use crate::ir::Module;
use crate::lex::{Kind, Lexer, Token};
use crate::verify::{MAX_RANK, Verifier};

/// Room for half a million instructions, or for some millions of constants.
pub const MAX_TEXT_BYTES: usize = 32 << 20;

/// An instruction as it is written.
pub struct Call<'a> {
    pub id: Token<'a>,
    pub opcode: Token<'a>,
    pub arguments: Vec<Argument<'a>>,
    /// The attribute `name`.
    pub name: Option<Token<'a>>,
    /// The dump of MIND's compiler has no types.
    pub declared: Option<Declared<'a>>,
}

pub struct Declared<'a> {
    pub offset: usize,
    pub dtype: Token<'a>,
    pub extents: Vec<Token<'a>>,
}

/// A single token; or `[`, `Custom` or the `:` of a range, with what it holds.
pub struct Argument<'a> {
    pub head: Token<'a>,
    pub items: Vec<Self>,
}

impl<'a> Module<'a> {
    /// Reads and verifies a program.
    pub fn parse(text: &'a str) -> std::result::Result<Self, Error> {
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("the text is longer than the limit of {} MiB", MAX_TEXT_BYTES >> 20);
            return Err(Code::Limit.at(0, message).located_in(text));
        }
        let mut parser = Parser { lexer: Lexer::new(text), verifier: Verifier::default() };
        parser.module().map_err(|fault| fault.located_in(text))?;
        Ok(parser.verifier.module)
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    verifier: Verifier<'a>,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Result<()> {
        if self.lexer.eat("module")? {
            self.dump()?;
        } else {
            while !self.lexer.eat("outputs")? {
                self.instruction()?;
            }
            self.lexer.expect(":")?;
            self.output()?;
            while self.lexer.eat(",")? && self.lexer.peek()?.kind != Kind::End {
                self.output()?;
            }
        }
        self.lexer.expect_kind(Kind::End, "the end of the file").map(drop)
    }

    fn output(&mut self) -> Result<()> {
        self.verifier.output(self.lexer.expect_kind(Kind::Id, "a value such as %0")?)
    }

    fn instruction(&mut self) -> Result<()> {
        let id = self.lexer.expect_kind(Kind::Id, "an instruction or `outputs:`")?;
        self.lexer.expect("=")?;
        if self.lexer.peek()?.kind == Kind::Id {
            return self.verifier.alias(id, self.lexer.next()?);
        }
        let opcode = self.lexer.expect_kind(Kind::Word, "an opcode")?;
        self.lexer.expect("(")?;
        let arguments = self.list(")", |parser| parser.argument(0))?;
        let attributes = if self.lexer.eat("{")? { self.list("}", Self::attribute)? } else { Vec::new() };
        let name = attributes.into_iter().find_map(|(key, value)| (key == "name").then_some(value));
        self.lexer.expect(":")?;
        let declared = Some(self.declared()?);
        self.verifier.call(&Call { id, opcode, arguments, name, declared })
    }

    /// The scalar subset of what MIND's own compiler prints.
    fn dump(&mut self) -> Result<()> {
        self.lexer.expect("{")?;
        while self.verifier.module.outputs.is_empty() || !self.lexer.eat("}")? {
            if self.lexer.eat("output")? {
                self.output()?;
                continue;
            }
            let id = self.lexer.expect_kind(Kind::Id, "an instruction or `output`")?;
            self.lexer.expect("=")?;
            let word = self.lexer.next()?;
            let (opcode, arithmetic) = match word.text {
                "const.i64" => ("ConstI64", None),
                "const.f64" => ("ConstF64", None),
                "add" => ("BinOp", Some("Add")),
                "sub" => ("BinOp", Some("Sub")),
                "mul" => ("BinOp", Some("Mul")),
                "div" => ("BinOp", Some("Div")),
                _ => return Err(word.unexpected("const.i64, const.f64, add, sub, mul or div")),
            };
            let mut arguments = vec![self.argument(0)?];
            if let Some(text) = arithmetic {
                self.lexer.expect(",")?;
                arguments.insert(0, Argument { head: Token { text, ..word }, items: Vec::new() });
                arguments.push(self.argument(0)?);
            }
            let opcode = Token { text: opcode, ..word };
            self.verifier.call(&Call { id, opcode, arguments, name: None, declared: None })?;
        }
        Ok(())
    }

    /// Items up to `end`. A comma may follow the last.
    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.lexer.eat(end)? {
            items.push(item(self)?);
            if !self.lexer.eat(",")? && self.lexer.peek()?.text != end {
                return Err(self.lexer.peek()?.unexpected(&format!("`,` or `{end}`")));
            }
        }
        Ok(items)
    }

    fn argument(&mut self, depth: usize) -> Result<Argument<'a>> {
        let head = self.lexer.next()?;
        if depth > MAX_RANK {
            return Err(Code::Limit.at(head.offset, format!("lists may nest {MAX_RANK} deep")));
        }
        let single = |head| Argument { head, items: Vec::new() };
        let items = match head.kind {
            Kind::Punctuation if head.text == "[" => self.list("]", |parser| parser.argument(depth + 1))?,
            Kind::Word if head.text == "Custom" => {
                self.lexer.expect("(")?;
                self.list(")", |parser| parser.argument(depth + 1))?
            }
            Kind::Number if self.lexer.peek()?.text == ":" => {
                let mut bounds = vec![single(head)];
                while self.lexer.eat(":")? {
                    bounds.push(single(self.lexer.expect_kind(Kind::Number, "a number")?));
                }
                return Ok(Argument {
                    head: Token { kind: Kind::Punctuation, text: ":", ..head },
                    items: bounds,
                });
            }
            Kind::Punctuation | Kind::End => return Err(head.unexpected("an argument")),
            _ => Vec::new(),
        };
        Ok(Argument { head, items })
    }

    fn attribute(&mut self) -> Result<(&'a str, Token<'a>)> {
        let key = self.lexer.expect_kind(Kind::Word, "the name of an attribute")?;
        self.lexer.expect(":")?;
        Ok((key.text, self.argument(0)?.head))
    }

    fn declared(&mut self) -> Result<Declared<'a>> {
        let offset = self.lexer.peek()?.offset;
        ["Tensor", "<"].into_iter().try_for_each(|text| self.lexer.expect(text))?;
        let dtype = self.lexer.expect_kind(Kind::Word, "i32, i64, f32 or f64")?;
        [",", "["].into_iter().try_for_each(|text| self.lexer.expect(text))?;
        let extents = self.list("]", |parser| parser.lexer.next())?;
        self.lexer.expect(">")?;
        Ok(Declared { offset, dtype, extents })
    }
}
