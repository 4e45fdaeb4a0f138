//! The static screen: compares a model's operator names with a table.

use crate::coverage::Screened;
use crate::operators::{Listing, Operator, Price};
use crate::table::Table;
use crate::words::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Eligible,
    HostCertain,
    NoTable,
    FormatNotAccepted,
}

#[derive(Clone, Debug)]
pub struct Screen {
    pub(crate) table: Option<String>,
    pub(crate) operators: Vec<(Operator, Status)>,
    pub(crate) notes: Vec<String>,
}

impl Status {
    /// The words of `status` and `reason`.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Eligible => ("npu-eligible", "constraint-unchecked"),
            Self::HostCertain => ("cpu-certain", "op-not-in-table"),
            Self::NoTable => ("unknown", "no-table-for-backend"),
            Self::FormatNotAccepted => ("unknown", "format-not-accepted"),
        }
    }

    fn note(self, cause: &str) -> String {
        format!("Not screened ({}): {cause}. That says nothing about what the NPU can run.", self.words().1)
    }
}

impl Screen {
    /// Of several tables for one format, the last answers.
    pub fn new(listing: Listing, tables: &[Table]) -> Self {
        let (format, operators, mut notes) = match listing {
            Listing::Read { format, operators, notes } => (format, operators, notes),
            Listing::NotAccepted(cause) => {
                let notes = vec![Status::FormatNotAccepted.note(&cause)];
                return Self { table: None, operators: Vec::new(), notes };
            }
        };
        let table = tables.iter().rfind(|table| table.format == format);
        let judge = |operator: Operator| match table {
            Some(table) if table.lists(&operator.name) => (operator, Status::Eligible),
            Some(_) => (operator, Status::HostCertain),
            None => (operator, Status::NoTable),
        };
        let operators: Vec<_> = operators.into_iter().map(judge).collect();
        let first = match table {
            None => Status::NoTable.note(&format!("no --table is for .{} files", format.word())),
            Some(_) if operators.is_empty() => "Not screened: the file has no compute operators.".into(),
            Some(Table { name, stance, compiler_version, .. }) => format!(
                "Static screen against the table {name} (stance: {stance}, compiler {compiler_version}). Only \
                 operator names were compared. Unsupported ops fall back to the host, and only a compile \
                 proves placement."
            ),
        };
        notes.insert(0, first);
        let mut screen = Self { table: table.map(|table| table.name.clone()), operators, notes };
        screen.notes.extend(screen.caveats());
        screen
    }

    fn caveats(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let unknown = self.operators.iter().filter(|(operator, _)| operator.price == Price::Unknown).count();
        if unknown > 0 {
            notes.push(format!(
                "Unpriced for want of static shapes, and so left out of the share of compute: {}.",
                counted(unknown, "convolution or dense op")
            ));
        }
        if self.uncosted_host_count() > 0 {
            notes.push(format!(
                "The share of compute leaves out {} with no price.",
                counted(self.uncosted_host_count(), "host op")
            ));
        }
        notes
    }

    pub(crate) fn with(&self, status: Status) -> impl Iterator<Item = &Operator> {
        self.operators.iter().filter(move |(_, other)| *other == status).map(|(operator, _)| operator)
    }

    pub(crate) fn coverage(&self) -> Screened {
        match (self.with(Status::Eligible).count(), self.with(Status::HostCertain).count()) {
            (0, 0) => Screened::Undetermined,
            (_, 0) => Screened::FullEligible,
            (0, _) => Screened::CpuOnly,
            _ => Screened::Partial,
        }
    }

    /// The eligible operators' share of the MACs, if any operator is priced.
    pub(crate) fn percent_max(&self) -> Option<f64> {
        let macs = |status| self.with(status).map(|it| u128::from(it.price.macs())).sum::<u128>() as f64;
        let (eligible, host) = (macs(Status::Eligible), macs(Status::HostCertain));
        (eligible + host > 0.0).then(|| 100.0 * (eligible / (eligible + host)))
    }

    pub(crate) fn uncosted_host_count(&self) -> usize {
        self.with(Status::HostCertain).filter(|operator| operator.price.macs() == 0).count()
    }
}
