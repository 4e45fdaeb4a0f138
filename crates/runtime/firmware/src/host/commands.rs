//! An image's commands as those of `coralnpu_driver.h`, and the words of code that they load.

use std::collections::HashMap;

use coralnpu_image::{Base, Command, Image, Kernel, Pointer, Segment};
use coralnpu_target::ROW_BYTES;

#[derive(Default)]
pub struct Commands {
    /// The lines of the initialiser.
    pub text: String,
    pub words: usize,
    pub code: Vec<u8>,
    /// The word of `code` at which each segment starts.
    known: HashMap<Vec<u8>, usize>,
}

impl Commands {
    pub fn new(image: &Image<&[u8]>) -> Self {
        let mut this = Self::default();
        // The addresses of neighbouring slots in one row cross the bus together.
        let mut row_start = None;
        for (index, command) in image.commands.iter().enumerate() {
            match *command {
                Command::Point(ref pointer) => {
                    this.point(pointer, image);
                    let (start, next) = (*row_start.get_or_insert(pointer.slot), pointer.slot + 4);
                    let goes_on =
                        matches!(image.commands.get(index + 1), Some(Command::Point(it)) if it.slot == next);
                    if !goes_on || next % ROW_BYTES == 0 {
                        this.push(1, format!("STORE({:#x})", image.memory.dtcm_base + start));
                        row_start = None;
                    }
                }
                Command::Load(kernel) => this.load(&image.kernels[kernel]),
                Command::Run(kernel) => {
                    this.push(2, format!("RUN({:#x}, {kernel})", image.kernels[kernel].entry))
                }
                Command::Repeat(count) => this.push(2, format!("REPEAT({count})")),
                Command::End => this.push(1, "END".into()),
            }
        }
        this.push(1, "STOP".into());
        this
    }

    fn point(&mut self, pointer: &Pointer, image: &Image<&[u8]>) {
        let (buffer, start) = match pointer.base {
            Base::Constants => ("CONSTANTS", 0),
            Base::Arena => ("ARENA", 0),
            Base::Binding(index) => {
                image.bindings[index].arena_offset.map_or(("STATE", 0), |it| ("ARENA", it))
            }
        };
        self.push(2, format!("POINT(CORALNPU_{buffer}, {:#x})", pointer.offset.wrapping_add(start)));
        for (depth, stride) in pointer.strides.iter().enumerate().filter(|(_, stride)| **stride != 0) {
            self.push(2, format!("STRIDE({depth}, {stride:#x})"));
        }
    }

    fn load(&mut self, kernel: &Kernel) {
        for segment in kernel.segments.iter().filter(|it| !it.bytes.is_empty()) {
            let Segment { address, bytes } = in_whole_words(segment, kernel);
            let count = bytes.len() / 4;
            let first = *self.known.entry(bytes).or_insert_with_key(|bytes| {
                self.code.extend(bytes);
                self.code.len() / 4 - count
            });
            self.push(3, format!("LOAD({address:#x}, {first}, {count})"));
        }
    }

    fn push(&mut self, words: usize, command: String) {
        self.text += &format!("    CORALNPU_{command},\n");
        self.words += words;
    }
}

/// A port writes words. The bytes that fill one up are those of the kernel's other segments, or zeros.
fn in_whole_words(segment: &Segment, kernel: &Kernel) -> Segment {
    let byte_at = |address: u32| {
        let within = |it: &Segment| it.bytes.get(address.checked_sub(it.address)? as usize).copied();
        within(segment).or_else(|| kernel.segments.iter().find_map(within)).unwrap_or(0)
    };
    let (address, end) = (segment.address & !3, segment.address + segment.bytes.len() as u32);
    Segment { address, bytes: (address..end.next_multiple_of(4)).map(byte_at).collect() }
}
