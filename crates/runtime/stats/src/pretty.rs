//! The pretty table: one row for each export, in order of first use, and a total.

use std::collections::HashMap;
use std::fmt;

use crate::record::{Backend, OK};
use crate::simulator::basis;
use crate::{Record, Simulator};

const COLUMNS: [(&str, usize); 12] = [
    ("dispatches", 10),
    ("failed", 7),
    ("cycles(total)", 15),
    ("cycles(avg)", 13),
    ("cycles(min)", 13),
    ("cycles(max)", 13),
    ("kcycles(total)", 15),
    ("kinstret(total)", 15),
    ("itcm(max)", 9),
    ("data(max)", 9),
    ("heap(max)", 9),
    ("stack(max)", 10),
];

/// Sums over records. It grows with the number of exports, not of dispatches.
#[derive(Default)]
pub struct Table {
    backend: Backend,
    basis: String,
    warning: Option<String>,
    rows: Vec<(String, Row)>,
    row_of_export: HashMap<String, usize>,
    total: Row,
}

#[derive(Default)]
struct Row {
    dispatches: u64,
    failed: u64,
    cycles: Sum,
    least_cycles: u64,
    most_cycles: u64,
    kernel_cycles: Sum,
    instructions: Sum,
    itcm: u32,
    data: u32,
    heap: u32,
    stack: Option<u32>,
    overflow: bool,
}

/// A sum is unknown unless every dispatch reported its part.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: u64,
    has_gap: bool,
}

impl Sum {
    fn add(&mut self, part: u64) {
        self.value += part;
        self.has_gap |= part == 0;
    }

    /// `figure`, if the sum is known.
    fn cell(self, figure: u64) -> String {
        if self.has_gap { "-".into() } else { figure.to_string() }
    }
}

impl Table {
    pub fn new(simulator: Simulator) -> Self {
        Self { backend: Backend { simulator: simulator.name().into(), requested: None }, ..Self::default() }
    }

    pub fn add(&mut self, record: &Record) {
        self.backend.clone_from(&record.backend);
        self.basis.clone_from(&record.cycles.basis);
        if self.basis == basis::ESTIMATE {
            self.warning = self.warning.take().or_else(|| record.system.warning());
        }
        let export = format!("{}::{}", record.dispatch.executable, record.dispatch.name);
        let index = *self.row_of_export.entry(export).or_insert_with_key(|export| {
            self.rows.push((export.clone(), Row::default()));
            self.rows.len() - 1
        });
        self.rows[index].1.add(record);
        self.total.add(record);
    }
}

impl Row {
    fn add(&mut self, record: &Record) {
        let (cycles, memory) = (record.cycles.total, &record.memory);
        self.least_cycles = if self.dispatches == 0 { cycles } else { self.least_cycles.min(cycles) };
        self.most_cycles = self.most_cycles.max(cycles);
        self.dispatches += 1;
        self.failed += u64::from(record.status.code != OK);
        self.cycles.add(cycles);
        self.kernel_cycles.add(record.cycles.kernel);
        self.instructions.add(record.instret.kernel);
        self.itcm = self.itcm.max(memory.itcm.used);
        self.data = self.data.max(memory.dtcm.used);
        self.heap = self.heap.max(memory.heap.used);
        self.stack = self.stack.max(memory.stack.peak);
        self.overflow |= memory.stack.overflow == Some(true);
    }

    fn cells(&self, with_spread: bool) -> [String; COLUMNS.len()] {
        let spread = |cycles: u64| if with_spread { self.cycles.cell(cycles) } else { String::new() };
        let mark = if self.overflow { "!" } else { "" };
        [
            self.dispatches.to_string(),
            self.failed.to_string(),
            self.cycles.cell(self.cycles.value),
            spread(self.cycles.value / self.dispatches),
            spread(self.least_cycles),
            spread(self.most_cycles),
            self.kernel_cycles.cell(self.kernel_cycles.value),
            self.instructions.cell(self.instructions.value),
            self.itcm.to_string(),
            self.data.to_string(),
            self.heap.to_string(),
            self.stack.map_or("-".into(), |peak| format!("{peak}{mark}")),
        ]
    }
}

fn write_line(f: &mut fmt::Formatter<'_>, cells: &[String], name: &str) -> fmt::Result {
    for (cell, (_, width)) in cells.iter().zip(COLUMNS) {
        write!(f, " {cell:>width$}")?;
    }
    writeln!(f, "  {name}")
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "CoralNPU dispatch stats (backend: {})", self.backend.simulator)?;
        if self.rows.is_empty() {
            return writeln!(f, "  (no dispatches)");
        }
        write_line(f, &COLUMNS.map(|(title, _)| title.to_owned()), "export")?;
        for (export, row) in &self.rows {
            write_line(f, &row.cells(true), export)?;
        }
        write_line(f, &self.total.cells(false), "(total)")?;
        if let Some(requested) = &self.backend.requested {
            writeln!(f, "  The built-in simulator stood in for {requested}, whose library is absent.")?;
        }
        writeln!(f, "  {}", basis::note(&self.basis))?;
        self.warning.iter().try_for_each(|warning| writeln!(f, "  {warning}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(name: &str, cycles: u64, code: &str) -> Record {
        let mut record = Record::default();
        record.dispatch.executable = "e".into();
        record.dispatch.name = name.into();
        record.status.code = code.into();
        record.cycles.total = cycles;
        record
    }

    #[test]
    fn rows_sum_by_export_in_order_of_first_use() {
        let mut table = Table::default();
        let mut overflowed = record("a", 5, "INTERNAL");
        overflowed.memory.stack.peak = Some(4100);
        overflowed.memory.stack.overflow = Some(true);
        for record in [record("b", 10, OK), overflowed, record("b", 15, OK)] {
            table.add(&record);
        }
        let text = table.to_string();
        let words: Vec<_> =
            text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(words[2], "2 0 25 12 10 15 - - 0 0 0 - e::b");
        assert_eq!(words[3], "1 1 5 5 5 5 - - 0 0 0 4100! e::a");
        assert_eq!(words[4], "3 1 30 - - 0 0 0 4100! (total)");
        assert!(text.lines().nth(2).unwrap().starts_with("          2       0              25 "));
    }

    #[test]
    fn an_empty_table_says_so() {
        assert_eq!(
            Table::new(Simulator::Builtin).to_string(),
            "CoralNPU dispatch stats (backend: builtin)\n  (no dispatches)\n"
        );
    }
}
