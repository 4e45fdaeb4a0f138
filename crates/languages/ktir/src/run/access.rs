//! Loads and stores, and the traffic that they cause.

use std::ops::Range;

use super::memory::{Area, Port, STICK_BYTES, Write};
use super::view::{BoundTile, Run, Strided};
use crate::ir::{Dtype, Op, Space};
use crate::latency::Traffic;
use crate::tensor::Data;
use crate::{Error, ErrorKind, Result, float};

/// One load or store of one core.
pub struct Access<'r, 'p, 'a> {
    pub port: &'r mut Port<'p, 'a>,
    pub core: usize,
    pub op: &'r Op,
    pub traffic: Traffic,
}

/// The parts of some runs that lie in an area: the place of each in the tile, and its bytes in the area.
struct Located {
    area: Area,
    parts: Vec<(usize, Range<usize>)>,
}

impl Access<'_, '_, '_> {
    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!("{} on core {} {cause}", self.op.definition.name, self.core);
        self.op.position.error(ErrorKind::Address, message)
    }

    /// Finds the area at `anchor`, counts the traffic, and leaves out what is past the end of an array.
    fn locate(&mut self, view: &Strided, anchor: i64, runs: &[Run]) -> Result<Located> {
        let found = self.port.memory().find(view.space, self.core, anchor, view.element);
        let (area, start, length) = found.map_err(|cause| self.fault(cause))?;
        let (size, mut parts) = (view.element.stored().bytes(), Vec::with_capacity(runs.len()));
        for run in runs {
            let first = run.pointer.saturating_sub(start);
            let end = first.saturating_add(run.length as i64);
            if first < 0 {
                return Err(self.fault(format!("reaches before {}", self.port.memory().describe(area, 0))));
            } else if end > length && view.space != Space::Hbm {
                return Err(self.fault("reaches past the end of LX"));
            } else if first < length {
                parts.push((run.in_tile, first as usize * size..end.min(length) as usize * size));
            }
        }
        match view.space {
            Space::Hbm => self.traffic.hbm_bytes += STICK_BYTES as u64 * sticks(runs, size),
            Space::Lx(_) => {
                self.traffic.lx_bytes += runs.iter().map(|run| (run.length * size) as u64).sum::<u64>()
            }
        }
        Ok(Located { area, parts })
    }

    fn read(&mut self, view: &Strided, anchor: i64, runs: &[Run], into: &mut Elements) -> Result<()> {
        let Located { area, parts } = self.locate(view, anchor, runs)?;
        let hull =
            parts.iter().map(|part| part.1.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Some(hull) = hull else { return Ok(()) };
        let bytes = self.port.read(area, hull);
        if bytes.is_empty() {
            return Err(self.fault(format!("reads {area}, to which nothing was stored")));
        }
        parts.into_iter().for_each(|(in_tile, range)| into.decode(view.element, in_tile, &bytes[range]));
        Ok(())
    }

    /// Each partition that the tile touches, the address that decides its area, and its runs.
    fn resolve<'t>(
        &mut self,
        tile: &'t BoundTile,
        element: Dtype,
    ) -> Result<Vec<(&'t Strided, i64, Vec<Run>)>> {
        let viewed = tile.views[0].0[0].view.element;
        if viewed != element {
            return Err(self.fault(format!("has a tensor of {element} for a view of {viewed}")));
        }
        let mut indices = Vec::new();
        for (pointers, view) in
            tile.index_pointers().map_err(|cause| self.fault(cause))?.iter().zip(&tile.views[1..])
        {
            let runs: Vec<_> = pointers
                .iter()
                .enumerate()
                .map(|(in_tile, &pointer)| Run { in_tile, pointer, length: 1 })
                .collect();
            let (view, mut read) = (&view.0[0].view, Elements::zeros(Dtype::I64, runs.len()));
            self.read(view, view.pointer, &runs, &mut read)?;
            if let Some(index) = read.integers.iter().find(|index| **index < 0) {
                return Err(self.fault(format!("reads the negative index {index}")));
            }
            indices.push(read.integers);
        }
        let touched = tile.views[0].0.iter().zip(tile.runs(&indices)).filter(|(_, runs)| !runs.is_empty());
        let anchor = |view: &Strided, runs: &[Run]| {
            if tile.op.origin.is_some() { runs[0].pointer } else { view.pointer }
        };
        let touched: Vec<_> =
            touched.map(|(part, runs)| (&part.view, anchor(&part.view, &runs), runs)).collect();
        if touched.is_empty() {
            return Err(self.fault("has a tile that lies in no partition of its view"));
        }
        // Indices in LX cost nothing, and neither does a tile that is all in LX.
        self.traffic.lx_bytes = 0;
        self.traffic.crosses_ring =
            [true, false].iter().all(|&hbm| touched.iter().any(|it| (it.0.space == Space::Hbm) == hbm));
        Ok(touched)
    }

    pub fn load(&mut self, tile: &BoundTile, element: Dtype) -> Result<Data> {
        let mut read = Elements::zeros(element, tile.op.points.count());
        for (view, anchor, runs) in self.resolve(tile, element)? {
            self.read(view, anchor, &runs, &mut read)?;
        }
        Ok(if element.is_float() {
            Data::Floats(read.floats.into())
        } else {
            Data::Integers(read.integers.into())
        })
    }

    pub fn store(&mut self, tile: &BoundTile, element: Dtype, data: &Data) -> Result<()> {
        for (view, anchor, runs) in self.resolve(tile, element)? {
            let Located { area, parts } = self.locate(view, anchor, &runs)?;
            let mut bytes = vec![0; parts.iter().map(|part| part.1.len()).sum()];
            let mut rest = &mut bytes[..];
            for (in_tile, range) in &parts {
                encode(
                    element,
                    data,
                    *in_tile,
                    rest.split_off_mut(..range.len()).expect("the bytes are those of the parts"),
                );
            }
            let ranges = parts.into_iter().map(|part| part.1).collect();
            self.port.write(self.core, Write { area, ranges, bytes, position: self.op.position })?;
        }
        Ok(())
    }
}

/// The distinct sticks that runs at addresses that are not negative touch.
fn sticks(runs: &[Run], element_bytes: usize) -> u64 {
    let shift = (STICK_BYTES / element_bytes).ilog2();
    let span =
        |run: &Run| (run.pointer as u64 >> shift, (run.pointer as u64 + run.length as u64 - 1) >> shift);
    let mut spans: Vec<_> = runs.iter().map(span).collect();
    spans.sort_unstable();
    let add = |(count, next): (u64, u64), (first, last): (u64, u64)| {
        (count + (last + 1).saturating_sub(first.max(next)), next.max(last + 1))
    };
    spans.into_iter().fold((0, 0), add).0
}

/// A tensor that is being loaded. One of the lists is empty.
struct Elements {
    floats: Vec<f32>,
    integers: Vec<i64>,
}

impl Elements {
    fn zeros(element: Dtype, count: usize) -> Self {
        let (floats, integers) = if element.is_float() { (count, 0) } else { (0, count) };
        Self { floats: vec![0.0; floats], integers: vec![0; integers] }
    }

    fn decode(&mut self, element: Dtype, at: usize, bytes: &[u8]) {
        fn each<T, const N: usize>(values: &mut [T], bytes: &[u8], decode: impl Fn([u8; N]) -> T) {
            values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, bytes)| *value = decode(*bytes));
        }
        let Self { floats, integers } = self;
        match element {
            Dtype::F16 => each(&mut floats[at..], bytes, |it| float::from_f16(u16::from_le_bytes(it))),
            Dtype::Bf16 => {
                each(&mut floats[at..], bytes, |[low, high]| f32::from_le_bytes([0, 0, low, high]))
            }
            Dtype::F32 => each(&mut floats[at..], bytes, f32::from_le_bytes),
            Dtype::I1 => each(&mut integers[at..], bytes, |[byte]| -i64::from(byte != 0)),
            Dtype::I8 => each(&mut integers[at..], bytes, |it| i8::from_le_bytes(it).into()),
            Dtype::I16 => each(&mut integers[at..], bytes, |it| i16::from_le_bytes(it).into()),
            Dtype::I32 | Dtype::Index => each(&mut integers[at..], bytes, |it| i32::from_le_bytes(it).into()),
            _ => each(&mut integers[at..], bytes, i64::from_le_bytes),
        }
    }
}

fn encode(element: Dtype, data: &Data, at: usize, bytes: &mut [u8]) {
    fn each<T: Copy, const N: usize>(values: &[T], bytes: &mut [u8], encode: impl Fn(T) -> [u8; N]) {
        bytes.as_chunks_mut().0.iter_mut().zip(values).for_each(|(bytes, value)| *bytes = encode(*value));
    }
    let (floats, integers) = (data.floats(), data.integers());
    match element {
        Dtype::F16 => each(&floats[at..], bytes, |it| float::to_f16(it).to_le_bytes()),
        Dtype::Bf16 => each(&floats[at..], bytes, |it| ((it.to_bits() >> 16) as u16).to_le_bytes()),
        Dtype::F32 => each(&floats[at..], bytes, f32::to_le_bytes),
        Dtype::I1 => each(&integers[at..], bytes, |it| [it as u8 & 1]),
        Dtype::I8 => each(&integers[at..], bytes, |it| [it as u8]),
        Dtype::I16 => each(&integers[at..], bytes, |it| (it as i16).to_le_bytes()),
        Dtype::I32 | Dtype::Index => each(&integers[at..], bytes, |it| (it as i32).to_le_bytes()),
        _ => each(&integers[at..], bytes, i64::to_le_bytes),
    }
}
