//! From the energies of bins to the amplitudes of channels, by way of uint64.

use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Subscript, Tensor, Value};

use super::long;
use crate::Element;
use crate::import::Call;
use crate::operators::custom::Attributes;

/// What a weight takes while its table is made.
const BYTES_PER_WEIGHT: usize = 16;

/// Runs of bins. A channel spans two in a row: it rises over the first, and falls over the second.
struct Bands {
    first_bins: Vec<i64>,
    /// As `[channels, 2, width]`, with zeros after a narrower band.
    weights: Vec<i64>,
    width: usize,
}

impl Bands {
    fn read(call: &Call, bins: usize) -> Result<Self> {
        let table = |position, what| {
            call.typed(position, &[Element::I16]).and_then(|_| call.integers(position, what))
        };
        let tables = [table(2, "table of unweights")?, table(1, "table of weights")?];
        let (mut first_bins, first_weights) =
            (table(3, "list of first bins")?, table(4, "list of first weights")?);
        let widths = table(5, "list of widths")?;
        let bands = widths.len().min(first_bins.len()).min(first_weights.len());
        let channels = Attributes::of(call).size("num_channels", 1..=bands.saturating_sub(1))?;
        let width = widths[..=channels].iter().copied().fold(1, i64::max) as usize;
        call.builder
            .spend(BYTES_PER_WEIGHT * (2 * channels * width + tables[0].len() + tables[1].len() + bands));
        call.builder.check()?;
        let weight = |place: usize| {
            let (side, step) = (place / width % 2, (place % width) as i64);
            let band = place / width / 2 + side;
            let listed = usize::try_from(first_weights[band] + step).ok().and_then(|it| tables[side].get(it));
            // Bands are padded with weights of 0, which may lie past the last bin.
            let weight = if step < widths[band] { listed.copied() } else { Some(0) };
            weight.filter(|&it| it == 0 || (0..bins as i64).contains(&(first_bins[band] + step))).ok_or_else(
                || Fault::invalid(format!("its band {band} lies outside its input or its weights")),
            )
        };
        let weights = (0..2 * channels * width).map(weight).collect::<Result<_>>()?;
        first_bins.truncate(channels + 1);
        Ok(Self { first_bins, weights, width })
    }
}

/// Weighted sums of bins. The bins are cut into digits so narrow that an i32 holds the sum of each.
pub fn accumulate<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, x) = (call.builder, call.typed(0, &[Element::U32])?);
    let [bins] = x.dimensions()?;
    let Bands { first_bins, weights, width } = Bands::read(call, bins)?;
    let channels = first_bins.len() - 1;
    let bands = builder.generate(&[builder.words(first_bins).along([1])], &[width, channels + 1], |first| {
        x.at(&[(first[0] + builder.position(0)).clamp([0, bins as i64 - 1])])
    });
    let gain = weights.chunks(2 * width).map(|all| all.iter().map(|it| it.abs()).sum()).fold(1, i64::max);
    let bits = i64::from((i64::from(i32::MAX) / gain + 1).ilog2()).max(1);
    let shifts = builder.words((0..32).step_by(bits as usize));
    let inputs = [
        (bands, vec![Subscript::strided(3, 1), Subscript::sum([(1, 1), (2, 1)])]),
        builder.integers(&[channels, 2, width], Dtype::I16, &weights).transpose(&[1, 2, 0]).along([2, 3, 1]),
        shifts.along([0]),
    ];
    let sums = builder.sum(&inputs, [&[shifts.count(), channels], &[2, width]], Dtype::I32, |it| {
        (it[0].shr_unsigned(it[2]) & ((1 << bits) - 1)) * it[1].to(Dtype::I32)
    });
    let digits: Vec<_> = (0..shifts.count()).map(|digit| sums.pick(0, digit)).collect();
    Ok(builder.map_to(&digits, &[2, channels], |digits| {
        let zero = builder.integer(Dtype::I64, 0);
        let total =
            digits.iter().zip(0..).fold(zero, |total, (it, n)| total + (it.to(Dtype::I64) << (n * bits)));
        builder.position(0).is(Compare::Equal, 0).select(total.to(Dtype::I32), (total >> 32).to(Dtype::I32))
    }))
}

/// The nearest integer to each root, shifted right by the second input.
pub fn square_root<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, bits) = (call.typed(0, &[Element::U64])?, call.typed(1, &[Element::I32])?.reshape(&[]));
    Ok(call.builder.map([x.pick(0, 0), x.pick(0, 1), bits], |[low, high, bits]| {
        // A root is never rounded up past half of the bits that its square needs, be those 32 or 64.
        let (root, most) = (root([low, high]), high.is(Compare::Equal, 0).select(high.constant(0xffff), -1));
        root.is(Compare::Less, long(most)).select(root.to(Dtype::I32), most).shr_unsigned(bits & 31)
    }))
}

/// Of the two words of a uint64. A float gives its first 22 bits, the remainder all but the last, and a test that one.
fn root([low, high]: [Value; 2]) -> Value {
    let square = (long(high) << 32) + long(low);
    let rough =
        (high.unsigned_to(Dtype::F32) * 2f32.powi(32) + low.unsigned_to(Dtype::F32)).apply(Function::Sqrt);
    // The NPU converts between floats and 32 bits only.
    let quarter = (rough * 0.25).to(Dtype::I32);
    let first = (long(quarter) << 2) + long((rough - quarter.to(Dtype::F32) * 4).to(Dtype::I32));
    let rest = square - first * first;
    let [upper, lower] = [rest >> 16, rest & 0xffff].map(|it| it.to(Dtype::I32).to(Dtype::F32));
    let step = (upper * 65536 + lower) / (rough * 2).max_number(1);
    let near = first + step.to(Dtype::I32).to(Dtype::I64);
    let rest = square - near * near;
    let is_over = rest.is(Compare::LessOrEqual, -near) & near.is(Compare::Greater, 0);
    near + (rest.is(Compare::Greater, near).to(Dtype::I32) - is_over.to(Dtype::I32)).to(Dtype::I64)
}
