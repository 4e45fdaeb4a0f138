//! What an evaluation found, as text and as `coralnpu.eval.v1`.

use std::collections::{BTreeMap, BTreeSet};

use coralnpu_report::{Align, count, grid, percent, printable, short_name};
use serde::Serialize;

/// With more classes the table lists the commonest mistakes.
const MAX_TABLE_CLASSES: usize = 20;

/// Of each list in the text. The JSON has them all.
const MAX_LISTED: usize = 10;

#[derive(Default, Serialize)]
pub struct Outcome {
    pub schema: &'static str,
    pub model: String,
    pub reference: String,
    pub on_npu: String,
    /// The result that gives the class.
    pub result: String,
    pub count: usize,
    pub correct: usize,
    pub reference_correct: usize,
    /// The cases whose results differ in any value.
    pub unequal: usize,
    /// The names of the classes that occur, where they have one.
    pub classes: BTreeMap<usize, String>,
    pub alphabetical: bool,
    pub confusion: Vec<Cell>,
    pub mistakes: Vec<Case>,
    pub differences: Vec<Case>,
    pub unreadable: Vec<Unreadable>,
    /// The wall time of the NPU's side.
    pub npu_seconds: f64,
    pub cores: usize,
}

#[derive(Clone, Serialize)]
pub struct Case {
    pub case: String,
    pub label: usize,
    pub npu: usize,
    pub reference: usize,
}

#[derive(Serialize)]
pub struct Cell {
    label: usize,
    npu: usize,
    count: usize,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub case: String,
    pub cause: String,
}

impl Outcome {
    /// `name` gives that of a class.
    pub fn counting(self, cases: &[Case], name: impl Fn(usize) -> Option<String>) -> Self {
        let that = |test: fn(&&Case) -> bool| cases.iter().filter(test).cloned().collect::<Vec<_>>();
        let mut cells = BTreeMap::new();
        cases.iter().for_each(|it| *cells.entry((it.label, it.npu)).or_insert(0) += 1);
        let classes: BTreeSet<_> = cases.iter().flat_map(|it| [it.label, it.npu, it.reference]).collect();
        Self {
            schema: "coralnpu.eval.v1",
            count: cases.len(),
            correct: cases.iter().filter(|it| it.npu == it.label).count(),
            reference_correct: cases.iter().filter(|it| it.reference == it.label).count(),
            classes: classes.into_iter().filter_map(|class| Some((class, name(class)?))).collect(),
            confusion: cells.into_iter().map(|((label, npu), count)| Cell { label, npu, count }).collect(),
            mistakes: that(|it| it.npu != it.label),
            differences: that(|it| it.npu != it.reference),
            ..self
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("it is plain data") + "\n"
    }

    pub fn to_text(&self) -> String {
        let accuracy = |name: &str, correct: usize| {
            let share = percent(Some(correct as f64 / self.count as f64));
            vec![printable(name), share, format!("{} of {}", count(correct as u64), count(self.count as u64))]
        };
        let rows = [accuracy("NPU", self.correct), accuracy(&self.reference, self.reference_correct)];
        let mut text = grid(&[Align::Left, Align::Right, Align::Right], &rows);
        text +=
            &format!("\nThe class comes from the result {:?}. On the NPU: {}.\n", self.result, self.on_npu);
        if self.alphabetical {
            text +=
                "The classes are taken to be the subfolders in alphabetical order; --labels gives another.\n";
        }
        text += &self.confusion_table();

        let case = |it: &Case| {
            [printable(&it.case)]
                .into_iter()
                .chain([it.label, it.npu, it.reference].map(|it| self.class(it)))
                .collect()
        };
        text += &match (self.differences.len(), self.unequal) {
            (0, 0) => "\nThe NPU and the reference give equal results in every case.\n".into(),
            (0, unequal) => format!(
                "\nThe NPU and the reference give the same classes. Cases with other scores: {unequal}.\n"
            ),
            _ => listed(
                "Cases on which they differ",
                &["case", "label", "NPU", "reference"],
                self.differences.iter().map(case),
            ),
        };
        let unreadable = self.unreadable.iter().map(|it| vec![printable(&it.case), printable(&it.cause)]);
        text + &listed("Unreadable, and left out", &["case", "cause"], unreadable)
    }

    fn class(&self, class: usize) -> String {
        match self.classes.get(&class).filter(|name| **name != class.to_string()) {
            Some(name) => format!("{class} {}", short_name(name)),
            None => class.to_string(),
        }
    }

    fn confusion_table(&self) -> String {
        let columns: BTreeSet<_> = self.confusion.iter().flat_map(|it| [it.label, it.npu]).collect();
        if columns.len() > MAX_TABLE_CLASSES {
            let mut wrong: Vec<_> = self.confusion.iter().filter(|it| it.label != it.npu).collect();
            wrong.sort_by_key(|it| std::cmp::Reverse(it.count));
            let rows =
                wrong.iter().map(|it| vec![self.class(it.label), self.class(it.npu), it.count.to_string()]);
            return listed("Pairs of classes that the NPU confuses", &["label", "NPU", "cases"], rows);
        }
        let row = |label: usize| {
            let own = || self.confusion.iter().filter(move |it| it.label == label);
            let cases = |npu: usize| own().find(|it| it.npu == npu).map_or(0, |it| it.count);
            let cells =
                columns.iter().map(|&npu| if cases(npu) > 0 { cases(npu).to_string() } else { ".".into() });
            let right = percent(Some(cases(label) as f64 / own().map(|it| it.count).sum::<usize>() as f64));
            [self.class(label)].into_iter().chain(cells).chain([right]).collect()
        };
        let titles = ["label \\ NPU".into()].into_iter().chain(columns.iter().map(usize::to_string));
        let mut rows: Vec<Vec<String>> = vec![titles.chain(["right".into()]).collect()];
        rows.extend(self.confusion.iter().map(|it| it.label).collect::<BTreeSet<_>>().into_iter().map(row));
        let aligns = [vec![Align::Left], vec![Align::Right; columns.len() + 1]].concat();
        format!("\n{}", grid(&aligns, &rows))
    }
}

fn listed(title: &str, columns: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    let all = rows.len();
    let shown: Vec<_> = [columns.iter().map(|it| it.to_string()).collect()]
        .into_iter()
        .chain(rows.take(MAX_LISTED))
        .collect();
    let rest = if all > MAX_LISTED { "... --format=json has them all\n" } else { "" };
    if all == 0 {
        String::new()
    } else {
        format!("\n{title}: {all}\n{}{rest}", grid(&vec![Align::Left; columns.len()], &shown))
    }
}
