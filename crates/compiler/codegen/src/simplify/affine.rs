//! Replaces a chain of requantisations by one weighted sum, where trying every input shows that they are equal.
//!
//! A quantised addition rescales each operand and then their sum, and rounds six times. It is a function of two bytes
//! that is almost `(a · m + b · n + c) >> s`, and some choice of those constants is nearly always exactly it.
//! So is a table that only changes the scale.

use coralnpu_graph::{Binary, Cast, Element};
use rustc_hash::FxHashMap as HashMap;

use crate::expr::{Expr, Exprs, Fixed, Memory, Node, Range};
use crate::loops::{SINGLE, volume};
use crate::nest::Nest;

/// The most values that an input may take.
const MAX_VALUES: i64 = 256;

/// With fewer results, the trial takes longer than all the runs that it could save.
const LEAST_RESULTS: usize = 256;

/// How far from its nearest integer each factor is tried.
const NEIGHBOURS: [i64; 5] = [0, 1, -1, 2, -2];

/// An expression as a function of up to two inputs, with how fast it follows each where it does not saturate.
type Slopes = Vec<(Expr, f64)>;

pub fn fit(nest: &mut Nest) {
    if nest.output_element() == Element::I8 && volume(&nest.parallel_extents()) >= LEAST_RESULTS {
        nest.result = fitted(&mut nest.exprs, nest.result).unwrap_or(nest.result);
    }
}

fn fitted(exprs: &mut Exprs, root: Expr) -> Option<Expr> {
    let inputs = slope_of_table(exprs, root).or_else(|| slopes_of_rescales(exprs, root))?;
    let (points, results) = tabulate(exprs, root, &inputs)?;
    let (low, high) = (*results.iter().min()?, *results.iter().max()?);
    let largest = |expr: Expr| exprs.range(expr).low.abs().max(exprs.range(expr).high) as f64;
    let reach = 2.0 * inputs.iter().map(|&(input, slope)| slope.abs() * largest(input)).sum::<f64>() + 130.0;
    let shift = 30 - reach.log2().floor() as i64;
    let nearest = [0, 1]
        .map(|it| inputs.get(it).map_or(0, |(_, slope)| (slope * 2f64.powi(shift as i32)).round() as i64));

    // Each point bounds `c` from below and above, but for a result that saturates.
    let bounds = |factors: [i64; 2], &([a, b], result): &([i64; 2], i64)| {
        let least = (result << shift) - a * factors[0] - b * factors[1];
        (
            if result > low { least } else { i64::MIN },
            if result < high { least + (1 << shift) - 1 } else { i64::MAX },
        )
    };
    let tightest = |factors, points: &[([i64; 2], i64)]| {
        points
            .iter()
            .map(|it| bounds(factors, it))
            .fold((i64::MIN, i64::MAX), |all, it| (all.0.max(it.0), all.1.min(it.1)))
    };
    let mut points: Vec<_> = points.into_iter().zip(results).collect();
    let (least, most) = Some(tightest(nearest, &points)).filter(|_| low < high && shift > 8)?;
    let margin = 16 * MAX_VALUES;
    points.retain(|it| {
        bounds(nearest, it).0 > least.saturating_sub(margin)
            || bounds(nearest, it).1 < most.saturating_add(margin)
    });
    let mut trials =
        NEIGHBOURS.into_iter().flat_map(|m| NEIGHBOURS.map(|n| [nearest[0] + m, nearest[1] + n]));
    let (factors, constant) = trials.find_map(|factors| {
        let (least, most) = tightest(factors, &points);
        (least <= most).then_some((factors, least))
    })?;

    let mut sum = exprs.constant(Element::I32, 0);
    let rounding = exprs.constant(Element::I32, i32::try_from(constant - (1 << (shift - 1))).ok()?.into());
    for (&(input, _), factor) in inputs.iter().zip(factors) {
        let (word, factor) =
            (exprs.cast(Cast::Signed, Element::I32, input), exprs.constant(Element::I32, factor));
        let product = exprs
            .never_wraps(Binary::MulI, word, factor)
            .then(|| exprs.binary(Binary::MulI, word, factor))?;
        sum = exprs
            .never_wraps(Binary::AddI, sum, product)
            .then(|| exprs.binary(Binary::AddI, sum, product))?;
    }
    sum =
        exprs.never_wraps(Binary::AddI, sum, rounding).then(|| exprs.binary(Binary::AddI, sum, rounding))?;
    let amount = exprs.constant(Element::I32, shift);
    let shifted = exprs.fixed(Fixed::ShiftRound, sum, amount);
    let raised = exprs.with(Binary::MaxSI, shifted, low);
    let clamped = exprs.with(Binary::MinSI, raised, high);
    Some(exprs.cast(Cast::Signed, Element::I8, clamped))
}

/// The index of a look-up, with the slope of a line that rounds to every entry.
fn slope_of_table(exprs: &Exprs, root: Expr) -> Option<Slopes> {
    let Node::Gather { memory: Memory::Table(ref table), offset } = *exprs.node(root) else { return None };
    let Range { low: first, high: last } =
        Some(exprs.range(offset)).filter(|it| it.within(0, MAX_VALUES - 1))?;
    let entries: Vec<i64> = (first..=last).map(|at| table.read(Element::I8, at)).collect();
    let (low, high) = (*entries.iter().min()?, *entries.iter().max()?);
    // The line may be anywhere beyond an entry that saturates.
    let room = |entry: i64| {
        let (floor, ceiling) = (entry as f64, entry as f64 + 1.0);
        [
            if entry > low { floor } else { f64::NEG_INFINITY },
            if entry < high { ceiling } else { f64::INFINITY },
        ]
    };
    let (mut least, mut most) = (-(MAX_VALUES as f64), MAX_VALUES as f64);
    for (at, &entry) in entries.iter().enumerate() {
        for (run, &later) in (1..).zip(&entries[at + 1..]) {
            least = least.max((room(later)[0] - room(entry)[1]) / f64::from(run));
            most = most.min((room(later)[1] - room(entry)[0]) / f64::from(run));
        }
    }
    let unshifted = exprs.as_binary(Binary::AddI, offset).filter(|it| exprs.as_const(it.1).is_some());
    let index = unshifted.map(|it| it.0).filter(|&it| exprs.range(it).fits(10)).unwrap_or(offset);
    (least < most).then(|| vec![(index, least.midpoint(most))])
}

/// Those of a root that rescales its inputs at least twice.
fn slopes_of_rescales(exprs: &Exprs, root: Expr) -> Option<Slopes> {
    let inputs = slopes(exprs, root)?;
    let rescales = |expr: &Expr| matches!(exprs.node(*expr), Node::Fixed(..));
    let count = |roots: Vec<Expr>| exprs.reachable(roots).into_iter().filter(rescales).count();
    (count(vec![root]) >= count(inputs.iter().map(|it| it.0).collect()) + 2).then_some(inputs)
}

/// The inputs are the values that are small in range and come first. The slopes are only a guess, which is then tried.
fn slopes(exprs: &Exprs, root: Expr) -> Option<Slopes> {
    let mut found: HashMap<Expr, Option<Slopes>> = HashMap::default();
    for expr in exprs.reachable([root]) {
        let scaled = |a: Expr, factor: f64| {
            Some(found[&a].as_ref()?.iter().map(|&(it, slope)| (it, slope * factor)).collect())
        };
        let constant = |b: Expr| exprs.as_const(b).map(|it| it as f64);
        let sum = |a: Expr, b: Expr, sign: f64| {
            let mut all: Slopes = scaled(a, 1.0)?;
            for (input, slope) in scaled(b, sign)? as Slopes {
                match all.iter_mut().find(|it| it.0 == input) {
                    Some(known) => known.1 += slope,
                    None => all.push((input, slope)),
                }
            }
            (all.len() <= 2).then_some(all)
        };
        let follows = || match *exprs.node(expr) {
            Node::Const(_) => Some(Vec::new()),
            Node::Cast(Cast::Signed, a) => scaled(a, 1.0),
            Node::Binary(Binary::AddI, a, b) => sum(a, b, 1.0),
            Node::Binary(Binary::SubI, a, b) => sum(a, b, -1.0),
            Node::Binary(Binary::MinSI | Binary::MaxSI, a, b) => constant(b).and(scaled(a, 1.0)),
            Node::Binary(Binary::MulI, a, b) => scaled(a, constant(b)?),
            Node::Binary(Binary::ShlI, a, b) => scaled(a, constant(b)?.exp2()),
            Node::Fixed(Fixed::MulRound, a, b) => scaled(a, constant(b)? / 31f64.exp2()),
            Node::Fixed(Fixed::MulHigh, a, b) => scaled(a, constant(b)? / 32f64.exp2()),
            Node::Fixed(Fixed::ShiftRound | Fixed::ShiftRoundAway, a, b) => scaled(a, (-constant(b)?).exp2()),
            _ => None,
        };
        let Range { low, high } = exprs.range(expr);
        let is_small =
            !exprs.element(expr).is_float() && exprs.range(expr).fits(10) && high - low < MAX_VALUES;
        let own = follows().or_else(|| is_small.then(|| vec![(expr, 1.0)]));
        found.insert(expr, own);
    }
    found.remove(&root)?.filter(|inputs| !inputs.is_empty())
}

/// Every pair of values of the inputs, and `root` for each.
fn tabulate(exprs: &Exprs, root: Expr, inputs: &Slopes) -> Option<(Vec<[i64; 2]>, Vec<i64>)> {
    let values = |it: usize| {
        inputs.get(it).map_or(0..=0, |&(input, _)| exprs.range(input).low..=exprs.range(input).high)
    };
    let mut extents = SINGLE;
    (extents[0], extents[1]) = (values(0).count(), values(1).count());
    let mut tables = Exprs::new(extents);
    let result = tables.import(exprs, root, &|tables, expr| {
        let d = inputs.iter().position(|it| it.0 == expr)?;
        let mut along = SINGLE;
        along[d] = extents[d];
        Some(tables.table(exprs.element(expr), &along, &values(d).collect::<Vec<_>>()))
    });
    let points = values(0).flat_map(|a| values(1).map(move |b| [a, b])).collect();
    tables.is_known(result).then(|| (points, tables.values(result, &extents)))
}
