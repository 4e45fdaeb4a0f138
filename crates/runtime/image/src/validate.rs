//! The rules that hold for every image, checked when it is written and again when it is read.

use std::ops::Range;

use crate::{Base, Command, Error, Image, Kernel, MAX_COMMANDS_DONE, MAX_DEPTH, table};

impl<Constants> Image<Constants> {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let itcm = 0..u64::from(self.memory.itcm_bytes);
        let dtcm = span(self.memory.dtcm_base, self.memory.dtcm_bytes as usize);
        // The runtime allocates both TCMs.
        if !coralnpu_target::MemoryMap::from(self.memory).is_possible() {
            return Err(Error::MemoryMap);
        }
        if !self.board.is_possible() {
            return Err(Error::Board);
        }
        if table::reserved_bytes(self.bindings.len()) > self.memory.dtcm_bytes {
            return Err(Error::TooManyBindings(self.bindings.len()));
        }
        let arena = span(0, self.arena_bytes as usize);
        for (index, binding) in self.bindings.iter().enumerate() {
            if binding
                .arena_offset
                .is_some_and(|offset| !contains(&arena, &span(offset, binding.bytes as usize)))
            {
                return Err(Error::OutsideArena(index));
            }
        }
        self.kernels.iter().try_for_each(|kernel| validate_kernel(kernel, &itcm, &dtcm))?;
        self.validate_commands()
    }

    fn validate_commands(&self) -> Result<(), Error> {
        // How often the commands at each open depth are carried out.
        let mut times = vec![1u64];
        let mut done = 0u64;
        for (index, command) in self.commands.iter().enumerate() {
            let require =
                |holds: bool, fault| if holds { Ok(()) } else { Err(Error::Command { index, fault }) };
            let depth = times.len() - 1;
            done += times[depth];
            require(done <= MAX_COMMANDS_DONE, "makes the launch too long")?;
            match *command {
                Command::Point(ref pointer) => {
                    let is_in_dtcm = pointer.slot % 4 == 0 && pointer.slot < self.memory.dtcm_bytes & !3;
                    require(is_in_dtcm, "writes outside DTCM")?;
                    let is_missing = matches!(pointer.base, Base::Binding(it) if it >= self.bindings.len());
                    require(!is_missing, "names no binding")?;
                    require(pointer.strides.len() <= depth, "has more strides than repeats")?;
                }
                Command::Load(kernel) | Command::Run(kernel) => {
                    require(kernel < self.kernels.len(), "names no kernel")?
                }
                Command::Repeat(count) => {
                    require(count > 0 && depth < MAX_DEPTH, "repeats never, or too deep")?;
                    times.push(times[depth] * u64::from(count));
                }
                Command::End => require(times.pop().is_some() && depth > 0, "ends no repeat")?,
            }
        }
        let index = self.commands.len();
        if times.len() > 1 {
            Err(Error::Command { index, fault: "is missing, and should end a repeat" })
        } else {
            Ok(())
        }
    }
}

fn validate_kernel(kernel: &Kernel, itcm: &Range<u64>, dtcm: &Range<u64>) -> Result<(), Error> {
    let outside = |part, address| Err(Error::OutsideMemory { kernel: kernel.name.clone(), part, address });
    if !contains(itcm, &span(kernel.entry, 4)) {
        return outside("entry", kernel.entry);
    }
    for segment in &kernel.segments {
        let bytes = span(segment.address, segment.bytes.len());
        if !contains(itcm, &bytes) && !contains(dtcm, &bytes) {
            return outside("segment", segment.address);
        }
    }
    if u64::from(kernel.dtcm_used) > dtcm.end - dtcm.start {
        return outside("data", dtcm.start as u32);
    }
    if !kernel.stack.is_empty() && !contains(dtcm, &span(kernel.stack.start, kernel.stack.len())) {
        return outside("stack", kernel.stack.start);
    }
    Ok(())
}

fn span(start: u32, bytes: usize) -> Range<u64> {
    u64::from(start)..u64::from(start) + bytes as u64
}

fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
