//! Lays constants out in the order in which a kernel reads them: by tile, by block, by step, by lane.

use coralnpu_graph::Element;
use coralnpu_target::{ROW_BYTES, VLEN_BYTES};

use super::matrix;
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
        let within = |size: &Extents| per_loop(|d| size[d].min(span[d]));
        let (block, tile) = (within(&blocking.block), within(tile));
        let lanes = block[blocking.vector];
        let is_weight = order.reductions.iter().any(|&d| span[d] > 1);
        let feeds_matrix = is_weight && blocking.is_matrix();
        let is_padded =
            feeds_matrix || (is_weight && lanes > 1 && blocking.burst > 0 && !nest.reduces[blocking.vector]);
        let mut record = 0;
        let mut field = |&(table, element): &(Expr, Element)| {
            let offset = record;
            record += if feeds_matrix {
                lanes.next_multiple_of(matrix::SIDE) * element.bytes()
            } else if is_padded {
                (Width::new(lanes).capacity * element.bytes()).max(VLEN_BYTES as usize)
            } else {
                lanes * element.bytes()
            };
            (table, element, offset as i64)
        };
        let fields = tables.iter().map(&mut field).collect();
        let (mut unit, mut block_strides, mut tile_strides) = (STILL, STILL, STILL);
        let mut block_bytes =
            nest_around(&mut unit, order.steps.iter().chain(&order.rows).copied(), &block, record);
        if feeds_matrix {
            block_bytes = block_bytes.next_multiple_of(matrix::GROUP_BYTES);
        }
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
        }
    }

    pub fn data(&self, nest: &Nest, span: &Extents, blocking: &Blocking, tile: &Extents) -> Vec<u8> {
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
            let source = nest.exprs.element(table);
            let dropped_bits = if element == Element::Bf16 { source.bits() - element.bits() } else { 0 };
            let mut unit = self.unit;
            unit[blocking.vector] = element.bytes() as i64;
            for at in points(&all, &pieces(span, &tile)) {
                let (mut from, mut to) = (vec![access.offset], vec![field + offset_of(&at, &self.tile)]);
                for d in (0..MAX_LOOPS).filter(|&d| span[d] > 1) {
                    let first = start(d, at[d], tile[d], span[d]);
                    let places: Vec<(i64, i64)> = (0..tile[d].next_multiple_of(block[d]))
                        .map(|slot| (slot / block[d], slot % block[d]))
                        .map(|(piece, step)| (first + start(d, piece, block[d], tile[d]) + step, piece, step))
                        .filter(|(index, ..)| *index < span[d].min(first + tile[d]))
                        .map(|(index, piece, step)| {
                            (
                                index as i64 * access.strides[d],
                                piece as i64 * self.block[d] + step as i64 * unit[d],
                            )
                        })
                        .collect();
                    from = spread(from, places.iter().map(|place| place.0));
                    to = spread(to, places.iter().map(|place| place.1));
                }
                for (from, to) in from.into_iter().zip(to) {
                    let value = (values.read(source, from) >> dropped_bits).to_le_bytes();
                    bytes[to as usize..][..element.bytes()].copy_from_slice(&value[..element.bytes()]);
                }
            }
        }
        bytes
    }
}
