//! The launches of a compiled module, laid out in memory with random inputs.

use coralnpu_image::{BUFFER_ALIGNMENT, Image, Turn};
use coralnpu_sim::Run;
use coralnpu_target::{DDR, MemoryMap};

use crate::{Error, State};

/// The images in a `.vmfb`, which holds each as a constant, or in a file that is one image.
pub fn find_images(bytes: &[u8]) -> Result<Vec<Image<&[u8]>>, Error> {
    let parsed = (0..bytes.len())
        .filter(|&at| bytes[at..].starts_with(b"CORALNPU"))
        .map(|at| Image::parse(&bytes[at..]));
    // The magic word may also be part of some text, which is followed by no version that we know.
    let images = parsed.filter(|image| !matches!(image, Err(coralnpu_image::Error::UnknownVersion(_))));
    let images = images.collect::<Result<Vec<_>, _>>().map_err(Error::Image)?;
    if images.is_empty() { Err(Error::NoKernels) } else { Ok(images) }
}

/// The memory of one launch, as it is between two kernels.
pub struct Launch {
    pub state: State,
    /// Those of the constants, the arena and each binding.
    pub addresses: Vec<u32>,
}

impl Launch {
    pub fn new(image: &Image<&[u8]>, random: &mut fastrand::Rng) -> Result<Self, Error> {
        let regions = image.external_regions().ok_or(Error::Unsized)?;
        let addresses: Vec<_> = regions.iter().map(|region| region.base).collect();
        let (map, end) = (MemoryMap::from(image.memory), regions[regions.len() - 1].end() + 1);
        let mut state = State::dirty(map, end.next_multiple_of(BUFFER_ALIGNMENT) - DDR.base);
        state.write(addresses[0], image.constants);
        for (binding, &address) in image.bindings.iter().zip(&addresses[2..]) {
            // The type of a binding is not known. These words are varied as bytes, and of modest size as f32.
            let words =
                std::iter::repeat_with(|| ((random.u32(..) & 0x83ff_ffff) | 0x3c00_0000).to_le_bytes());
            state.write(address, &words.flatten().take(binding.bytes as usize).collect::<Vec<_>>());
        }
        Ok(Self { state, addresses })
    }

    /// Copies what a turn needs into the TCMs, and returns how to run it.
    pub fn load(&mut self, Turn { table, loads, kernel }: &Turn) -> Run {
        table.iter().for_each(|(address, bytes)| self.state.write(*address, bytes));
        for segment in loads.iter().flat_map(|it| &it.segments) {
            self.state.write(segment.address, &segment.bytes);
        }
        Run { entry: kernel.entry, stack: kernel.stack_region(), instruction_limit: 1 << 34 }
    }
}
