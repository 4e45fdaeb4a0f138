//! Reads the generic form in which IREE prints a program, where every operation has the same syntax.

use crate::tokens::{Token, Tokens};

/// The flags of `iree-opt` for that form, with locations and without aliases.
pub const FLAGS: [&str; 3] =
    ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"];

/// Each part is a slice of the program.
#[derive(Clone, Debug)]
pub struct Operation<'a> {
    /// `%5`, which also names several results: `%5#0` and `%5#1`.
    result: &'a str,
    pub name: &'a str,
    /// These three have their brackets. The last two can be empty.
    pub operands: &'a str,
    pub properties: &'a str,
    regions: &'a str,
    pub operand_types: &'a str,
    result_types: Vec<&'a str>,
    location: &'a str,
}

/// The functions of a program, those of nested modules included.
pub fn functions(text: &str) -> Vec<Operation<'_>> {
    definitions(text).into_iter().filter(|it| matches!(it.name, "func.func" | "util.func")).collect()
}

/// All that its modules hold.
pub fn definitions(text: &str) -> Vec<Operation<'_>> {
    let (mut pending, mut definitions) = (operations(text, Tokens::new(text)), Vec::new());
    pending.reverse();
    while let Some(operation) = pending.pop() {
        match operation.name {
            "builtin.module" => pending.extend(operation.body().into_iter().rev()),
            _ => definitions.push(operation),
        }
    }
    definitions
}

/// As many operations as there are before anything else.
fn operations<'a>(text: &'a str, mut tokens: Tokens<'a>) -> Vec<Operation<'a>> {
    std::iter::from_fn(|| Operation::parse(text, &mut tokens)).collect()
}

impl<'a> Operation<'a> {
    fn parse(text: &'a str, tokens: &mut Tokens<'a>) -> Option<Self> {
        let group = |tokens: &mut Tokens<'a>, open| tokens.group(open).map_or("", |group| group.text);
        let result = tokens.peek().filter(|token| token.text.starts_with('%')).map_or("", |token| token.text);
        if !result.is_empty() {
            tokens.find(|token| token.text == "=")?;
        }
        let name = tokens.next()?.text.strip_prefix('"')?.strip_suffix('"')?;
        let operands = tokens.group("(")?.text;
        tokens.group("[");
        let properties = tokens.eat("<").map_or("", |_| group(tokens, "{"));
        tokens.eat(">");
        let regions = group(tokens, "(");
        tokens.group("{");
        tokens.eat(":")?;
        let operand_types = tokens.group("(")?.text;
        tokens.eat("->")?;
        let result_types = types(text, tokens)?;
        let location = tokens.eat("loc").map_or("", |_| group(tokens, "("));
        Some(Self { result, name, operands, properties, regions, operand_types, result_types, location })
    }

    /// The operations of its first block.
    pub fn body(&self) -> Vec<Operation<'a>> {
        let mut tokens = Tokens::new(self.regions);
        tokens.nth(1);
        if tokens.peek().is_some_and(|label| label.text.starts_with('^')) {
            tokens.next();
            tokens.group("(");
            tokens.eat(":");
        }
        operations(self.regions, tokens)
    }

    /// The name and the type of each result.
    pub fn results(&self) -> impl Iterator<Item = (String, &'a str)> {
        let name = |index| {
            if self.result_types.len() > 1 { format!("{}#{index}", self.result) } else { self.result.into() }
        };
        self.result_types.iter().enumerate().map(move |(index, &ty)| (name(index), ty))
    }

    /// The text of the properties from the value of `name` on.
    pub fn property(&self, name: &str) -> Option<&'a str> {
        let mut tokens = Tokens::new(self.properties);
        tokens.next();
        loop {
            if ["(", "[", "{"].iter().all(|open| tokens.group(open).is_none()) && tokens.next()?.text == name
            {
                return Some(&self.properties[tokens.eat("=").and(tokens.peek())?.start..]);
            }
        }
    }

    /// Whether it has a property that needs no value.
    pub fn has(&self, name: &str) -> bool {
        Tokens::new(self.properties).any(|token| token.text == name)
    }

    /// The name in its location, if that starts with one.
    pub fn layer(&self) -> Option<String> {
        let mut tokens = Tokens::new(self.location);
        tokens.find(|token| token.text.starts_with('"'))?;
        tokens.eat(":").map_or_else(|| first_string(self.location), |_| None)
    }

    /// The first line in its location.
    pub fn line(&self) -> Option<usize> {
        let tokens: Vec<_> = Tokens::new(self.location).map(|token| token.text).collect();
        tokens.windows(2).find(|pair| pair[0] == ":")?[1].parse().ok()
    }
}

/// Takes one type, or a list of them in brackets.
pub fn types<'a>(text: &'a str, tokens: &mut Tokens<'a>) -> Option<Vec<&'a str>> {
    let one = |tokens: &mut Tokens<'a>| {
        let first = tokens.next()?;
        Some(&text[first.start..tokens.group("<").as_ref().map_or(first.end(), Token::end)])
    };
    if tokens.eat("(").is_none() {
        return Some(vec![one(tokens)?]);
    }
    let mut types = Vec::new();
    while tokens.eat(")").is_none() {
        types.push(one(tokens)?);
        tokens.eat(",");
    }
    Some(types)
}

/// The contents of the first string in `text`.
pub fn first_string(text: &str) -> Option<String> {
    let string = Tokens::new(text).find_map(|token| token.text.strip_prefix('"')?.strip_suffix('"'))?;
    let (mut rest, mut bytes) = (string.as_bytes(), Vec::new());
    while let Some(&first) = rest.first() {
        let hex = || u8::from_str_radix(str::from_utf8(rest.get(1..3)?).ok()?, 16).ok();
        let (byte, length) = match first {
            b'\\' => hex().map_or((*rest.get(1)?, 2), |byte| (byte, 3)),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRAM: &str = r#""builtin.module"() ({
  "func.func"() <{arg_attrs = [{sym_name = "x"}], function_type = (i1) -> (), sym_name = "f"}> ({
  ^bb0(%arg0: i1 loc("m":1:1)):
    %0:2 = "a.b"(%arg0) <{set = affine_set<(d0) : (d0 >= 0)>}> ({
      "a.end"() : () -> () loc(unknown)
    }) {x} : (i1) -> (tensor<2xf32>, !a.b<(1)>) loc("\22\C3\A9\\"("m":7:3))
    "func.return"() : () -> () loc("m":9:3)
  }) : () -> () loc("m":1:1)
}) : () -> () loc("m":0:0)"#;

    #[test]
    fn a_function_has_its_properties_and_operations() {
        let [function] = &functions(PROGRAM)[..] else { panic!() };
        assert_eq!(function.property("sym_name").and_then(first_string).unwrap(), "f");
        let [first, last] = &function.body()[..] else { panic!() };
        assert!(first.results().eq([("%0#0".into(), "tensor<2xf32>"), ("%0#1".into(), "!a.b<(1)>")]));
        assert_eq!((first.layer().unwrap().as_str(), first.line()), ("\"é\\", Some(7)));
        assert_eq!((last.name, last.layer(), last.line()), ("func.return", None, Some(9)));
    }

    #[test]
    fn a_program_cut_short_has_no_function() {
        let end = PROGRAM.rfind("-> ()").unwrap();
        assert!((0..end).all(|length| functions(&PROGRAM[..length]).is_empty()));
    }
}
