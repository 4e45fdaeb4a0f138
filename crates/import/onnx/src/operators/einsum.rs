//! Sums of products by Einstein's notation.

use std::collections::BTreeMap;

use coralnpu_layers::{Fault, Result, Value};

use crate::import::{Call, NodeValue};

/// A letter, or a dimension of the ellipsis as counted from its end. Those sort first, and in their order.
type Label = isize;

/// The labels of a term whose ellipsis, if it has one, has `spread` dimensions.
fn labels(term: &str, spread: usize) -> Option<Vec<Label>> {
    let letters = |it: &str| {
        it.bytes().map(|it| it.is_ascii_alphabetic().then_some(it.into())).collect::<Option<Vec<_>>>()
    };
    match term.split_once("...") {
        Some((before, after)) => {
            Some([letters(before)?, (-(spread as isize)..0).collect(), letters(after)?].concat())
        }
        None => letters(term),
    }
}

/// The labels of each input, and of the result.
fn parse(equation: &str, ranks: &[usize]) -> Option<(Vec<Vec<Label>>, Vec<Label>)> {
    let (left, right) =
        equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
    let term = |(term, &rank): (&str, &usize)| {
        labels(term, rank.checked_sub(term.replace("...", "").len())?).filter(|it| it.len() == rank)
    };
    let terms: Vec<_> = left.split(',').zip(ranks).map(term).collect::<Option<_>>()?;
    let mut all = terms.concat();
    all.sort_unstable();
    let result = match right {
        Some(right) => labels(right, all.first().map_or(0, |&it| (-it).max(0) as usize))?,
        None => all.chunk_by(|a, b| a == b).filter(|it| it[0] < 0 || it.len() == 1).map(|it| it[0]).collect(),
    };
    let is_once = |label: &Label| all.contains(label) && result.iter().filter(|&it| it == label).count() == 1;
    (left.split(',').count() == ranks.len() && result.iter().all(is_once)).then_some((terms, result))
}

pub fn einsum<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (inputs, equation) = (call.alike()?, call.node.attribute("equation").map_or(&[][..], |it| &it.s));
    let (equation, element) = (String::from_utf8_lossy(equation).replace(' ', ""), inputs[0].element);
    let (terms, result) = parse(&equation, &inputs.iter().map(|it| it.rank()).collect::<Vec<_>>())
        .ok_or_else(|| Fault::invalid(format!("its equation {equation:?} does not fit its inputs")))?;
    let mut sizes = BTreeMap::new();
    for (&label, size) in terms.iter().flatten().zip(inputs.iter().flat_map(|it| it.shape())) {
        sizes.entry(label).and_modify(|it| *it = if *it == 1 { size } else { *it }).or_insert(size);
    }
    let loops: Vec<_> =
        result.iter().chain(sizes.keys().filter(|it| !result.contains(it))).copied().collect();
    let extents: Vec<_> = loops.iter().map(|it| sizes[it]).collect();
    let indexed = |(input, term): (&&NodeValue<'b>, &Vec<Label>)| {
        let followed =
            input.shape().into_iter().zip(term).filter(|&(size, label)| size != 1 || sizes[label] == 1);
        let (shape, numbers): (Vec<_>, Vec<_>) =
            followed.map(|(size, label)| (size, loops.iter().take_while(|&it| it != label).count())).unzip();
        input.tensor().reshape(&shape).along(numbers)
    };
    let factors: Vec<_> = inputs.iter().zip(&terms).map(indexed).collect();
    let product = |all: &[Value<'b>]| {
        all[1..].iter().fold(element.number(all[0]), |product, &it| product * element.number(it))
    };
    let (shape, inner) = extents.split_at(result.len());
    let numbers = match inner {
        [] => call.builder.generate(&factors, shape, product),
        _ => call.builder.sum(&factors, [shape, inner], element.wide(), product),
    };
    Ok(inputs[0].like(if element.is_float() { numbers } else { numbers.map(|it| element.holding(it)) }))
}
