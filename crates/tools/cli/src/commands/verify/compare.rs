//! How far results are from the reference's, and how far they may be.

use std::fmt;

use coralnpu_report::short_name;

use crate::tensor::{Dtype, Tensor, bits};

/// Of one result, over all cases.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    type_name: String,
    largest: f64,
    allowed: f64,
    /// What is wrong, if anything is.
    fault: Option<String>,
}

/// The difference that rounding explains in a float of size 1. A tensor with larger values has as much more.
fn rounding(element: Dtype) -> f64 {
    match element {
        Dtype::F32 | Dtype::F64 => 1e-4,
        Dtype::F16 => 4e-3,
        Dtype::Bf16 => 3e-2,
        _ => 0.0,
    }
}

fn distance(element: Dtype, got: &[u8], expected: &[u8]) -> f64 {
    let unused = 64 - 8 * got.len();
    match (element.float(got).zip(element.float(expected)), element) {
        (Some((got, expected)), _) if got == expected || got.is_nan() && expected.is_nan() => 0.0,
        (Some((got, expected)), _) if got.is_nan() || expected.is_nan() => f64::INFINITY,
        (Some((got, expected)), _) => (got - expected).abs(),
        (None, Dtype::Unsigned(_)) => bits(got).abs_diff(bits(expected)) as f64,
        _ => (((bits(got) << unused) as i64).abs_diff((bits(expected) << unused) as i64) >> unused) as f64,
    }
}

impl Difference {
    /// Each pair is a case's result and the reference's. `step` is what the reference itself may be off by.
    pub fn of<'a>(
        pairs: impl Iterator<Item = (&'a Tensor, &'a Tensor)> + Clone,
        step: f64,
        tolerance: Option<f64>,
        noun: &str,
    ) -> Self {
        let mut difference = Self::default();
        let (mut wrong, mut count, mut worst) = (0, 0, String::new());
        for (case, (got, expected)) in pairs.clone().enumerate() {
            let element = expected.element;
            difference.type_name = expected.type_name();
            if got.type_name() != difference.type_name {
                let fault = format!("the type is {}, and not {}", got.type_name(), difference.type_name);
                return Self { largest: f64::INFINITY, fault: Some(fault), ..difference };
            }
            if case == 0 {
                let values =
                    pairs.clone().flat_map(|(_, it)| it.elements()).filter_map(|it| element.float(it));
                let size =
                    values.filter(|value| value.is_finite()).fold(1.0, |size, value| value.abs().max(size));
                difference.allowed = tolerance.unwrap_or(step + rounding(element) * size);
            }
            for (index, (ours, theirs)) in got.elements().zip(expected.elements()).enumerate() {
                let distance = distance(element, ours, theirs);
                (wrong, count) = (wrong + usize::from(distance > difference.allowed), count + 1);
                if distance > difference.largest {
                    let (ours, theirs, position) =
                        (element.show(ours), element.show(theirs), got.position(index));
                    difference.largest = distance;
                    worst = format!("{ours} for {theirs} at {position:?} of {noun} {case}");
                }
            }
        }
        difference.fault =
            (wrong > 0).then(|| format!("{wrong} of {count} values are wrong, the worst being {worst}"));
        difference
    }

    pub fn is_allowed(&self) -> bool {
        self.fault.is_none()
    }

    pub fn summary(&self) -> String {
        format!("the largest difference is {} and {} is allowed", number(self.largest), number(self.allowed))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.fault.as_deref().unwrap_or("nothing is wrong"))
    }
}

fn number(value: f64) -> String {
    if value.fract() == 0.0 && value < 1e9 { value.to_string() } else { format!("{value:.1e}") }
}

/// A table after an empty line. Each row has its own cells, and then those of its difference.
pub fn table<'a, const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = ([String; N], &'a Difference)>,
) -> String {
    let header =
        titles.into_iter().chain(["type", "largest difference", "allowed"]).map(str::to_owned).collect();
    let row = |(cells, it): ([String; N], &Difference)| {
        let figures = [it.type_name.clone(), number(it.largest), number(it.allowed)];
        cells.iter().map(|cell| short_name(cell)).chain(figures).collect()
    };
    let rows: Vec<Vec<_>> = [header].into_iter().chain(rows.map(row)).collect();
    let widths: Vec<_> = (0..N + 3)
        .map(|column| rows.iter().fold(0, |width, row| row[column].chars().count().max(width)))
        .collect();
    let cell = |(column, cell): (usize, &String)| match widths[column] {
        width if column > N => format!("{cell:>width$}"),
        width => format!("{cell:<width$}"),
    };
    rows.iter().fold("\n".into(), |table, row| {
        table + &row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ") + "\n"
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(values: &[f32]) -> Tensor {
        Tensor {
            element: Dtype::F32,
            shape: vec![values.len()],
            bytes: values.iter().flat_map(|it| it.to_le_bytes()).collect(),
        }
    }

    fn agree(got: &Tensor, expected: &Tensor) -> bool {
        Difference::of([(got, expected)].into_iter(), 0.0, None, "case").is_allowed()
    }

    #[test]
    fn floats_may_differ_in_proportion_to_the_largest() {
        assert!(agree(&floats(&[0.50009, f32::NAN]), &floats(&[0.5, f32::NAN])));
        assert!(agree(&floats(&[0.009, 100.0]), &floats(&[0.0, 100.0])));
        assert!(!agree(&floats(&[0.5002]), &floats(&[0.5])));
        assert!(!agree(&floats(&[f32::NAN]), &floats(&[0.5])));
        assert!(!agree(&floats(&[1.0, f32::INFINITY]), &floats(&[0.0, f32::INFINITY])));
        assert!(!agree(&floats(&[0.5]), &floats(&[0.5, 0.5])));
    }

    #[test]
    fn integers_differ_by_their_own_sign() {
        assert_eq!(distance(Dtype::Integer(8), &[0x7f], &[0x80]), 255.0);
        assert_eq!(distance(Dtype::Unsigned(8), &[0x7f], &[0x80]), 1.0);
        assert_eq!(distance(Dtype::Integer(64), &i64::MAX.to_le_bytes(), &(i64::MAX - 1).to_le_bytes()), 1.0);
    }
}
