//! HBM, of which only the arrays exist, and the addressable side of each core's LX.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Array, Options};
use crate::ir::{Dtype, Space};
use crate::{Error, ErrorKind, Position, Result};

/// The unit of HBM transfers and of alignment.
pub const STICK_BYTES: usize = 128;

const FIRST_ADDRESS: usize = 0x10000;

/// A core that runs ahead and stores more than this runs again in its turn.
const MAX_DEFERRED_BYTES: usize = 64 << 20;

/// One stretch of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area {
    /// That of this core.
    Lx(usize),
    /// The array that was allocated at this position.
    Array(usize),
}

struct Placed<'a> {
    name: &'a str,
    address: usize,
    array: Array<'a>,
}

pub struct Memory<'a> {
    /// Empty until the first store to it.
    lx: Vec<Vec<u8>>,
    lx_bytes: usize,
    arrays: Vec<Placed<'a>>,
    /// The disjoint ranges written since the cores last met, by area and start.
    writers: BTreeMap<(Area, usize), Writer>,
    allow_races: bool,
    warnings: Vec<Error>,
    /// The stores that they are of.
    warned: FxHashSet<Position>,
    /// What was written since this was last cleared.
    pub written: Footprint,
}

#[derive(Clone, Copy)]
struct Writer {
    end: usize,
    core: usize,
    position: Position,
}

/// For each area, a range around the bytes that were touched.
#[derive(Default)]
pub struct Footprint(FxHashMap<Area, Range<usize>>);

/// One store to one area: `bytes` holds the contents of `ranges`, one after another.
pub struct Write {
    pub area: Area,
    pub ranges: Vec<Range<usize>>,
    pub bytes: Vec<u8>,
    pub position: Position,
}

/// The accesses of a core that runs ahead of its turn.
#[derive(Default)]
pub struct Log {
    pub read: Footprint,
    written: Footprint,
    pub writes: Vec<Write>,
    bytes: usize,
    /// Whether it read its own writes or made too many, so that it has to run again.
    pub is_void: bool,
}

/// A core's way to memory.
pub enum Port<'p, 'a> {
    Direct(&'p mut Memory<'a>),
    Deferred(&'p Memory<'a>, &'p mut Log),
}

impl fmt::Display for Area {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lx(core) => write!(out, "the LX of core {core}"),
            Self::Array(index) => write!(out, "array {index}"),
        }
    }
}

impl Footprint {
    fn add(&mut self, area: Area, range: &Range<usize>) {
        let hull = self.0.entry(area).or_insert(range.clone());
        *hull = hull.start.min(range.start)..hull.end.max(range.end);
    }

    fn touches(&self, area: Area, range: &Range<usize>) -> bool {
        self.0.get(&area).is_some_and(|hull| hull.start < range.end && range.start < hull.end)
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().any(|(&area, range)| other.touches(area, range))
    }
}

impl<'a> Memory<'a> {
    pub fn new(cores: usize, options: &Options) -> Self {
        Self {
            lx: vec![Vec::new(); cores],
            lx_bytes: options.hardware.lx_bytes(),
            arrays: Vec::new(),
            writers: BTreeMap::new(),
            allow_races: options.allow_races,
            warnings: Vec::new(),
            warned: FxHashSet::default(),
            written: Footprint::default(),
        }
    }

    /// Places an array after the last, and gives its address in elements.
    pub fn allocate(&mut self, name: &'a str, array: Array<'a>) -> i64 {
        let end =
            self.arrays.last().map_or(FIRST_ADDRESS, |last| last.address + last.array.bytes.len().max(1));
        let address = end.next_multiple_of(STICK_BYTES);
        let pointer = address / array.element.stored().bytes();
        self.arrays.push(Placed { name, address, array });
        pointer as i64
    }

    pub fn into_warnings(self) -> Vec<Error> {
        self.warnings
    }

    /// The cores have met, so later writes are ordered after all so far.
    pub fn synchronise(&mut self) {
        self.writers.clear();
    }

    /// The area in which an access that starts at `pointer` lies, its own address in elements, and its length.
    pub fn find(
        &self,
        space: Space,
        core: usize,
        pointer: i64,
        element: Dtype,
    ) -> std::result::Result<(Area, i64, i64), String> {
        let size = element.stored().bytes();
        let address = usize::try_from(pointer).ok().and_then(|pointer| pointer.checked_mul(size));
        if let Space::Lx(owner) = space {
            let owner = owner.unwrap_or(core);
            return match address {
                _ if owner >= self.lx.len() => {
                    Err(format!("uses the LX of core {owner}, which is not in the grid"))
                }
                Some(address) if address < self.lx_bytes => {
                    Ok((Area::Lx(owner), 0, (self.lx_bytes / size) as i64))
                }
                _ => Err(format!("starts at element {pointer}, outside LX")),
            };
        }
        let before = address.and_then(|address| self.arrays.iter().rposition(|it| it.address <= address));
        let Some((index, address)) = before.zip(address) else {
            return Err(format!("starts at element {pointer}, in unmapped HBM"));
        };
        let Placed { name, address: start, array } = &self.arrays[index];
        let (offset, length) = (
            (address - start) / array.element.stored().bytes(),
            array.bytes.len() / array.element.stored().bytes(),
        );
        if offset >= length {
            Err(format!("starts in unmapped HBM: it would be element {offset} of {name}, which has {length}"))
        } else if array.element.stored() != element.stored() {
            Err(format!("is of {element}, and starts in {name}, an array of {}", array.element))
        } else {
            Ok((Area::Array(index), (start / size) as i64, length as i64))
        }
    }

    fn bytes(&self, area: Area) -> &[u8] {
        match area {
            Area::Lx(core) => &self.lx[core],
            Area::Array(index) => self.arrays[index].array.bytes,
        }
    }

    pub fn describe(&self, area: Area, offset: usize) -> String {
        match area {
            Area::Array(index) => {
                let Placed { name, address, array } = &self.arrays[index];
                format!(
                    "element {} of {name} (address {:#x})",
                    offset / array.element.stored().bytes(),
                    address + offset
                )
            }
            Area::Lx(_) => format!("byte {offset} of {area}"),
        }
    }

    pub fn write(&mut self, core: usize, write: &Write) -> Result<()> {
        let cores = self.lx.len();
        if let Area::Lx(owner) = write.area
            && self.lx[owner].is_empty()
        {
            self.lx[owner] = vec![0; self.lx_bytes];
            self.written.add(write.area, &(0..self.lx_bytes));
        }
        let mut rest = &write.bytes[..];
        for range in &write.ranges {
            let new = rest.split_off(..range.len()).expect("the bytes are those of the ranges");
            if cores > 1 {
                self.claim(
                    write.area,
                    range.start,
                    new,
                    Writer { end: range.end, core, position: write.position },
                )?;
            }
            let area = match write.area {
                Area::Lx(owner) => &mut self.lx[owner][..],
                Area::Array(index) => self.arrays[index].array.bytes,
            };
            area[range.clone()].copy_from_slice(new);
            self.written.add(write.area, range);
        }
        Ok(())
    }

    /// Records the writer of `new`, and reports the other cores that wrote there.
    fn claim(&mut self, area: Area, start: usize, new: &[u8], writer: Writer) -> Result<()> {
        let earlier = self.writers.range((area, 0)..(area, writer.end)).rev();
        let overlaps: Vec<_> =
            earlier.take_while(|(_, it)| it.end > start).map(|(key, it)| (key.1, *it)).collect();
        for (from, other) in overlaps.into_iter().rev() {
            if other.core != writer.core {
                let (shared, old) = (from.max(start)..other.end.min(writer.end), self.bytes(area));
                let differing = shared.clone().find(|&at| old[at] != new[at - start]);
                self.report(area, differing.ok_or(shared.start), other, writer)?;
            }
            self.writers.remove(&(area, from));
            self.writers.extend((from < start).then_some(((area, from), Writer { end: start, ..other })));
            self.writers.extend((other.end > writer.end).then_some(((area, writer.end), other)));
        }
        self.writers.insert((area, start), writer);
        Ok(())
    }

    /// `offset` is where the values differ, or else where they are the same. Each store gets one warning.
    fn report(
        &mut self,
        area: Area,
        offset: std::result::Result<usize, usize>,
        first: Writer,
        second: Writer,
    ) -> Result<()> {
        let is_fatal = offset.is_ok() && !self.allow_races;
        if !is_fatal && !self.warned.insert(second.position) {
            return Ok(());
        }
        let (Ok(at) | Err(at)) = offset;
        let mut message = format!(
            "write race: cores {} and {} both write {}, with {}",
            first.core,
            second.core,
            self.describe(area, at),
            if offset.is_ok() { "different values" } else { "the same value" },
        );
        if first.position != second.position {
            message += &format!("; the first store is on line {}", first.position.line);
        }
        let race = second.position.error(ErrorKind::Race, message);
        if is_fatal {
            return Err(race);
        }
        self.warnings.push(race);
        Ok(())
    }
}

impl<'a> Port<'_, 'a> {
    pub fn memory(&self) -> &Memory<'a> {
        match self {
            Self::Direct(memory) => memory,
            Self::Deferred(memory, _) => memory,
        }
    }

    /// The whole area, of which the core reads within `range`. It is empty if nothing can be read.
    pub fn read(&mut self, area: Area, range: Range<usize>) -> &[u8] {
        if let Self::Deferred(memory, log) = self {
            log.read.add(area, &range);
            log.is_void |= log.written.touches(area, &range) || memory.bytes(area).is_empty();
            if log.is_void {
                return &[];
            }
        }
        self.memory().bytes(area)
    }

    pub fn write(&mut self, core: usize, write: Write) -> Result<()> {
        let log = match self {
            Self::Direct(memory) => return memory.write(core, &write),
            Self::Deferred(_, log) => log,
        };
        write.ranges.iter().for_each(|range| log.written.add(write.area, range));
        log.bytes += write.bytes.len() + 64 + write.ranges.len() * size_of::<Range<usize>>();
        log.is_void |= log.bytes > MAX_DEFERRED_BYTES;
        let position = write.position;
        log.writes.push(write);
        if log.is_void {
            Err(position.error(ErrorKind::Execution, "the core has to wait its turn"))
        } else {
            Ok(())
        }
    }
}
