//! The strided slices that the importer lacks: those that go backwards, or have a bound past an end.

use crate::ir::{Subscript, Value};
use crate::layer::{Layer, Result, mismatch};

/// The indices that are taken along one dimension.
struct Run {
    first: i64,
    step: i64,
    count: usize,
    /// Whether the importer reads its bounds as TFLite does.
    is_plain: bool,
}

/// A run for each dimension of the input.
fn runs(layer: &Layer) -> Result<Vec<Run>> {
    let (masks, shape) = (layer.options.masks, layer.input(0)?.shape);
    // A mask has a bit for each entry.
    let entries = |position| match layer.input(position)? {
        input if input.tensor.elements() < 32 => input.integers(),
        _ => Err(mismatch()),
    };
    let [begins, ends, steps] = [1, 2, 3].map(entries);
    let (begins, ends, steps) = (begins?, ends?, steps?);
    if begins.len() != steps.len() || ends.len() != steps.len() {
        return Err(mismatch());
    }
    let whole = |&count: &usize| Run { first: 0, step: 1, count, is_plain: true };
    let (mut runs, mut sizes) = (Vec::new(), shape.iter());
    for (entry, &step) in steps.iter().enumerate() {
        let has = |mask: i32| mask >> entry & 1 == 1;
        if has(masks.ellipsis) {
            let later = (entry + 1..steps.len()).filter(|later| masks.new_axis >> later & 1 == 0).count();
            let skipped = sizes.len().saturating_sub(later);
            runs.extend(sizes.by_ref().take(skipped).map(whole));
        }
        if has(masks.ellipsis | masks.new_axis) {
            continue;
        }
        let size = *sizes.next().filter(|_| step != 0).ok_or_else(mismatch)? as i64;
        let step = if has(masks.shrink) { 1 } else { step.clamp(-size, size) };
        let [from, to] = if step > 0 { [0, size] } else { [size - 1, -1] };
        let place = |index: i64| if index < 0 { index + size } else { index };
        let begin = if has(masks.begin) { from } else { place(begins[entry]) };
        let first = begin.clamp(from.min(to), from.max(to));
        let end = match (has(masks.shrink), has(masks.end)) {
            (true, _) => first + 1,
            (_, true) => to,
            _ if masks.offset => first.saturating_add(ends[entry]),
            _ => place(ends[entry]),
        };
        let last = end.clamp(from.min(to), from.max(to));
        let count = usize::try_from((last - first + step - step.signum()) / step).unwrap_or(0);
        runs.push(Run { first, step, count, is_plain: step > 0 && (begin, end) == (first, last) });
    }
    runs.extend(sizes.map(whole));
    Ok(runs)
}

pub fn is_unusual(layer: &Layer) -> bool {
    runs(layer).is_ok_and(|runs| layer.options.masks.offset || runs.iter().any(|run| !run.is_plain))
}

pub fn strided<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let runs = runs(layer)?;
    let shape: Vec<_> = runs.iter().map(|run| run.count).collect();
    if shape.iter().product::<usize>() != layer.result.shape.iter().product::<usize>() {
        return Err(mismatch());
    }
    let covered = |run: &Run| {
        let reach = (run.count as i64 - 1) * run.step;
        ((run.first + reach.min(0)) as usize, reach.unsigned_abs() as usize + 1)
    };
    let (start, sizes): (Vec<_>, Vec<_>) = runs.iter().map(covered).unzip();
    let backwards = (0..runs.len()).filter(|&axis| runs[axis].step < 0);
    let mut part = backwards.fold(layer.value(0)?.slice(&start, &sizes), Value::reverse);
    if sizes != shape {
        let step = |(axis, run): (usize, &Run)| Subscript::strided(axis, run.step.unsigned_abs() as usize);
        part = layer
            .builder
            .generate(&[(part, runs.iter().enumerate().map(step).collect())], &shape, |it| it[0]);
    }
    Ok(part.reshape(layer.result.shape))
}
