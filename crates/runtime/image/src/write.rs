//! Serialises an image.

use crate::{BUFFER_ALIGNMENT, Error, HEADER_BYTES, Image, Kernel, MAGIC};

impl<Constants: AsRef<[u8]>> Image<Constants> {
    /// The bytes that a compiled module embeds.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.validate()?;
        let mut out = Writer(vec![0; HEADER_BYTES]);
        let memory = &self.memory;
        out.words(&[memory.itcm_bytes, memory.dtcm_base, memory.dtcm_bytes, self.scratch_bytes]);
        out.count(self.bindings.len());
        for binding in &self.bindings {
            out.words(&[binding.bytes, binding.access as u32]);
        }
        out.count(self.kernels.len());
        for kernel in &self.kernels {
            out.kernel(kernel);
        }
        let constants = self.constants.as_ref();
        out.count(constants.len());

        let mut bytes = out.0;
        bytes.resize(bytes.len().next_multiple_of(BUFFER_ALIGNMENT as usize), 0);
        bytes.extend_from_slice(constants);
        let length = u32::try_from(bytes.len()).map_err(|_| Error::TooLarge(bytes.len()))?;
        let mut header = Writer(MAGIC.to_vec());
        header.words(&[self.version(), length, crc32fast::hash(&bytes[HEADER_BYTES..])]);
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

    fn kernel(&mut self, kernel: &Kernel) {
        for text in [&kernel.executable, &kernel.name, &kernel.layer] {
            self.blob(text.as_bytes());
        }
        let stack = &kernel.stack;
        self.words(&[kernel.codegen as u32, kernel.entry, kernel.dtcm_used, stack.start, stack.end]);
        self.count(kernel.segments.len());
        for segment in &kernel.segments {
            self.words(&[segment.address]);
            self.blob(&segment.bytes);
        }
    }
}
