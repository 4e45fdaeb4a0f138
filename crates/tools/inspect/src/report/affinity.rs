//! The affinity profile: the commands of a program, by the device that runs them.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::{heading, ratio, rule};

const CSV_HEADER: [&str; 10] = [
    "Affinity",
    "Dispatches",
    "Static",
    "Dynamic",
    "Estimated Static Data Size (Bytes)",
    "Estimated Static Elements",
    "Estimated Static Work (Op-Bytes)",
    "Estimated Static Work (Op-Elems)",
    "Fills",
    "Copies",
];

/// A dispatch with static shapes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// Summed over its bindings.
    pub bytes: u64,
    pub elements: u64,
    /// The IR operations in its function.
    pub operations: u64,
}

/// What one device runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Group {
    dispatch_count: u64,
    static_dispatch_count: u64,
    dynamic_dispatch_count: u64,
    static_data_size_bytes: u64,
    has_dynamic_data_size: bool,
    static_elements_count: u64,
    has_dynamic_elements: bool,
    static_work_bytes: u64,
    static_work_elements: u64,
    pub fill_count: u64,
    pub copy_count: u64,
}

impl Group {
    /// `None` is a dispatch with a dynamic shape.
    pub fn add_dispatch(&mut self, size: Option<Size>) {
        self.dispatch_count += 1;
        let Some(Size { bytes, elements, operations }) = size else {
            self.dynamic_dispatch_count += 1;
            (self.has_dynamic_data_size, self.has_dynamic_elements) = (true, true);
            return;
        };
        let add = |sum: &mut u64, amount| *sum = sum.saturating_add(amount);
        self.static_dispatch_count += 1;
        add(&mut self.static_data_size_bytes, bytes);
        add(&mut self.static_elements_count, elements);
        add(&mut self.static_work_bytes, bytes.saturating_mul(operations));
        add(&mut self.static_work_elements, elements.saturating_mul(operations));
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Profile {
    /// By device id, in the order of first use.
    #[serde(serialize_with = "as_map")]
    pub affinities: Vec<(String, Group)>,
}

fn as_map<S: Serializer>(groups: &[(String, Group)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(groups.iter().map(|(name, group)| (name, group)))
}

impl Profile {
    pub fn group(&mut self, device: &str) -> &mut Group {
        let index = self.affinities.iter().position(|(name, _)| name == device).unwrap_or_else(|| {
            self.affinities.push((device.to_owned(), Group::default()));
            self.affinities.len() - 1
        });
        &mut self.affinities[index].1
    }

    pub fn to_csv(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let mut text = CSV_HEADER.map(quoted).join(",") + "\n";
        for (name, it) in &self.affinities {
            let numbers = [
                it.dispatch_count,
                it.static_dispatch_count,
                it.dynamic_dispatch_count,
                it.static_data_size_bytes,
                it.static_elements_count,
                it.static_work_bytes,
                it.static_work_elements,
                it.fill_count,
                it.copy_count,
            ];
            text += &format!("{},{}\n", quoted(name), numbers.map(|number| number.to_string()).join(","));
        }
        text
    }

    fn total(&self, field: fn(&Group) -> u64) -> u64 {
        self.affinities.iter().map(|(_, group)| field(group)).fold(0, u64::saturating_add)
    }

    fn write_group(&self, f: &mut fmt::Formatter<'_>, name: &str, it: &Group) -> fmt::Result {
        let percent = |part, whole| format!("({:.1}%)", 100.0 * ratio(part, whole));
        let of_all = |field: fn(&Group) -> u64| percent(field(it), self.total(field));
        let millions = |count: u64| format!("{:.2} M", count as f64 / 1e6);
        let (statics, dynamics) = (it.static_dispatch_count, it.dynamic_dispatch_count);
        let (missing, incomplete) = if dynamics > 0 {
            (format!(" (incomplete, {dynamics} dynamic)"), " (incomplete)")
        } else {
            Default::default()
        };

        writeln!(f, "  Affinity: {name}")?;
        writeln!(f, "    Dispatches: {} {}", it.dispatch_count, of_all(|it| it.dispatch_count))?;
        writeln!(f, "      Static:    {statics} {}", percent(statics, it.dispatch_count))?;
        writeln!(f, "      Dynamic:   {dynamics} {}", percent(dynamics, it.dispatch_count))?;
        let (bytes, elements) = (it.static_data_size_bytes, it.static_elements_count);
        writeln!(f, "    Estimated Static Data Size: {:.2} MB{missing}", ratio(bytes, 1 << 20))?;
        let each = ratio(bytes, elements);
        writeln!(
            f,
            "    Estimated Static Elements: {} ({each:.2} bytes/element){missing}",
            millions(elements)
        )?;
        let mut work = |unit, field: fn(&Group) -> u64| {
            writeln!(
                f,
                "    Estimated Static Work (Op-{unit}): {} {}{incomplete}",
                millions(field(it)),
                of_all(field)
            )
        };
        work("Bytes", |it| it.static_work_bytes)?;
        work("Elems", |it| it.static_work_elements)?;
        writeln!(f, "    Fills:  {}", it.fill_count)?;
        writeln!(f, "    Copies: {}", it.copy_count)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        heading(f, "Execution Profile by Affinity:")?;
        if self.total(|it| it.dispatch_count) == 0 {
            writeln!(f, "  No dispatches")?;
        } else {
            self.affinities.iter().try_for_each(|(name, group)| self.write_group(f, name, group))?;
        }
        rule(f, "=")
    }
}
