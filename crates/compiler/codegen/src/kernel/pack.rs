//! Lays constants out in the order in which a kernel reads them: by tile, by block, by step, by lane.

use coralnpu_graph::Element;
use coralnpu_target::{ROW_BYTES, VLEN_BYTES};

use super::matrix::{self, Factors};
use super::schedule::{Blocking, Order, pieces};
use crate::asm::Width;
use crate::expr::{Expr, Memory};
use crate::loops::{Extents, MAX_LOOPS, STILL, Strides, offset_of, per_loop, points, spread};
use crate::nest::Nest;

/// Where each element of a packed operand is. Tiles and blocks that overlap each have their own copy.
#[derive(Clone, Debug)]
pub struct Packing {
    /// Each table, its stored type, and its offset in the record that one step of a block reads.
    pub fields: Vec<(Expr, Element, i64)>,
    /// The strides of steps within a block, of blocks within a tile, and of tiles.
    pub unit: Strides,
    pub block: Strides,
    pub tile: Strides,
    pub block_bytes: usize,
    pub tile_bytes: usize,
    pub bytes: usize,
    /// Whether records are padded to whole register groups, so that several load at once.
    pub is_padded: bool,
    /// For the matrix unit: the bytes from each strip of a factor to the next, or else from each piece of the epilogue.
    pub piece_bytes: Option<i64>,
    is_factor: bool,
}

/// Gives strides to `loops`, innermost last, around something of `bytes`, and returns the total.
fn nest_around(
    strides: &mut Strides,
    loops: impl DoubleEndedIterator<Item = usize>,
    counts: &Extents,
    bytes: usize,
) -> usize {
    loops.rev().filter(|&d| counts[d] > 1).fold(bytes, |inner, d| {
        strides[d] = inner as i64;
        inner * counts[d]
    })
}

impl Packing {
    pub fn new(
        nest: &Nest,
        span: &Extents,
        tables: &[(Expr, Element)],
        blocking: &Blocking,
        order: &Order,
        tile: &Extents,
    ) -> Self {
        let strips = blocking.piece_starts().len() * blocking.piece().div_ceil(matrix::SIDE);
        Self::with_strips(nest, span, tables, (blocking, order), tile, strips)
    }

    /// The same, where a block has so many `strips` of it, if it is a factor on the matrix unit.
    pub fn with_strips(
        nest: &Nest,
        span: &Extents,
        tables: &[(Expr, Element)],
        (blocking, order): (&Blocking, &Order),
        tile: &Extents,
        strips: usize,
    ) -> Self {
        let within = |size: &Extents| per_loop(|d| size[d].min(span[d]));
        let (block, tile) = (within(&blocking.block), within(tile));
        let lanes = block[blocking.vector].min(blocking.piece());
        let is_weight = order.reductions.iter().any(|&d| span[d] > 1);
        let is_factor = is_weight && blocking.is_matrix();
        let is_padded =
            is_factor || (is_weight && lanes > 1 && blocking.burst > 0 && !nest.reduces[blocking.vector]);
        let mut record = 0;
        let mut field = |&(table, element): &(Expr, Element)| {
            let offset = record;
            record += if is_factor {
                matrix::SIDE * element.bytes()
            } else if is_padded {
                (Width::new(lanes).capacity * element.bytes()).max(VLEN_BYTES as usize)
            } else {
                lanes * element.bytes()
            };
            (table, element, offset as i64)
        };
        let fields = tables.iter().map(&mut field).collect();
        let (mut unit, mut block_strides, mut tile_strides) = (STILL, STILL, STILL);
        let rows = order.rows.iter().filter(|_| !is_factor);
        let bytes = nest_around(&mut unit, order.steps.iter().chain(rows).copied(), &block, record);
        let (piece_bytes, block_bytes) = if is_factor {
            let strip = bytes.next_multiple_of(matrix::GROUP_BYTES);
            (Some(strip as i64), strips * strip)
        } else if blocking.is_matrix() && span[blocking.vector] > 1 {
            (Some(bytes as i64), blocking.piece_starts().len() * bytes)
        } else {
            (None, bytes)
        };
        let blocks = order.parallel.iter().chain(&order.reductions).copied();
        let tile_bytes = nest_around(&mut block_strides, blocks, &pieces(&tile, &block), block_bytes)
            .next_multiple_of(ROW_BYTES as usize);
        let bytes = nest_around(&mut tile_strides, 0..MAX_LOOPS, &pieces(span, &tile), tile_bytes);
        Self {
            fields,
            unit,
            block: block_strides,
            tile: tile_strides,
            block_bytes,
            tile_bytes,
            bytes,
            is_padded,
            piece_bytes,
            is_factor,
        }
    }

    /// Each lane of a block, with its offset there.
    fn lanes(&self, blocking: &Blocking, element: Element) -> Vec<(usize, i64)> {
        let piece = blocking.piece();
        let strip = if self.is_factor { matrix::SIDE } else { piece };
        let lane = |(index, start): (usize, usize), lane: usize| {
            let strips = index * piece.div_ceil(strip) + lane / strip;
            (
                start + lane,
                strips as i64 * self.piece_bytes.unwrap_or(0) + (lane % strip * element.bytes()) as i64,
            )
        };
        blocking
            .piece_starts()
            .enumerate()
            .flat_map(|it| (0..piece).map(move |index| lane(it, index)))
            .collect()
    }

    pub fn data(
        &self,
        nest: &Nest,
        span: &Extents,
        blocking: &Blocking,
        tile: &Extents,
        turn: usize,
    ) -> Vec<u8> {
        let mut bytes = vec![0; self.bytes];
        let (block, tile) =
            (per_loop(|d| blocking.block[d].min(span[d])), per_loop(|d| tile[d].min(span[d])));
        // A parallel loop's last piece is moved back to fit; a reduction's is cut short.
        let start = |d: usize, piece: usize, size: usize, extent: usize| match nest.reduces[d] {
            true => piece * size,
            false => (piece * size).min(extent - size),
        };
        let all: Vec<usize> = (0..MAX_LOOPS).collect();
        for &(table, element, field) in &self.fields {
            let Some(access) = nest.exprs.access(table) else { continue };
            let Memory::Table(values) = &access.memory else { continue };
            let origin = access.offset + values.turns().nth(turn).unwrap_or(0);
            let source = nest.exprs.element(table);
            let dropped_bits = if element == Element::Bf16 { source.bits() - element.bits() } else { 0 };
            let factors = Factors::of(nest, blocking.vector).filter(|_| self.is_factor);
            let offset = factors.filter(|it| it.right.load == table).map_or(0, |it| it.offset);
            let within_block = per_loop(|d| match d == blocking.vector {
                true => self.lanes(blocking, element),
                false => (0..block[d]).map(|step| (step, step as i64 * self.unit[d])).collect(),
            });
            for at in points(&all, &pieces(span, &tile)) {
                let (mut from, mut to) = (vec![origin], vec![field + offset_of(&at, &self.tile)]);
                for d in (0..MAX_LOOPS).filter(|&d| span[d] > 1) {
                    let first = start(d, at[d], tile[d], span[d]);
                    let place = |piece: usize, &(step, offset): &(usize, i64)| {
                        let index = first + start(d, piece, block[d], tile[d]) + step;
                        let offsets =
                            (index as i64 * access.strides[d], piece as i64 * self.block[d] + offset);
                        (index < span[d].min(first + tile[d])).then_some(offsets)
                    };
                    let places: Vec<(i64, i64)> = (0..tile[d].div_ceil(block[d]))
                        .flat_map(|piece| within_block[d].iter().filter_map(move |it| place(piece, it)))
                        .collect();
                    from = spread(from, places.iter().map(|place| place.0));
                    to = spread(to, places.iter().map(|place| place.1));
                }
                for (from, to) in from.into_iter().zip(to) {
                    let value = ((values.read(source, from) - offset) >> dropped_bits).to_le_bytes();
                    bytes[to as usize..][..element.bytes()].copy_from_slice(&value[..element.bytes()]);
                }
            }
        }
        bytes
    }
}
