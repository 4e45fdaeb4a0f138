//! A core with its memories, which last from one start to the next.

use coralnpu_firmware::standalone::Program;
use coralnpu_oracle::Oracle;
use coralnpu_sim::{External, Machine, Run, fill_dirty};
use coralnpu_stats::record::Transfer;
use coralnpu_stats::{Record, Settings, Simulator};
use coralnpu_target::{ROW_BYTES, Region};

type Result<T> = std::result::Result<T, String>;

pub struct Board<'a> {
    core: Core,
    settings: &'a Settings,
}

enum Core {
    Builtin(Box<Machine>, Vec<(Region, Vec<u8>)>),
    /// That of the PyPI package.
    Spike(Oracle),
}

fn text(cause: impl ToString) -> String {
    cause.to_string()
}

fn lost(cause: std::io::Error) -> String {
    format!("Spike's process has gone: {cause}")
}

fn dirty(region: Region) -> Result<(Region, Vec<u8>)> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(region.size as usize).map_err(|_| "out of memory")?;
    bytes.resize(region.size as usize, 0);
    fill_dirty(&mut bytes);
    Ok((region, bytes))
}

fn outside(memories: &mut [(Region, Vec<u8>)], part: Region) -> Option<&mut [u8]> {
    let (region, bytes) = memories.iter_mut().find(|(region, _)| region.contains(part.base, part.size))?;
    Some(&mut bytes[(part.base - region.base) as usize..][..part.size as usize])
}

impl<'a> Board<'a> {
    pub fn new(program: &Program, settings: &'a Settings) -> Result<Self> {
        let core = if settings.simulator == Simulator::Spike {
            let mut spike = Oracle::spike().map_err(text)?;
            let tcms = [program.memory.itcm, program.memory.dtcm];
            tcms.iter().chain(&program.external).try_for_each(|&region| spike.map(region)).map_err(lost)?;
            Core::Spike(spike)
        } else {
            let memories = program.external.iter().copied().map(dirty).collect::<Result<_>>()?;
            Core::Builtin(Box::new(Machine::new(program.memory, program.board)), memories)
        };
        Ok(Self { core, settings })
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        match &mut self.core {
            Core::Spike(spike) => spike.store(address, bytes).map_err(lost)?,
            Core::Builtin(machine, memories) => {
                match outside(memories, Region { base: address, size: bytes.len() as u32 }) {
                    Some(place) => place.copy_from_slice(bytes),
                    None => machine.write_tcm(address, bytes).map_err(text)?,
                }
            }
        }
        Ok(())
    }

    pub fn read(&mut self, region: Region) -> Result<Vec<u8>> {
        match &mut self.core {
            Core::Spike(spike) => {
                let mut bytes = vec![0; region.size as usize];
                spike.load(region.base, &mut bytes).map(|()| bytes).map_err(lost)
            }
            Core::Builtin(machine, memories) => match outside(memories, region) {
                Some(place) => Ok(place.to_vec()),
                None => machine.read_tcm(region.base, region.size).map(<[u8]>::to_vec).map_err(text),
            },
        }
    }

    /// Resets the core and runs it until it halts. Gives what was counted, with a fault as the status's message.
    pub fn run(&mut self, entry: u32) -> Result<Record> {
        let Settings { simulator, instruction_limit, .. } = *self.settings;
        let mut record = Record::default();
        (record.backend.simulator, record.cycles.basis) = (simulator.name().into(), simulator.basis().into());
        match &mut self.core {
            Core::Spike(spike) => {
                let outcome = spike.resume(entry, instruction_limit).map_err(lost)?;
                record.instret.kernel = outcome.figure("instructions").unwrap_or_default();
                record.cycles.kernel = record.instret.kernel;
                record.status.message =
                    (!outcome.halted()).then(|| format!("Spike did not reach mpause: {}", outcome.0));
            }
            Core::Builtin(machine, memories) => {
                let mut external = External::new();
                for (region, bytes) in memories {
                    external.map_writable(region.base, bytes).map_err(text)?;
                }
                let result = machine.run(&Run { entry, stack: None, instruction_limit }, &mut external);
                let counters = result.unwrap_or_else(|fault| fault.counters);
                record.status.message = result.err().map(text);
                (record.instret.kernel, record.cycles.kernel) = (counters.instructions, counters.cycles);
                record.external_bytes = Some(counters.external_rows * u64::from(ROW_BYTES));
                let intervals = machine.dma_intervals().iter().filter(|_| self.settings.collect_dma);
                record.dma =
                    intervals.map(|it| Transfer { start: it.start, end: it.end, bytes: it.bytes }).collect();
            }
        }
        record.cycles.total = record.cycles.kernel;
        Ok(record)
    }
}
