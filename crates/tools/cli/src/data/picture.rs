//! A picture as an input: its size, its colours and the order of its axes.

use coralnpu_pic_run::Pixels;
use image::imageops::{self, FilterType};
use image::{ImageBuffer, Rgba};

use super::fitting::{Resize, Scaling};
use super::{Fitted, Fitting, Misfit, Port};

/// The shares of red, green and blue in grey, as in Pillow, OpenCV and TensorFlow.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

/// How an input holds one picture.
pub struct Frame {
    height: usize,
    width: usize,
    channels: usize,
    channels_first: bool,
    shape: Vec<usize>,
}

impl Frame {
    /// A dynamic size, and those of an input that is one flat row, are the picture's own.
    pub fn of(port: &Port, fitting: &Fitting, [own_height, own_width]: [usize; 2]) -> Result<Self, Misfit> {
        let (name, ty) = (&port.name, &port.ty);
        let refusal = || Misfit::Other(format!("is a picture, and input {name:?} is {ty}, which holds none"));
        let is_channels = |size: Option<usize>| matches!(size, Some(1 | 3));
        let batch = usize::from(ty.shape.len() > 1 && matches!(ty.shape[0], None | Some(1)));
        // The positions of the height and the width.
        let (axes, channels, channels_first) = match ty.shape[batch..] {
            [Some(all)] if all == own_height * own_width => (None, Some(1), false),
            [_, _] => (Some([0, 1]), Some(1), false),
            [first, _, last] => match (is_channels(first), is_channels(last), fitting.channels_first) {
                (true, true, None) => {
                    let flag = format!("--layout=hwc or --layout=chw, since input {name:?} is {ty}");
                    return Err(Misfit::Flags(vec![flag]));
                }
                (_, true, None | Some(false)) => (Some([0, 1]), last, false),
                (true, _, None | Some(true)) => (Some([1, 2]), first, true),
                _ => return Err(refusal()),
            },
            [Some(batch), _, _, _] => {
                return Err(Misfit::Other(format!(
                    "is one picture, and input {name:?} takes {batch} at a time"
                )));
            }
            _ => return Err(refusal()),
        };
        let mut shape: Vec<_> = ty.shape.iter().map(|size| size.unwrap_or(1)).collect();
        let mut size = [own_height, own_width];
        for (axis, size) in axes.into_iter().flatten().zip(&mut size) {
            *size = ty.shape[batch + axis].unwrap_or(*size);
            shape[batch + axis] = *size;
        }
        let ([height @ (1..), width @ (1..)], Some(channels)) = (size, channels) else {
            return Err(refusal());
        };
        Ok(Self { height, width, channels, channels_first, shape })
    }

    /// How many elements in a row belong to one channel.
    pub fn channel_run(&self, scaling: &Scaling) -> Result<usize, Misfit> {
        if ![1, self.channels].contains(&scaling.channels()) {
            let (given, own) = (scaling.channels(), self.channels);
            return Err(Misfit::Flags(vec![format!(
                "a --mean and a --std for {own} channel, not for {given}"
            )]));
        }
        Ok(if self.channels_first { self.height * self.width } else { 1 })
    }
}

pub fn fit(pixels: &Pixels, port: &Port, fitting: &Fitting) -> Result<Fitted, Misfit> {
    let frame = Frame::of(port, fitting, pixels.size)?;
    let ([own_height, own_width], Frame { height, width, channels, .. }) = (pixels.size, &frame);
    let differs = pixels.size != [*height, *width];
    let resize = (differs && fitting.resize.is_none()).then(|| {
        format!(
            "--resize=crop or --resize=stretch, since it is {own_width}x{own_height} and the model takes \
             {width}x{height}"
        )
    });
    let scaling = match (resize, fitting.of_pixels(port)) {
        (None, Ok(scaling)) => scaling,
        (resize, scaling) => return Err(Misfit::Flags(resize.into_iter().chain(scaling.err()).collect())),
    };
    let run = frame.channel_run(&scaling)?;
    // Before a resize, which would mix hidden colours into the pixels beside them.
    let blended = on_white(pixels);
    let opaque = blended.as_ref().unwrap_or(pixels);
    let resized = fitting.resize.filter(|_| differs).map(|how| resized(opaque, &frame, how));
    let rgba = resized.as_ref().unwrap_or(&opaque.bytes).as_chunks::<4>().0;
    let real = |index: usize| {
        let channel = index / run % channels;
        let pixel = rgba[if frame.channels_first { index % run } else { index / channels }].map(f64::from);
        let value = match channels {
            1 => LUMA.iter().zip(pixel).map(|(share, part)| share * part).sum::<f64>().round(),
            _ => pixel[if fitting.is_bgr { 2 - channel } else { channel }],
        };
        scaling.real(value, channel)
    };
    Ok(port.store(frame.shape.clone(), (0..height * width * channels).map(real)))
}

/// The picture as a viewer shows it, unless it is opaque. A transparent pixel keeps a colour, which nobody has seen.
fn on_white(pixels: &Pixels) -> Option<Pixels> {
    let shown = |&[red, green, blue, alpha]: &[u8; 4]| {
        let over =
            |colour: u8| u8::MAX - ((u16::from(u8::MAX - colour) * u16::from(alpha) + 127) / 255) as u8;
        [over(red), over(green), over(blue), u8::MAX]
    };
    let all = pixels.bytes.as_chunks::<4>().0;
    let is_opaque = all.iter().all(|&[.., alpha]| alpha == u8::MAX);
    (!is_opaque).then(|| Pixels { size: pixels.size, bytes: all.iter().flat_map(shown).collect() })
}

/// Bilinear, over a window that grows as the picture shrinks. A crop keeps the middle.
fn resized(pixels: &Pixels, frame: &Frame, how: Resize) -> Vec<u8> {
    let ([height, width], [new_height, new_width]) = (pixels.size, [frame.height, frame.width]);
    let [kept_width, kept_height] = match how {
        Resize::Stretch => [width, height],
        Resize::Crop => [
            (height * new_width / new_height).clamp(1, width),
            (width * new_height / new_width).clamp(1, height),
        ],
    };
    let whole = ImageBuffer::<Rgba<u8>, _>::from_raw(width as u32, height as u32, &pixels.bytes[..]);
    let whole = whole.expect("a picture has four bytes for each pixel");
    let [left, top] = [width - kept_width, height - kept_height].map(|rest| rest as u32 / 2);
    let kept = imageops::crop_imm(&whole, left, top, kept_width as u32, kept_height as u32);
    imageops::resize(&*kept, new_width as u32, new_height as u32, FilterType::Triangle).into_raw()
}
