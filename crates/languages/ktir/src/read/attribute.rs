//! Attributes, their dictionaries and their aliases.

use std::rc::Rc;

use super::Reader;
use crate::ir::{AffineMap, IntegerSet, Space, Type};
use crate::{Position, Result, limits};

#[derive(Clone)]
pub(super) enum Attribute<'a> {
    Integer(i64),
    /// A string, or the word in an enumeration such as `#linalg.iterator_type<parallel>`.
    Text(&'a str),
    List(Rc<[Attribute<'a>]>),
    Dictionary(Rc<Attributes<'a>>),
    Map(AffineMap),
    Set(IntegerSet),
    Space(Space),
    Type(Type),
    /// Of a kind that no op reads.
    Other,
}

#[derive(Clone)]
pub(super) struct Attributes<'a> {
    position: Position,
    entries: Vec<(&'a str, Position, Attribute<'a>)>,
}

impl<'a> Attribute<'a> {
    pub fn list<T>(&self, item: impl Fn(&Self) -> Option<T>) -> Option<Vec<T>> {
        if let Self::List(items) = self { items.iter().map(item).collect() } else { None }
    }

    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(*value) } else { None }
    }

    pub fn integers(&self) -> Option<Vec<i64>> {
        self.list(Self::integer)
    }

    pub fn text(&self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn map(&self) -> Option<AffineMap> {
        if let Self::Map(map) = self { Some(map.clone()) } else { None }
    }

    pub fn set(&self) -> Option<IntegerSet> {
        if let Self::Set(set) = self { Some(set.clone()) } else { None }
    }
}

impl<'a> Attributes<'a> {
    pub fn take(&mut self, name: &str) -> Option<Attribute<'a>> {
        Some(self.entries.remove(self.entries.iter().position(|entry| entry.0 == name)?).2)
    }

    /// Takes out an attribute that, if it is there, must be of the `kind` that `read` accepts.
    pub fn optional<T>(
        &mut self,
        name: &str,
        kind: &str,
        read: impl Fn(&Attribute<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(index) = self.entries.iter().position(|entry| entry.0 == name) else { return Ok(None) };
        let (_, position, value) = self.entries.remove(index);
        read(&value).map(Some).ok_or_else(|| position.invalid(format!("{name} must be {kind}")))
    }

    pub fn required<T>(
        &mut self,
        name: &str,
        kind: &str,
        read: impl Fn(&Attribute<'a>) -> Option<T>,
    ) -> Result<T> {
        let value = self.optional(name, kind, read)?;
        value.ok_or_else(|| self.position.invalid(format!("the attribute {name} is missing")))
    }

    /// Refuses what is left, except the names with a dot, which by MLIR's rule any tool may drop.
    pub fn finish(self) -> Result<()> {
        match self.entries.iter().find(|entry| !entry.0.contains('.')) {
            Some((name, position, _)) => Err(position.invalid(format!("unknown attribute {name}"))),
            None => Ok(()),
        }
    }
}

impl<'a> Reader<'a> {
    /// `#name = attribute` or `!name = type`
    pub(super) fn alias(&mut self) -> Result<()> {
        let (position, sigil) = (self.position(), if self.sees("#") { "#" } else { "!" });
        let name = self.name(sigil, "the name of an alias")?;
        self.expect("=")?;
        let (start, aliased) = (self.cursor, self.aliased_bytes);
        let bytes = |r: &Self| r.bytes_since(start) + r.aliased_bytes - aliased;
        let is_new = if sigil == "#" {
            let entry = (self.attribute()?, bytes(self));
            self.aliases.insert(name, entry).is_none()
        } else {
            let entry = (self.read_type()?, bytes(self));
            self.type_aliases.insert(name, entry).is_none()
        };
        position.require(is_new, || format!("{sigil}{name} is defined twice"))
    }

    /// Counts one use of an alias. Each costs what its text would have.
    pub(super) fn unfold<T>(&mut self, position: Position, (value, bytes): (T, usize)) -> Result<T> {
        self.aliased_bytes += bytes;
        position.require(self.aliased_bytes <= limits::ALIASED_BYTES, || {
            format!("the uses of aliases unfold past the limit of {} MiB", limits::ALIASED_BYTES >> 20)
        })?;
        Ok(value)
    }

    /// A dictionary, or none if no brace is next.
    pub(super) fn attributes(&mut self) -> Result<Attributes<'a>> {
        let position = self.position();
        let entry = |r: &mut Self| {
            let position = r.position();
            let name = if r.sees("\"") { r.string()? } else { r.word("the name of an attribute")? };
            Ok((name, position, if r.eat("=") { r.member(true)? } else { Attribute::Other }))
        };
        let entries = if self.sees("{") { self.list("{}", entry)? } else { Vec::new() };
        let mut names = rustc_hash::FxHashSet::default();
        match entries.iter().find(|entry| !names.insert(entry.0)) {
            Some((name, position, _)) => Err(position.invalid(format!("{name} is given twice"))),
            None => Ok(Attributes { position, entries }),
        }
    }

    pub(super) fn skip_attributes(&mut self) -> Result<()> {
        self.attributes()?.finish()
    }

    /// An attribute inside another. No op reads a deeper one than a list in a dictionary, and keeping them would
    /// let aliases nest without limit.
    fn member(&mut self, keeps_lists: bool) -> Result<Attribute<'a>> {
        Ok(match self.nested(Self::attribute)? {
            Attribute::List(_) if !keeps_lists => Attribute::Other,
            Attribute::Dictionary(_) => Attribute::Other,
            value => value,
        })
    }

    pub(super) fn attribute(&mut self) -> Result<Attribute<'a>> {
        if self.sees("#") {
            return self.named_attribute();
        }
        Ok(if self.eat_word("affine_map") {
            Attribute::Map(self.affine_map()?)
        } else if self.eat_word("affine_set") {
            Attribute::Set(self.affine_set()?)
        } else if self.sees("[") {
            Attribute::List(self.list("[]", |r| r.member(false))?.into())
        } else if self.sees("{") {
            Attribute::Dictionary(self.attributes()?.into())
        } else if self.sees("\"") {
            Attribute::Text(self.string()?)
        } else if self.eat_word("array") {
            self.expect("<").and_then(|()| self.read_type())?;
            let items = if self.eat(":") { self.commas(Self::number)? } else { Vec::new() };
            self.expect(">").map(|()| Attribute::List(items.into()))?
        } else if self.sees_word("loc") {
            self.location().map(|_| Attribute::Other)?
        } else if self.sees_word("tensor") {
            // An array may be larger than any tensor.
            self.expect_word("tensor").and_then(|()| self.expect("<"))?;
            self.array_type().map(Attribute::Type)?
        } else {
            let number = self.number()?;
            if self.eat("<") {
                self.skip_to(">")?;
            }
            if self.eat(":") {
                self.read_type()?;
            }
            number
        })
    }

    fn number(&mut self) -> Result<Attribute<'a>> {
        Ok(self.literal()?.parse().map_or(Attribute::Other, Attribute::Integer))
    }

    fn named_attribute(&mut self) -> Result<Attribute<'a>> {
        let position = self.position();
        let name = self.name("#", "an attribute")?;
        if !name.contains('.') {
            let alias = self.aliases.get(name).cloned();
            return self
                .unfold(position, alias.ok_or_else(|| position.invalid(format!("#{name} is not defined")))?);
        }
        if !self.eat("<") {
            return Ok(Attribute::Other);
        }
        let (global, local, core) = match name {
            "ktdp.memory_space" => ("global", "ct_local", "ct_id"),
            "ktdp.spyre_memory_space" => ("HBM", "LX", "core"),
            _ => {
                let word = self.word("a word").map_or(Attribute::Other, Attribute::Text);
                return self.skip_to(">").map(|()| word);
            }
        };
        let space = if self.eat_word(global) {
            Space::Hbm
        } else if !self.eat_word(local) {
            return Err(self.expected(&format!("the memory space '{global}' or '{local}'")));
        } else if self.eat(",") {
            let id = self.expect_word(core).and_then(|()| self.expect("=")).and_then(|()| self.count())?;
            position.require(id < limits::CORES, || format!("there is no core {id}"))?;
            Space::Lx(Some(id))
        } else {
            Space::Lx(None)
        };
        self.expect(">").map(|()| Attribute::Space(space))
    }
}
