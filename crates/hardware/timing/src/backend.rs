//! The vector backend: decode, in-order dispatch of micro-operations, the units and the reorder buffer.

use coralnpu_target::latency::{matrix, memory, vector};
use coralnpu_target::rates::TILE_EDGE;

use crate::lsu::Lsu;
use crate::resource::{Queue, Rebase, Stage};
use crate::uop::{Access, Class, Spread, Unit, Uop, VectorOp};
use crate::{Cycle, Facts};

/// A unit and its reservation station. A unit with one lane takes both for each micro-operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Station {
    entries: Queue<{ vector::STATION }>,
    lanes: Stage<2>,
    /// When each lane can next give a result. A quick operation waits behind a slower one.
    results: [Cycle; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backend {
    commands: Queue<{ vector::COMMAND_QUEUE }>,
    decode: Stage<{ vector::DECODE_WIDTH }>,
    /// The cycle of the latest dispatch, and the micro-operations and read ports that it has taken.
    cycle: Cycle,
    dispatched: u8,
    ports: u8,
    /// When a reader of each register can dispatch. There is no renaming, and no wait for a write.
    ready: [Cycle; 34],
    stations: [Station; 6],
    reorder: Queue<{ vector::REORDER_BUFFER }>,
    retire: Stage<{ vector::RETIRE_WIDTH }>,
    memory_operands: Queue<{ memory::OPERAND_QUEUE }>,
    memory_results: Queue<{ memory::RESULT_QUEUE }>,
    memory_pending: Queue<{ memory::PENDING }>,
    memory_writeback: Stage<2>,
    /// When the matrix unit has written all its results to the tiles.
    tiles_idle: Cycle,
}

impl Backend {
    pub fn new() -> Self {
        Self {
            commands: Queue::default(),
            decode: Stage::default(),
            cycle: 0,
            dispatched: 0,
            ports: 0,
            ready: [0; _],
            stations: Default::default(),
            reorder: Queue::default(),
            retire: Stage::default(),
            memory_operands: Queue::default(),
            memory_results: Queue::default(),
            memory_pending: Queue::default(),
            memory_writeback: Stage::default(),
            tiles_idle: 0,
        }
    }

    pub fn rebase(&mut self, rebase: &mut Rebase) {
        self.commands.rebase(rebase);
        self.decode.rebase(rebase);
        rebase.times([&mut self.cycle, &mut self.tiles_idle]);
        rebase.times(&mut self.ready);
        for station in &mut self.stations {
            station.entries.rebase(rebase);
            station.lanes.rebase(rebase);
            rebase.times(&mut station.results);
        }
        self.reorder.rebase(rebase);
        self.retire.rebase(rebase);
        self.memory_operands.rebase(rebase);
        self.memory_results.rebase(rebase);
        self.memory_pending.rebase(rebase);
        self.memory_writeback.rebase(rebase);
    }

    /// When the scalar core can send another instruction.
    #[inline]
    pub fn room(&self) -> Cycle {
        self.commands.room()
    }

    /// When the last micro-operation has left the reorder buffer.
    pub fn idle(&self) -> Cycle {
        self.retire.last() + 1
    }

    /// Runs an instruction that the scalar core dispatched in `cycle`, and returns when it retires.
    #[inline]
    pub fn issue(&mut self, op: &VectorOp, cycle: Cycle, facts: Facts, lsu: &mut Lsu) -> Cycle {
        let decoded = self.decode.pass(cycle + Cycle::from(vector::DECODE));
        self.commands.hold(decoded + 1);
        let earliest = (decoded + Cycle::from(vector::DECODE)).max(if op.masked { self.ready[0] } else { 0 });
        match op.class {
            Class::Plain if op.cost.busy == 1 && op.unit as u8 <= Unit::Float as u8 => {
                self.two_lanes(op, earliest)
            }
            Class::Memory(access) => {
                let start = lsu.start(cycle).max(if access.tile { self.tiles_idle } else { 0 });
                let moved = self.access(op, access, [earliest, start], facts, lsu);
                if access.store {
                    // The scalar core hears of a store's end from the load/store unit itself.
                    return moved + 1;
                } else if access.tile {
                    self.tiles_idle = lsu.free;
                }
            }
            Class::ToScalar => {
                self.retire.block(self.retire.last() + 1);
                self.one_lane(op, earliest, facts);
            }
            _ => self.one_lane(op, earliest, facts),
        }
        self.retire.last()
    }

    /// The cycle in which `uop` leaves for its unit.
    #[inline(always)]
    fn dispatch(&mut self, uop: Uop, reads: u8, earliest: Cycle) -> Cycle {
        let ready = |index: usize| self.ready[usize::from(uop.sources[index])];
        let operands = earliest.max(ready(0)).max(ready(1)).max(ready(2));
        let full = self.dispatched == vector::DISPATCH_WIDTH || self.ports + reads > vector::READ_PORTS;
        let cycle = operands.max(self.reorder.room()).max(self.cycle + Cycle::from(full));
        let same_cycle = u8::from(cycle == self.cycle);
        (self.cycle, self.dispatched, self.ports) =
            (cycle, self.dispatched * same_cycle + 1, self.ports * same_cycle + reads);
        cycle
    }

    /// Records that `uop` writes its result to the reorder buffer in `cycle`.
    #[inline(always)]
    fn complete(&mut self, uop: Uop, cycle: Cycle) {
        let ready = &mut self.ready[usize::from(uop.result)];
        *ready = (*ready).max(cycle + 1);
        let retired = self.retire.pass(cycle + 1);
        self.reorder.hold(retired + 1);
    }

    #[inline]
    fn two_lanes(&mut self, op: &VectorOp, earliest: Cycle) {
        let unit = op.unit as usize;
        for &uop in op.uops() {
            let cycle = self.dispatch(uop, op.reads, earliest.max(self.stations[unit].entries.room()));
            let station = &mut self.stations[unit];
            let start = station.lanes.pass(cycle + 1);
            station.entries.hold(start + 1);
            let result = &mut station.results[station.lanes.place()];
            let done = (start + Cycle::from(op.cost.latency)).max(*result);
            *result = done + 1;
            self.complete(uop, done);
        }
    }

    fn one_lane(&mut self, op: &VectorOp, earliest: Cycle, facts: Facts) {
        let unit = op.unit as usize;
        let mut elements_done = 0;
        let mut extra_cycles = |uop: Uop| match op.class {
            Class::FloatReduce => {
                Cycle::from(uop.elements - std::mem::replace(&mut elements_done, uop.elements))
                    * Cycle::from(vector::FLOAT_REDUCE_PER_ELEMENT)
            }
            Class::Divide => facts.dividend_bits.div_ceil(vector::DIVIDE_BITS_PER_CYCLE).into(),
            _ => 0,
        };
        let not_before = match op.class {
            Class::Permute => self.retire.last() + 1,
            Class::TileAccess => self.tiles_idle,
            _ => 0,
        };
        for (index, &uop) in op.uops().iter().enumerate() {
            let cycle = self.dispatch(uop, op.reads, earliest.max(self.stations[unit].entries.room()));
            let station = &mut self.stations[unit];
            let start = station.lanes.pass(not_before.max(cycle + 1));
            let extra = extra_cycles(uop);
            // A multiply into few rows has the array for fewer cycles than it has quarters, so some share a cycle.
            let shares_cycle = op.class == Class::MatrixMultiply
                && index % 2 == 0
                && index / 2 + usize::from(matrix::multiply_cycles(TILE_EDGE as u8 - facts.idle_tile_rows))
                    < 4;
            if !shares_cycle {
                station.lanes.block(start + Cycle::from(op.cost.busy) + extra);
            }
            station.entries.hold(start + 1);
            let done = start + Cycle::from(op.cost.latency) + extra;
            if op.unit == Unit::Matrix {
                let drain = op.class == Class::MatrixMultiply && index == 0;
                self.tiles_idle =
                    self.tiles_idle.max(if drain { start + Cycle::from(matrix::MULTIPLY) } else { done });
            }
            if !matches!(op.class, Class::Reduce | Class::FloatReduce) || index + 1 == op.uops().len() {
                self.complete(uop, done);
            }
        }
    }

    /// Runs a load or store that has the load/store unit from `start`. Returns the cycle after its last row.
    #[inline]
    fn access(
        &mut self,
        op: &VectorOp,
        access: Access,
        [earliest, start]: [Cycle; 2],
        facts: Facts,
        lsu: &mut Lsu,
    ) -> Cycle {
        let all_elements: u32 = op.uops().last().map_or(1, |uop| uop.elements.max(1)).into();
        // The first free cycle of the path into the unit, of the bus, and of the path out.
        let (mut inward, mut bus, mut outward) = (start, start, start);
        let (mut registers, mut rows_done) = (0, 0);
        for uops in op.uops().chunks(access.fields.into()) {
            let mut dispatched = [0; 8];
            for (index, &uop) in uops.iter().enumerate() {
                let operand_room = if access.sends { self.memory_operands.room() } else { 0 };
                let room = self.memory_pending.room_for(index + 1).max(operand_room);
                dispatched[index] = self.dispatch(uop, op.reads, earliest.max(room));
                if access.sends {
                    inward = inward.max(dispatched[index] + 1) + 1;
                    self.memory_operands.hold(inward);
                }
            }
            registers += uops.len();
            let rows = match access.spread {
                Spread::Consecutive if registers < op.uops().len() => {
                    facts.rows.min(registers as u32 + u32::from(facts.misaligned))
                }
                Spread::Even => {
                    (facts.rows * u32::from(uops[uops.len() - 1].elements) + all_elements / 2) / all_elements
                }
                _ => facts.rows,
            };
            if rows > rows_done {
                let cycles = |rows| lsu.bus.access_cycles(facts.place, rows);
                bus = bus.max(inward) + cycles(rows) - cycles(rows_done);
                rows_done = rows;
            }
            let answered = bus.max(inward + 1) - 1 + Cycle::from(memory::RESPONSE);
            for (&uop, dispatched) in uops.iter().zip(dispatched) {
                outward = outward.max(answered).max(self.memory_results.room()) + 1;
                let done = self.memory_writeback.pass(outward.max(dispatched + 1));
                self.memory_results.hold(done + 1);
                self.memory_pending.hold(done + 1);
                self.complete(uop, done);
            }
        }
        lsu.free = outward;
        bus
    }
}
