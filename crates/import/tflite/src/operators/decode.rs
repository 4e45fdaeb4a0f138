//! tflite-micro's `TFLM_DECODE`, which expands compressed constants. Here they are expanded once, at import.
//!
//! Each result has two inputs. One is a stream of bits, the highest of each byte first. The other is a header and a
//! table:
//!
//! | Byte | Holds |
//! |---|---|
//! | 0 | The method: 0 for a look-up table, 1 for Huffman codes, 2 for pruning |
//! | 1, 4 | The versions of the header and of the method |
//! | 5 | Look-up: the bits of an index. Huffman: whether an entry has 32 bits, and from bit 4 the first step's bits less 1 |
//! | 6 | Look-up: the entries for each channel |
//! | 16 on | The table |

use coralnpu_layers::{Fault, Result, Tensor, count};

use crate::Element;
use crate::import::{Call, Declared};

const HEADER_BYTES: usize = 16;

const ELEMENTS: [Element; 6] =
    [Element::BOOL, Element::I8, Element::I16, Element::I32, Element::I64, Element::F32];

pub fn decode<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let data = |position| match call.declared(position)? {
        tensor if tensor.is_constant() => Ok(&tensor.0.data[..]),
        _ => Err(Fault::invalid(format!("its input {position} is not a constant"))),
    };
    let expand = |(index, result)| expand(call, data(2 * index)?, data(2 * index + 1)?, result);
    call.results().enumerate().map(expand).collect()
}

fn expand<'b>(call: &Call<'b>, stream: &[u8], ancillary: &[u8], result: Declared<'b>) -> Result<Tensor<'b>> {
    if !ELEMENTS.contains(&result.element) {
        return Err(result.no_type());
    }
    let damaged = || Fault::invalid(format!("the compressed data of {:?} is cut short", result.short_name()));
    let (header, table) = ancillary.split_first_chunk::<HEADER_BYTES>().ok_or_else(damaged)?;
    if let Some(version) = [header[1], header[4]].into_iter().find(|&it| it != 1) {
        return Err(Fault::unsupported(format!(
            "its compression has the version {version}, and only 1 is read"
        )));
    }
    let (builder, scalar) = (call.builder, result.scalar()?);
    // Each element and each step through Huffman's tables takes a bit or more, so this bounds the time too.
    if result.elements() > 8 * stream.len() {
        return Err(damaged());
    }
    builder.spend(result.elements().saturating_mul(scalar.bytes()).saturating_add(8 * stream.len()));
    builder.check()?;
    let packed = Packed { bits: Bits { stream, next: 0 }, table, result, size: scalar.bytes() };
    let mut bytes = match header[0] {
        0 if header[5] & 7 == 0 => return Err(Fault::invalid("its look-up table has indices of 0 bits")),
        0 => packed.look_up((header[5] & 7).into(), header[6].into()),
        1 if scalar.bytes() > 2 || result.is(Element::BOOL) => return Err(result.no_type()),
        1 => packed.huffman(if header[5] & 1 == 1 { 4 } else { 2 }, usize::from(header[5] >> 4) + 1),
        2 => packed.unprune(),
        other => return Err(Fault::unsupported(format!("it has the compression method {other}"))),
    }
    .ok_or_else(damaged)?;
    if result.is(Element::BOOL) {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    result.hold(builder.constant(&result.shape, scalar, &bytes))
}

struct Bits<'a> {
    stream: &'a [u8],
    next: usize,
}

impl Bits<'_> {
    /// Past the end there are zeros, since the last Huffman code is looked up with more bits than it has.
    fn peek(&self, count: usize) -> usize {
        let bit = |at: usize| self.stream.get(at / 8).map_or(0, |byte| byte >> (7 - at % 8) & 1);
        (self.next..self.next + count).fold(0, |value, at| value << 1 | usize::from(bit(at)))
    }

    fn take(&mut self, count: usize) -> Option<usize> {
        let value = self.peek(count);
        self.next += count;
        (self.next <= 8 * self.stream.len()).then_some(value)
    }
}

/// One compressed constant. Each method gives its bytes, or `None` if the stream or the table ends too soon.
struct Packed<'a> {
    bits: Bits<'a>,
    table: &'a [u8],
    result: Declared<'a>,
    /// Of an element, in bytes.
    size: usize,
}

impl<'a> Packed<'a> {
    /// For each element in turn, the index of its scale.
    fn channels(&self) -> impl Iterator<Item = usize> + use<> {
        let (channels, axis) =
            self.result.quantization.as_ref().map_or((1, 0), |it| (it.scales.len(), it.axis));
        let run = count(self.result.shape.get(axis + 1..).unwrap_or_default());
        (0..self.result.elements()).map(move |index| index / run % channels)
    }

    fn entry(&self, index: usize, size: usize) -> Option<&'a [u8]> {
        self.table.get(index * size..)?.get(..size)
    }

    /// Each element is an index into its channel's part of the table.
    fn look_up(mut self, width: usize, stride: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        for channel in self.channels() {
            let index = channel * stride + self.bits.take(width)?;
            bytes.extend(self.entry(index, self.size)?);
        }
        Some(bytes)
    }

    /// A set bit stands for the table's next entry, and a clear one for the zero point.
    fn unprune(mut self) -> Option<Vec<u8>> {
        let (mut bytes, mut entries) = (Vec::new(), self.table.chunks_exact(self.size));
        let parameters = self.result.0.quantization.as_ref().filter(|_| !self.result.is(Element::F32));
        for channel in self.channels() {
            let zero = parameters.map_or(0, |it| it.zero_points[channel]).to_le_bytes();
            bytes.extend(if self.bits.take(1)? == 1 { entries.next()? } else { &zero[..self.size] });
        }
        Some(bytes)
    }

    /// From its top, an entry has a bit that marks a symbol, four bits of a count, and a value. A symbol's count is how
    /// many bits of this step its code has. Else the value is the distance to the next table, of `count + 1` bits.
    fn huffman(mut self, entry_bytes: usize, first_width: usize) -> Option<Vec<u8>> {
        let (mut bytes, value_bits) = (Vec::new(), 8 * entry_bytes - 5);
        for _ in 0..self.result.elements() {
            let (mut place, mut width) = (0, first_width);
            let symbol = loop {
                place += self.bits.peek(width);
                let entry =
                    self.entry(place, entry_bytes)?.iter().rfold(0, |all, &it| all << 8 | usize::from(it));
                let (count, value) = (entry >> value_bits & 15, entry & ((1 << value_bits) - 1));
                if entry >> (value_bits + 4) == 1 {
                    self.bits.take(count.min(width))?;
                    break value;
                }
                self.bits.take(width)?;
                (place, width) = (place + value, count + 1);
            };
            bytes.extend(&symbol.to_le_bytes()[..self.size]);
        }
        Some(bytes)
    }
}
