//! Serialises an image.

use coralnpu_target::Board;

use crate::{BUFFER_ALIGNMENT, Command, Error, HEADER_BYTES, Image, Kernel, MAGIC, NEWEST_VERSION, NONE};

impl<Constants: AsRef<[u8]>> Image<Constants> {
    /// The bytes that a compiled module embeds.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.validate()?;
        let mut out = Writer(vec![0; HEADER_BYTES]);
        let memory = &self.memory;
        out.words(&[memory.itcm_bytes, memory.dtcm_base, memory.dtcm_bytes, self.arena_bytes]);
        out.board(&self.board);
        out.count(self.bindings.len());
        for binding in &self.bindings {
            out.words(&[binding.bytes, binding.access as u32, binding.arena_offset.unwrap_or(NONE)]);
        }
        out.count(self.kernels.len());
        for kernel in &self.kernels {
            out.kernel(kernel);
        }
        out.count(self.commands.len());
        self.commands.iter().for_each(|command| out.command(command));
        let constants = self.constants.as_ref();
        out.count(constants.len());

        let mut bytes = out.0;
        bytes.resize(bytes.len().next_multiple_of(BUFFER_ALIGNMENT as usize), 0);
        bytes.extend_from_slice(constants);
        let length = u32::try_from(bytes.len()).map_err(|_| Error::TooLarge(bytes.len()))?;
        let mut header = Writer(MAGIC.to_vec());
        header.words(&[NEWEST_VERSION, length, crc32fast::hash(&bytes[HEADER_BYTES..])]);
        bytes[..HEADER_BYTES].copy_from_slice(&header.0);
        Ok(bytes)
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn words(&mut self, words: &[u32]) {
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    /// A count that overflows also overflows the image's length, which is checked.
    fn count(&mut self, count: usize) {
        self.words(&[count as u32]);
    }

    fn blob(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.0.extend_from_slice(bytes);
    }

    fn board(&mut self, board: &Board) {
        self.blob(board.name.as_str().as_bytes());
        self.words(&[board.clock_khz, board.requests_in_flight, board.has_dma_engine.into()]);
        for memory in [board.weights, board.arena] {
            self.words(&[memory.region.base, memory.region.size, memory.latency]);
        }
        self.words(&board.overflow.map_or([0; 2], |region| [region.base, region.size]));
    }

    fn command(&mut self, command: &Command) {
        match *command {
            Command::Point(ref pointer) => {
                self.words(&[1, pointer.slot, pointer.base.index() as u32, pointer.offset]);
                self.count(pointer.strides.len());
                pointer.strides.iter().for_each(|&stride| self.words(&[stride as u32]));
            }
            Command::Load(kernel) => self.words(&[2, kernel as u32]),
            Command::Run(kernel) => self.words(&[3, kernel as u32]),
            Command::Repeat(count) => self.words(&[4, count]),
            Command::End => self.words(&[5]),
        }
    }

    fn kernel(&mut self, kernel: &Kernel) {
        for text in [&kernel.executable, &kernel.name, &kernel.layer] {
            self.blob(text.as_bytes());
        }
        self.words(&[kernel.id.map_or(NONE, |id| id.0)]);
        let stack = &kernel.stack;
        self.words(&[kernel.codegen as u32, kernel.entry, kernel.dtcm_used, stack.start, stack.end]);
        self.count(kernel.segments.len());
        for segment in &kernel.segments {
            self.words(&[segment.address]);
            self.blob(&segment.bytes);
        }
    }
}
