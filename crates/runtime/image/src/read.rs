//! Reads an image, trusting nothing in it.

use coralnpu_target::{Board, Memory, Name, Region};

use crate::{
    Access, BUFFER_ALIGNMENT, Base, Binding, Codegen, Command, Error, HEADER_BYTES, Image, Kernel, LayerId,
    MAGIC, MemoryMap, NEWEST_VERSION, NONE, Pointer, Segment,
};

/// The first version that has a board, commands, layers' ids and bindings' places in the arena.
const WITH_COMMANDS: u32 = 3;

impl<'a> Image<&'a [u8]> {
    /// Reads the image at the start of `bytes`. Its constants stay where they are.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut input = verified(bytes)?;
        let memory =
            MemoryMap { itcm_bytes: input.word()?, dtcm_base: input.word()?, dtcm_bytes: input.word()? };
        let arena_bytes = input.word()?;
        let board = input.since(WITH_COMMANDS, Reader::board)?.unwrap_or_default();
        let bindings = input.list(Reader::binding)?;
        let kernels = input.list(Reader::kernel)?;
        let commands = input.since(WITH_COMMANDS, |input| input.list(Reader::command))?;
        let commands = commands.unwrap_or_else(|| Command::in_order(bindings.len(), kernels.len()));
        let constant_bytes = input.word()? as usize;
        input.take(input.offset.next_multiple_of(BUFFER_ALIGNMENT as usize) - input.offset)?;
        let constants = input.take(constant_bytes)?;
        if input.offset != input.bytes.len() {
            return Err(Error::Malformed { field: "length", offset: input.offset });
        }
        let image = Image { memory, board, bindings, constants, arena_bytes, kernels, commands };
        image.validate()?;
        Ok(image)
    }
}

/// Checks the header, and gives a reader of the rest of the image, without whatever follows it.
fn verified(bytes: &[u8]) -> Result<Reader<'_>, Error> {
    if !bytes.starts_with(MAGIC) {
        return Err(Error::NotAnImage);
    }
    let mut header = Reader { bytes, offset: MAGIC.len(), version: 0 };
    let version = header.word()?;
    if !(1..=NEWEST_VERSION).contains(&version) {
        return Err(Error::UnknownVersion(version));
    }
    let length = header.word()? as usize;
    let checksum = header.word()?;
    if crc32fast::hash(header.take(length.saturating_sub(HEADER_BYTES))?) != checksum {
        return Err(Error::Checksum);
    }
    Ok(Reader { bytes: &bytes[..header.offset], offset: HEADER_BYTES, version })
}

struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
    version: u32,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], Error> {
        let needed = self.offset.saturating_add(count);
        let taken = self.bytes.get(self.offset..needed);
        self.offset = needed;
        taken.ok_or(Error::Truncated { needed, present: self.bytes.len() })
    }

    fn word(&mut self) -> Result<u32, Error> {
        let bytes = self.take(4)?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }

    fn blob(&mut self) -> Result<&'a [u8], Error> {
        let count = self.word()?;
        self.take(count as usize)
    }

    fn text(&mut self) -> Result<String, Error> {
        let offset = self.offset;
        String::from_utf8(self.blob()?.to_vec()).map_err(|_| Error::Malformed { field: "name", offset })
    }

    /// The item of `choices` that the next word names.
    fn choice<T: Copy>(&mut self, field: &'static str, choices: &[T], tag: fn(T) -> u32) -> Result<T, Error> {
        let offset = self.offset;
        let word = self.word()?;
        choices.iter().copied().find(|&choice| tag(choice) == word).ok_or(Error::Malformed { field, offset })
    }

    /// The list grows as items are read, so a false count cannot make it large.
    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let count = self.word()?;
        (0..count).map(|_| item(self)).collect()
    }

    /// A field that `version` added.
    fn since<T>(
        &mut self,
        version: u32,
        field: fn(&mut Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        (self.version >= version).then(|| field(self)).transpose()
    }

    fn maybe(&mut self) -> Result<Option<u32>, Error> {
        Ok(self.since(WITH_COMMANDS, Self::word)?.filter(|&word| word != NONE))
    }

    fn board(&mut self) -> Result<Board, Error> {
        Ok(Board {
            name: Name::new(&self.text()?),
            clock_khz: self.word()?,
            requests_in_flight: self.word()?,
            has_dma_engine: self.choice("board", &[false, true], u32::from)?,
            weights: self.memory()?,
            arena: self.memory()?,
            overflow: Some(self.region()?).filter(|region| region.size > 0),
        })
    }

    fn memory(&mut self) -> Result<Memory, Error> {
        Ok(Memory { region: self.region()?, latency: self.word()? })
    }

    fn region(&mut self) -> Result<Region, Error> {
        Ok(Region { base: self.word()?, size: self.word()? })
    }

    fn command(&mut self) -> Result<Command, Error> {
        let offset = self.offset;
        Ok(match self.word()? {
            1 => Command::Point(Pointer {
                slot: self.word()?,
                base: Base::from_index(self.word()? as usize),
                offset: self.word()?,
                strides: self.list(|input| Ok(input.word()? as i32))?,
            }),
            2 => Command::Load(self.word()? as usize),
            3 => Command::Run(self.word()? as usize),
            4 => Command::Repeat(self.word()?),
            5 => Command::End,
            _ => return Err(Error::Malformed { field: "command", offset }),
        })
    }

    fn binding(&mut self) -> Result<Binding, Error> {
        let accesses = [Access::Read, Access::Write, Access::ReadWrite];
        Ok(Binding {
            bytes: self.word()?,
            access: self.choice("access", &accesses, |access| access as u32)?,
            arena_offset: self.maybe()?,
        })
    }

    fn kernel(&mut self) -> Result<Kernel, Error> {
        let codegens = [Codegen::Rvv, Codegen::Zvt, Codegen::General];
        Ok(Kernel {
            executable: self.text()?,
            name: self.text()?,
            layer: self.text()?,
            id: self.maybe()?.map(LayerId),
            codegen: self.choice("code generator", &codegens, |codegen| codegen as u32)?,
            entry: self.word()?,
            dtcm_used: self.word()?,
            stack: self.word()?..self.word()?,
            segments: self.list(Self::segment)?,
        })
    }

    fn segment(&mut self) -> Result<Segment, Error> {
        Ok(Segment { address: self.word()?, bytes: self.blob()?.to_vec() })
    }
}
