//! The core's state during a run, and the loop that steps it.

use coralnpu_isa::{Addressing, Inst, Lmul, Sew, SystemOp, VType, XReg};
use coralnpu_timing::{CachedPipeline, Config, Facts, Op};

use crate::bus::Bus;
use crate::csr::{self, Csrs};
use crate::dirty::dirty_word;
use crate::dma::Dma;
use crate::matrix::Matrix;
use crate::program::{Program, Slot, decode};
use crate::vector::{self, VectorUnit};
use crate::{Cause, Counters, Erratum, Run};

pub struct Cpu<'a, 'e> {
    pub pc: u32,
    x: [u32; 32],
    pub f: [u32; 32],
    pub vector: VectorUnit,
    pub matrix: Matrix,
    pub csrs: Csrs,
    pub dma: Dma,
    pub bus: Bus<'a, 'e>,
    pub pipeline: &'a mut CachedPipeline,
    pub instructions: u64,
    /// Rows of external memory that loads and stores have touched.
    pub external_rows: u64,
    /// The cycles for which those have had the bus.
    pub bus_cycles: u64,
    /// A digest of all the state that decides whether an instruction is legal and how it is timed.
    context: u32,
    run: Run,
    stack_bytes: u32,
    tolerates_errata: bool,
}

// The parts of the context.
const FLOAT_CONTEXT: u32 = 1;
const STATUS_CONTEXT: u32 = 3;
const WHOLE_CONTEXT: u32 = u32::MAX >> 1;

impl<'a, 'e> Cpu<'a, 'e> {
    pub fn new(
        bus: Bus<'a, 'e>,
        pipeline: &'a mut CachedPipeline,
        run: &Run,
        tolerates_errata: bool,
    ) -> Self {
        let mut cpu = Self {
            pc: run.entry,
            x: std::array::from_fn(|index| if index == 0 { 0 } else { dirty_word(index) }),
            f: std::array::from_fn(|index| dirty_word(32 + index)),
            vector: VectorUnit::new(),
            matrix: Matrix::new(),
            csrs: Csrs::new(),
            dma: Dma::default(),
            pipeline,
            bus,
            instructions: 0,
            external_rows: 0,
            bus_cycles: 0,
            context: 0,
            run: *run,
            stack_bytes: 0,
            tolerates_errata,
        };
        cpu.update_context();
        cpu
    }

    #[inline]
    pub fn x(&self, register: XReg) -> u32 {
        self.x[register.index()]
    }

    #[inline]
    pub fn set_x(&mut self, register: XReg, value: u32) {
        self.x[register.index()] = value;
        self.x[0] = 0;
    }

    pub fn counters(&mut self) -> Counters {
        Counters {
            instructions: self.instructions,
            cycles: self.pipeline.cycles(),
            external_rows: self.external_rows + self.dma.external_rows,
            stack_bytes: self.stack_bytes,
        }
    }

    /// Runs to `mpause`. After a fault, `pc` is at the instruction that caused it.
    pub fn run(&mut self, program: &mut Program) -> Result<(), Cause> {
        if !self.pc.is_multiple_of(4) {
            return Err(Cause::MisalignedJump { target: self.pc });
        }
        loop {
            let Some(slot) = program.get(self.pc, self.context) else {
                let inst = program.known(self.pc).map_or_else(|| decode(&self.bus, self.pc), Ok)?;
                program.refresh(self.pc, inst, self.context, || self.prepare(inst))?;
                continue;
            };
            if self.instructions == self.run.instruction_limit && slot.inst != Inst::MPAUSE {
                return Err(Cause::InstructionLimit(self.instructions));
            }
            let mut facts = Facts { pc: self.pc, ..Facts::default() };
            let next = self.execute(slot, &mut facts)?;
            self.pipeline.issue(slot.timing, facts);
            if slot.watched {
                match slot.inst {
                    Inst::MPAUSE => return self.dma.check_idle(),
                    Inst::System(SystemOp::FenceI) => self.bus.unfenced = None,
                    _ => self.check_stack()?,
                }
            }
            // The engine works only when the core reaches for its registers.
            if let Some(addresses) = &self.bus.unfenced
                && facts.place.is_external()
            {
                program.forget(addresses);
            }
            self.instructions += 1;
            self.pc = next;
        }
    }

    fn check_stack(&mut self) -> Result<(), Cause> {
        let Some(stack) = self.run.stack else { return Ok(()) };
        let sp = self.x(XReg::SP);
        self.stack_bytes = self.stack_bytes.max(stack.end().saturating_sub(sp));
        if sp < stack.base { Err(Cause::StackOverflow { sp, stack_size: stack.size }) } else { Ok(()) }
    }

    /// To be called after any change to `vtype`, `vl`, `vstart`, `frm` or `mstatus`.
    #[inline]
    pub fn update_context(&mut self) {
        let vector = &self.vector;
        self.context = u32::from(self.csrs.is_on(csr::FLOAT_STATUS))
            | u32::from(self.csrs.is_on(csr::VECTOR_STATUS)) << 1
            | u32::from(vector.float.rounding().is_some()) << 2
            | u32::from(vector.vstart != 0) << 3
            | vector.vl << 16
            | vector.vtype.map_or(0x40, |vtype| vtype.bits() & 0x3f) << 8;
    }

    /// Checks an instruction against the present context, and works out how to run and time it.
    fn prepare(&mut self, inst: Inst) -> Result<Slot, Cause> {
        let registers = inst.scalar_registers();
        let uses_float = registers.reads.f | registers.writes.f != 0
            || matches!(inst, Inst::Vector(inst) if inst.op.is_float());
        if uses_float && !self.csrs.is_on(csr::FLOAT_STATUS) {
            return Err(Cause::IllegalState("mstatus.FS is off"));
        }
        let mut context_mask = if uses_float { FLOAT_CONTEXT } else { 0 };
        let mut config = Config { vtype: VType::new(Sew::E8, Lmul::M1), vl: self.vector.vl };
        if inst.is_vector() {
            config.vtype = self.check_vector(inst, uses_float)?.unwrap_or(config.vtype);
            inst.groups(config.vtype).map_err(Cause::IllegalGroups)?;
            // A vector configuration is legal or not whatever the last one was.
            context_mask = if inst.configures_vectors() { STATUS_CONTEXT } else { WHOLE_CONTEXT };
        }
        Ok(Slot {
            inst,
            context: self.context & context_mask,
            context_mask,
            timing: self.pipeline.register(Op::new(inst, config)),
            kernel: match inst {
                Inst::Vector(inst) => vector::kernel(inst.op, config.vtype.sew),
                _ => Slot::empty().kernel,
            },
            watched: Slot::is_watched(inst),
        })
    }

    /// The `vtype` that a vector instruction runs under, or `None` if it needs none and there is none.
    fn check_vector(&self, inst: Inst, uses_float: bool) -> Result<Option<VType>, Cause> {
        let vtype = self.vector.vtype;
        if !self.csrs.is_on(csr::VECTOR_STATUS) {
            return Err(Cause::IllegalState("mstatus.VS is off"));
        }
        if inst.configures_vectors() {
            return Ok(vtype);
        }
        let addressing = match inst {
            Inst::VectorLoad(access) | Inst::VectorStore(access) => Some(access.addressing),
            _ => None,
        };
        match Erratum::find(inst, vtype, self.vector.vl) {
            _ if vtype.is_none() && addressing != Some(Addressing::Whole) => {
                Err(Cause::IllegalState("vtype is not set (vill)"))
            }
            Some(erratum) if !self.tolerates_errata => Err(Cause::Erratum(erratum)),
            _ if addressing.is_none() && self.vector.vstart != 0 => {
                Err(Cause::IllegalState("vstart is not zero"))
            }
            _ if uses_float && self.vector.float.rounding().is_none() => Err(csr::BAD_ROUNDING),
            _ => Ok(vtype),
        }
    }
}
