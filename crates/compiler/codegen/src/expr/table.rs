//! Constant data, shared without copying.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use coralnpu_graph::Element;

use super::wrap;

/// Little-endian elements. Two tables are equal if they are the same allocation.
#[derive(Clone)]
pub struct Table(Arc<[u8]>, Series);

/// In each of `count` turns of the outermost repeat, the table starts `stride` bytes further on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Series {
    count: usize,
    stride: i64,
}

const ONCE: Series = Series { count: 1, stride: 0 };

impl Table {
    pub fn new(bytes: Arc<[u8]>) -> Self {
        Self(bytes, ONCE)
    }

    pub fn of_values(element: Element, values: &[i64]) -> Self {
        let mask = if element == Element::I1 { 1 } else { -1 };
        let mut bytes = Vec::with_capacity(values.len() * element.bytes());
        for value in values {
            bytes.extend_from_slice(&(value & mask).to_le_bytes()[..element.bytes()]);
        }
        Self(bytes.into(), ONCE)
    }

    pub fn in_turns(&self, count: usize, stride: i64) -> Self {
        Self(self.0.clone(), Series { count, stride })
    }

    /// Where it starts in each turn.
    pub fn turns(&self) -> impl ExactSizeIterator<Item = i64> + use<> {
        let Series { count, stride } = self.1;
        (0..count).map(move |turn| turn as i64 * stride)
    }

    pub fn shared(&self) -> Arc<[u8]> {
        self.0.clone()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The element at `offset` bytes, sign-extended; 0 past the end.
    pub fn read(&self, element: Element, offset: i64) -> i64 {
        let rest = self.0.get(offset as usize..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        wrap(i64::from_le_bytes(word), element)
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) && self.1 == other.1
    }
}

impl Eq for Table {}

impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({} bytes)", self.0.len())
    }
}
