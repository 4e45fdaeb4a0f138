//! Operators that pick their elements from elsewhere.

use coralnpu_tflite::Element;

use crate::ir::{Compare, Indexed, Scalar, Subscript, Value};
use crate::layer::{Layer, Result, mismatch};

/// A resize has a table as long as each side of its result.
const MAX_SIDE: usize = 1 << 16;

/// The fractional bits of a position between pixels.
const BITS: i64 = 10;

pub fn fill<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let element = layer.value(1)?.reshape(&[]);
    Ok(layer.builder.map(&[element], layer.result.shape, |elements| elements[0]))
}

pub fn zeros<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    Ok(layer.builder.filled(layer.result.shape, layer.builder.integer(layer.result.scalar()?, 0)))
}

/// Whether an operator that only moves elements leaves uint8 ones where they are. The importer then drops it, and
/// has the wrong type for a result that has become the model's input.
pub fn keeps_uint8(layer: &Layer) -> bool {
    let keeps_order = || layer.input(1).and_then(|axes| axes.integers()).is_ok_and(|axes| axes.is_sorted());
    layer.optional(0).is_some_and(|x| x.is_quantized() && x.is(Element::U8) && x.shape == layer.result.shape)
        && layer.result.is(Element::U8)
        && (layer.name != "TRANSPOSE" || keeps_order())
}

pub fn keep<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    layer.value(0)
}

/// An index outside the table gives the nearest row.
pub fn embedding<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, source) = (layer.builder, layer.input(1)?);
    let hybrid = source.is_quantized() && layer.result.is(Element::F32);
    let table = if hybrid { builder.floats(source.shape, &source.reals()?) } else { layer.value(1)? };
    let last = *source.shape.first().ok_or_else(mismatch)? as i64 - 1;
    Ok(builder.generate(&[(layer.value(0)?, Subscript::loops([0]))], layer.result.shape, |row| {
        let others = (1..layer.result.shape.len()).map(|axis| builder.position(axis));
        table.at(&[row[0].clamp([0, last])].into_iter().chain(others).collect::<Vec<_>>())
    }))
}

/// For the height and the width, the sizes of the input and of the result.
fn sides(layer: &Layer) -> Result<[[usize; 2]; 2]> {
    let (from, to) = (layer.input(0)?.dimensions::<4>()?, layer.result.dimensions::<4>()?);
    if from[0] != to[0] || from[3] != to[3] {
        return Err(mismatch());
    }
    if to[1].max(to[2]) > MAX_SIDE {
        return Err(format!("its result has a side of more than {MAX_SIDE}"));
    }
    Ok([1, 2].map(|axis| [from[axis], to[axis]]))
}

/// The distances that a resize maps onto each other.
fn spans(layer: &Layer, [from, to]: [usize; 2]) -> [i64; 2] {
    [from, to].map(|size| size as i64 - i64::from(layer.options.align_corners && to > 1))
}

pub fn resize_nearest<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, options, sides, image) = (layer.builder, layer.options, sides(layer)?, layer.value(0)?);
    let sources = sides.map(|[from, to]| {
        let [distance, steps] = spans(layer, [from, to]).map(|span| span as f32);
        let source = |index: usize| {
            let place =
                (index as f32 + if options.half_pixel_centers { 0.5 } else { 0.0 }) * (distance / steps);
            (if options.align_corners { place.round() } else { place.floor() } as i64).min(from as i64 - 1)
        };
        (0..to).map(source).collect::<Vec<_>>()
    });
    let repeats = |([from, to], sources): ([usize; 2], &Vec<i64>)| {
        to.is_multiple_of(from)
            && sources.iter().enumerate().all(|(index, &it)| it as usize == index / (to / from))
    };
    if sides.into_iter().zip(&sources).all(repeats) {
        let ([[height, new_height], [width, new_width]], shape) = (sides, image.shape());
        let blocks = [shape[0], height, new_height / height, width, new_width / width, shape[3]];
        let repeated =
            builder.generate(&[(image, Subscript::loops([0, 1, 3, 5]))], &blocks, |pixel| pixel[0]);
        return Ok(repeated.reshape(layer.result.shape));
    }
    let tables = [0, 1].map(|axis| table(layer, axis, &sources[axis]));
    Ok(builder.generate(&tables, layer.result.shape, |at| {
        image.at(&[builder.position(0), at[0], at[1], builder.position(3)])
    }))
}

pub fn resize_bilinear<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, sides, image) = (layer.builder, sides(layer)?, layer.value(0)?);
    // For each axis: the pixel before, the pixel after, and the weight of the latter.
    let tables = [0, 1].map(|axis| {
        let ([from, to], [distance, steps]) =
            (sides[axis].map(|size| size as i64), spans(layer, sides[axis]));
        let step = ((distance << BITS) + steps / 2) / steps;
        let start = if layer.options.half_pixel_centers { step / 2 - (1 << (BITS - 1)) } else { 0 };
        let pixel = |place: i64| (place / (1 << BITS)).clamp(0, from - 1);
        let columns: [&dyn Fn(i64) -> i64; 3] =
            [&pixel, &|place| pixel(place + (1 << BITS) - 1), &|place| place - (pixel(place) << BITS)];
        columns.map(|column| {
            table(layer, axis, &(0..to).map(|index| column(start + index * step)).collect::<Vec<_>>())
        })
    });
    Ok(builder.generate(tables.as_flattened(), layer.result.shape, |entries| {
        let (rows, columns) = entries.split_at(3);
        let pixel =
            |row, column| image.at(&[builder.position(0), row, column, builder.position(3)]).to(Scalar::I32);
        let blend =
            |before: Value<'b>, after: Value<'b>, weight| (before << BITS) + (after - before) * weight;
        let line = |row| blend(pixel(row, columns[0]), pixel(row, columns[1]), columns[2]);
        let sum = blend(line(rows[0]), line(rows[1]), rows[2]);
        let size = (sum.abs() + (1 << (2 * BITS - 1))) >> (2 * BITS);
        sum.is(Compare::Less, 0).select(-size, size).to(Scalar::I8)
    }))
}

/// A value for each row of the result, or for each column.
fn table<'b>(layer: &Layer<'b>, axis: usize, values: &[i64]) -> Indexed<'b> {
    (layer.builder.integers(&[values.len()], Scalar::I32, values), Subscript::loops([axis + 1]))
}

/// Whether a concatenation of uint8 changes the quantisation of a part, as those of older models do.
pub fn requantizes(layer: &Layer) -> bool {
    let mut parts = (0..).map_while(|position| layer.optional(position));
    layer.result.is(Element::U8) && parts.any(|part| part.affine().ok() != layer.result.affine().ok())
}

/// TFLite requantises each part in float32, so a table does.
pub fn concatenate<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, shape, y) = (layer.builder, layer.result.shape, layer.result.affine()?);
    let axis = layer.options.axis.checked_rem_euclid(shape.len() as i32).ok_or_else(mismatch)? as usize;
    let part = |position: usize| {
        let (input, value) = (layer.input(position)?, layer.value(position)?);
        let agrees = |other: usize| other == axis || input.shape[other] == shape[other];
        if !(input.is(Element::U8) && input.shape.len() == shape.len() && (0..shape.len()).all(agrees)) {
            return Err(mismatch());
        }
        let x = input.affine()?;
        if x == y {
            return Ok(value);
        }
        let factor = x.scale * y.scale.recip();
        let entry =
            |byte: u8| y.clamp((f32::from(byte) * factor - (x.zero_point + 128) as f32 * factor).round());
        let table = builder.integers(&[256], y.stored, &(0..=255).map(entry).collect::<Vec<_>>());
        Ok(builder.map(&[value], input.shape, |it| table.at(&[it[0].to(Scalar::I32) + 128])))
    };
    let mut others = (1..).take_while(|&position| layer.optional(position).is_some());
    others.try_fold(part(0)?, |joined, position| Ok(joined.join(part(position)?, axis)))
}
