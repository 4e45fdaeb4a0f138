//! The options of a custom operator: a FlexBuffer that maps names to numbers.
//!
//! The `flexbuffers` crate indexes by offsets that it has not checked, and so panics on a damaged file. This reads the
//! one shape that is needed, in which each field is as wide as its parent says, and each offset points back:
//!
//! ```text
//! names… │ n, offsets of names… │ offset of those, their width, n, values…, types… │ offset of values, type, width
//! ```

use std::ops::RangeInclusive;

use coralnpu_layers::{Fault, Result};

use crate::import::Call;

/// Of one operator. It bounds the search for a name.
const MAX_OPTIONS: usize = 1 << 10;

// The upper six bits of a type's byte. The lower two are the base-2 logarithm of the width of what it points to.
const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const INDIRECT_INT: u8 = 6;
const INDIRECT_UINT: u8 = 7;
const INDIRECT_FLOAT: u8 = 8;
const MAP: u8 = 9;
const BOOL: u8 = 26;

#[derive(Clone, Copy)]
pub struct Attributes<'b>(&'b [u8]);

/// Some bytes of a buffer, which may lie outside it.
#[derive(Clone, Copy)]
struct Field<'b> {
    buffer: &'b [u8],
    start: usize,
    width: usize,
}

impl<'b> Attributes<'b> {
    pub fn of(call: &Call<'b>) -> Self {
        Self(&call.operator.custom_options)
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// It fits an i32.
    pub fn integer(&self, name: &str) -> Result<i64> {
        self.within(name, i32::MIN.into()..=i32::MAX.into())
    }

    pub fn within(&self, name: &str, range: RangeInclusive<i64>) -> Result<i64> {
        let (value, low, high) = (self.number(name)?, range.start(), range.end());
        Some(value as i64).filter(|it| range.contains(it) && !value.is_nan()).ok_or_else(|| {
            Fault::invalid(format!("its option {name} is {value}, and must be from {low} to {high}"))
        })
    }

    pub fn size(&self, name: &str, range: RangeInclusive<usize>) -> Result<usize> {
        self.within(name, *range.start() as i64..=*range.end() as i64).map(|it| it as usize)
    }

    pub fn real(&self, name: &str) -> Result<f32> {
        self.number(name).map(|it| it as f32)
    }

    /// False if it is absent, as TFLite reads it.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.has(name) && self.number(name)? != 0.0)
    }

    fn number(&self, name: &str) -> Result<f64> {
        let (field, ty) =
            self.find(name).ok_or_else(|| Fault::invalid(format!("it lacks the option {name}")))?;
        field.number(ty).ok_or_else(|| Fault::invalid(format!("its option {name} is not a number")))
    }

    /// The field of an option, and the byte of its type.
    fn find(&self, name: &str) -> Option<(Field<'b>, u8)> {
        let (buffer, (rest, &[ty, width])) = (self.0, self.0.split_last_chunk()?);
        let root = Field { buffer, start: rest.len().checked_sub(width.into())?, width: width.into() };
        let values = root.follow(1 << (ty & 3)).filter(|_| ty >> 2 == MAP)?;
        let count = values.step(-1)?.size().filter(|&count| count <= MAX_OPTIONS)? as isize;
        let names = values.step(-3)?.follow(values.step(-2)?.size()?)?;
        let is_named = |index| {
            let text = buffer.get(names.step(index)?.follow(1)?.start..)?;
            Some(text.strip_prefix(name.as_bytes())?.first() == Some(&0))
        };
        let index = (0..count).find(|&index| is_named(index) == Some(true))?;
        let types = Field { width: 1, ..values.step(count)? };
        Some((values.step(index)?, types.step(index)?.bits()? as u8))
    }
}

impl Field<'_> {
    fn step(self, fields: isize) -> Option<Self> {
        let bytes = fields.checked_mul(self.width.try_into().ok()?)?;
        Some(Self { start: self.start.checked_add_signed(bytes)?, ..self })
    }

    /// The field of `width` that this offset points to.
    fn follow(self, width: usize) -> Option<Self> {
        Some(Self { start: self.start.checked_sub(self.size()?)?, width, ..self })
    }

    fn bits(self) -> Option<u64> {
        let bytes = self.buffer.get(self.start..)?.get(..self.width)?;
        matches!(self.width, 1 | 2 | 4 | 8)
            .then(|| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn size(self) -> Option<usize> {
        self.bits()?.try_into().ok()
    }

    fn number(self, ty: u8) -> Option<f64> {
        let is_indirect = (INDIRECT_INT..=INDIRECT_FLOAT).contains(&(ty >> 2));
        let field = if is_indirect { self.follow(1 << (ty & 3))? } else { self };
        let (bits, spare) = (field.bits()?, 64 - 8 * field.width);
        match (ty >> 2, field.width) {
            (INT | INDIRECT_INT, _) => Some(((bits << spare) as i64 >> spare) as f64),
            (UINT | INDIRECT_UINT | BOOL, _) => Some(bits as f64),
            (FLOAT | INDIRECT_FLOAT, 4) => Some(f32::from_bits(bits as u32).into()),
            (FLOAT | INDIRECT_FLOAT, 8) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use flexbuffers::{Builder, IndirectFloat, IndirectInt};

    use super::*;

    /// `widest` sets the width of all the values.
    fn written(widest: i64) -> Vec<u8> {
        let mut builder = Builder::default();
        let mut map = builder.start_map();
        map.push("shift", -3);
        map.push("shift_more", 200u8);
        map.push("far", IndirectInt(-70_000));
        map.push("scale", IndirectFloat(0.1));
        map.push("on", true);
        map.push("text", "words");
        map.push("widest", widest);
        if widest > 1 << 16 {
            map.push("half", 0.5f32);
        }
        map.end_map();
        builder.take_buffer()
    }

    #[test]
    fn what_the_format_s_own_builder_writes_is_read() {
        for widest in [1, 1 << 10, 1 << 20, 1 << 40] {
            let bytes = written(widest);
            let options = Attributes(&bytes);
            let integers = ["shift", "shift_more", "far"].map(|name| options.integer(name));
            assert_eq!(integers, [Ok(-3), Ok(200), Ok(-70_000)]);
            assert_eq!(options.integer("widest").ok(), Some(widest).filter(|&it| it < 1 << 31));
            assert_eq!(options.real("scale"), Ok(0.1));
            assert_eq!(options.real("half").ok(), (widest > 1 << 16).then_some(0.5));
            assert_eq!([options.flag("on"), options.flag("absent")], [Ok(true), Ok(false)]);
            assert!(["text", "shif"].iter().all(|name| options.integer(name).is_err()));
            assert!(options.within("shift", 0..=31).is_err());
        }
    }

    #[test]
    fn damaged_options_are_read_or_refused() {
        let (mut rng, mut refused) = (fastrand::Rng::with_seed(0), 0);
        let whole = [1, 1 << 10, 1 << 20, 1 << 40].map(written);
        for turn in 0..100_000 {
            let mut bytes = whole[turn % whole.len()].clone();
            for _ in 0..rng.usize(1..5) {
                let (start, byte) = (rng.usize(..bytes.len()), [rng.u8(..), 0, 0x7f, 0xff][rng.usize(..4)]);
                bytes.iter_mut().skip(start).take(1 << rng.usize(..4)).for_each(|it| *it = byte);
            }
            let options = Attributes(&bytes[if turn % 7 == 0 { rng.usize(..=bytes.len()) } else { 0 }..]);
            _ = (options.real("scale"), options.flag("on"), options.integer("far"));
            refused += usize::from(options.integer("widest").is_err());
        }
        assert!((10_000..90_000).contains(&refused), "{refused}");
    }
}
