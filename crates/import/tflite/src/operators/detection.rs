//! The operators that choose among a detector's boxes. A slot of a result that no box fills is zero.

use coralnpu_layers::suppression::{self, Taken, count_left, is_left, kept};
use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Run, Tensor, Value, gather, reduce};

use super::custom::Attributes;
use crate::import::Call;

/// If the options do not say.
const DETECTIONS_PER_CLASS: usize = 100;

/// For each detection, its box, and some classes with their scores, as `[detections, classes]`.
struct Detections<'b> {
    boxes: Tensor<'b>,
    classes: Tensor<'b>,
    scores: Tensor<'b>,
    /// The score by which it was chosen.
    leading: Tensor<'b>,
}

/// `TFLite_Detection_PostProcess`. With several classes to a detection it follows LiteRT, since tflite-micro then
/// writes past its results.
pub fn post_process<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (builder, options) = (call.builder, Attributes::of(call));
    let (most, width) =
        (at_least(&options, "max_detections", 0)?, at_least(&options, "max_classes_per_detection", 1)?);
    let (least_score, most_overlap) =
        (options.real("nms_score_threshold")?, options.real("nms_iou_threshold")?);
    if !(most_overlap > 0.0 && most_overlap <= 1.0) {
        return Err(Fault::invalid(format!(
            "its option nms_iou_threshold is {most_overlap}, and not in (0, 1]"
        )));
    }
    let (corners, scores) = (decode(call, &options)?, class_scores(call, &options)?);
    let choose = |scores: Tensor<'b>, turns| {
        let scores = scores.map(|it| kept(it.is(Compare::GreaterOrEqual, least_score), it));
        suppression::suppress(corners, scores, turns, |score, rival| {
            kept(!(rival.is_taken | rival.overlap.is(Compare::Greater, most_overlap)), score)
        })
    };
    let is_regular = options.flag("use_regular_nms")?;
    let found = if is_regular {
        let name = "detections_per_class";
        let each = if options.has(name) { at_least(&options, name, 1)? } else { DETECTIONS_PER_CLASS };
        merge(choose(scores.transpose(&[1, 0]), each.min(most))?, most)?
    } else {
        classify(choose(reduce::extreme(scores, &[1], true)?.expand(0), most)?, scores, width)?
    };
    let boxes = gather::along(corners, found.boxes, 1, 0)?.transpose(&[1, 0]).expand(1);
    let ([_, named], slots) = (found.scores.dimensions()?, most.saturating_mul(width));
    let fill = |values: Tensor<'b>, depth: usize| {
        let inputs = [values.to(Dtype::F32), found.leading.reshape(&[most, 1, 1])];
        let values = builder.map_to(&inputs, &[most, named, depth], |it| is_left(it[1]).select(it[0], 0));
        let spare = if is_regular { [slots - most, 0] } else { [0, width - named] };
        values.pad(&[[0, spare[0]], [0, spare[1]], [0, 0]], builder.float(0.0))
    };
    Ok(vec![
        fill(boxes, 4).reshape(&[1, slots, 4]),
        fill(found.classes.expand(2), 1).reshape(&[1, slots]),
        fill(found.scores.expand(2), 1).reshape(&[1, slots]),
        count_left(found.leading)?.to(Dtype::F32).reshape(&[1]),
    ])
}

fn at_least(options: &Attributes, name: &str, least: i64) -> Result<usize> {
    Ok(options.within(name, least..=i32::MAX.into())? as usize)
}

/// The corners of the boxes, from how far each centre and size differ from those of an anchor.
fn decode<'b>(call: &Call<'b>, options: &Attributes) -> Result<Tensor<'b>> {
    let (builder, codes, anchors) = (call.builder, call.input(0)?.reals()?, call.input(2)?.reals()?);
    let [boxes, depth] = one_image(codes)?;
    if boxes == 0 || anchors.shape() != [boxes, 4] {
        return Err(Fault::Shapes);
    }
    // Key points may follow the four codes of a box.
    let codes = codes.reshape(&[boxes, depth]).slice_along(1, Run::new(0, 4));
    let [codes, anchors] = [codes, anchors].map(|it| it.transpose(&[1, 0]).reshape(&[2, 2, boxes]));
    let scales = |[y, x]: [&str; 2]| Ok(builder.floats(&[2, 1], &[options.real(y)?, options.real(x)?]));
    let (centres, sizes) = (anchors.pick(0, 0), anchors.pick(0, 1));
    let inputs = [codes.pick(0, 0), scales(["y_scale", "x_scale"])?, sizes, centres];
    let centres = builder.map(inputs, |[code, scale, size, centre]| code / scale * size + centre);
    let inputs = [codes.pick(0, 1), scales(["h_scale", "w_scale"])?, sizes];
    let sizes = builder.map(inputs, |[code, scale, size]| (code / scale).apply(Function::Exp) * size);
    let inputs = [builder.floats(&[2, 1, 1], &[-0.5, 0.5]), sizes, centres];
    Ok(builder.map(inputs, |[half, size, centre]| centre + half * size).reshape(&[4, boxes]))
}

/// `[boxes, classes]`, without the background.
fn class_scores<'b>(call: &Call<'b>, options: &Attributes) -> Result<Tensor<'b>> {
    let (scores, classes) = (call.input(1)?.reals()?, at_least(options, "num_classes", 1)?);
    let [boxes, columns] = one_image(scores)?;
    let background = columns.checked_sub(classes).filter(|&it| it <= 1).ok_or_else(|| {
        Fault::invalid(format!("its option num_classes is {classes}, and a box has {columns} scores"))
    })?;
    if boxes != one_image(call.value(0)?)?[0] {
        return Err(Fault::Shapes);
    }
    Ok(scores.reshape(&[boxes, columns]).slice_along(1, Run::new(background, classes)))
}

fn one_image(x: Tensor) -> Result<[usize; 2]> {
    match x.dimensions()? {
        [1, boxes, depth] => Ok([boxes, depth]),
        [batch, ..] => Err(Fault::unsupported(format!("it has a batch of {batch}, and TFLite takes only 1"))),
    }
}

/// The best `most` of what each class took. Of equal ones, that of the first class leads.
fn merge(taken: Taken, most: usize) -> Result<Detections> {
    let [each, _] = taken.scores.dimensions()?;
    let [boxes, scores] =
        [taken.indices, taken.scores].map(|it| it.transpose(&[1, 0]).reshape(&[it.count()]));
    let Taken { indices, scores } = suppression::best(scores.expand(0), most)?;
    Ok(Detections {
        boxes: gather::along(boxes, indices.reshape(&[most]), 0, 0)?,
        classes: indices.map(|index| index / each.max(1) as i64),
        scores,
        leading: scores,
    })
}

/// Names the best `width` classes of each box that was taken.
fn classify<'b>(taken: Taken<'b>, scores: Tensor<'b>, width: usize) -> Result<Detections<'b>> {
    let (boxes, [_, classes]) = (taken.indices.reshape(&[taken.indices.count()]), scores.dimensions()?);
    let best = suppression::best(gather::along(scores, boxes, 0, 0)?, width.min(classes))?;
    let [classes, scores] = [best.indices, best.scores].map(|it| it.transpose(&[1, 0]));
    Ok(Detections { boxes, classes, scores, leading: taken.scores })
}

/// `NON_MAX_SUPPRESSION_V4`, and `V5`, which has a sigma for soft suppression and gives the scores too.
pub fn suppress<'b>(call: &Call<'b>, is_soft: bool) -> Result<Vec<Tensor<'b>>> {
    let (builder, boxes, scores) = (call.builder, call.input(0)?.floats()?, call.input(1)?.floats()?);
    let ([count], most) = (scores.dimensions()?, call.integer(2, "max_output_size")?);
    let most = usize::try_from(most).map_err(|_| Fault::invalid(format!("its max_output_size is {most}")))?;
    let number = |position| Ok(call.input(position)?.floats()?.reshape(&[]));
    let (most_overlap, least_score) = (number(3)?, number(4)?);
    let sigma = if is_soft { number(5)? } else { builder.zeros(&[], Dtype::F32) };
    if let Some(&[sigma]) = sigma.floats().as_deref().filter(|it| it[0] < 0.0) {
        return Err(Fault::invalid(format!("its soft_nms_sigma is {sigma}")));
    }
    if boxes.shape() != [count, 4] {
        return Err(Fault::Shapes);
    }
    // A box is any two opposite corners.
    let ends = boxes.transpose(&[1, 0]).reshape(&[2, 2, count]);
    let corners = [Value::min, Value::max]
        .map(|end| builder.map([0, 1].map(|it| ends.pick(0, it)), |[a, b]| end(a, b)));
    let passes = |score: Value<'b>| score.is(Compare::Greater, least_score.at(&[]));
    let candidates = scores.map(|it| kept(passes(it), it));
    let taken = suppression::suppress(
        builder.concatenate(&corners, 0),
        candidates.expand(0),
        most,
        |score, rival| {
            // In LiteRT a box leaves only by overlapping itself, so one with no area is taken again and again.
            let is_whole = rival.is_taken & rival.overlap.is(Compare::Greater, 0);
            let overlap = is_whole.select(score.constant(1), rival.overlap);
            let score = decayed(score, overlap, sigma.at(&[]));
            kept(passes(score) & !overlap.is(Compare::GreaterOrEqual, most_overlap.at(&[])), score)
        },
    )?;
    let scores = builder
        .map([taken.scores.reshape(&[most]), count_left(candidates)?], |[score, candidates]| {
            kept(builder.position(0).is(Compare::Less, candidates), score)
        });
    let fill = |x: Tensor<'b>| builder.map([x, scores], |[x, score]| is_left(score).select(x, 0));
    let results = [
        Some(fill(taken.indices.reshape(&[most]))),
        is_soft.then(|| fill(scores)),
        Some(count_left(scores)?),
    ];
    Ok(results.into_iter().flatten().collect())
}

/// Soft suppression lowers a score by a Gaussian of the overlap. A sigma of 0 turns it off.
fn decayed<'b>(score: Value<'b>, overlap: Value<'b>, sigma: Value<'b>) -> Value<'b> {
    let is_on = sigma.is(Compare::Greater, 0);
    if is_on.as_integer() == Some(0) {
        return score;
    }
    is_on
        .select(score * (sigma.builder().float(-0.5) / sigma * overlap * overlap).apply(Function::Exp), score)
}
