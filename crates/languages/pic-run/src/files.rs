//! Image files. Loading gives what a viewer shows, but opaque, and saving writes RGB.

use std::error::Error;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::{env, fs};

use coralnpu_pic::limits::MAX_PIXELS;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage};

use crate::value::size_text;
use crate::{Outcome, Pixels};

const MAX_METADATA_BYTES: u64 = 256 << 20;

const JPEG_QUALITY: u8 = 95;

type Attempt<T> = Result<T, Box<dyn Error>>;

/// The path, with a leading `~` as the home folder.
pub fn expanded(path: &str) -> Outcome<PathBuf> {
    let Ok(rest) = Path::new(path).strip_prefix("~") else { return Ok(path.into()) };
    Ok(env::home_dir().ok_or_else(|| format!("cannot expand '{path}': there is no home folder"))?.join(rest))
}

pub fn cause_of(error: impl ToString) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).trim_end().to_owned()
}

pub fn make_folder(path: &Path) -> Outcome<()> {
    fs::create_dir_all(path)
        .map_err(|cause| format!("cannot make the folder '{}': {}", path.display(), cause_of(cause)))
}

pub fn load(path: &Path) -> Outcome<Pixels> {
    let file = fs::File::open(path).map(io::BufReader::new);
    let mut pixels = file
        .map_err(Box::from)
        .and_then(decode)
        .map_err(|cause| format!("cannot load '{}': {}", path.display(), cause_of(cause)))?;
    // The language's `load_image` ignores a file's alpha.
    pixels.bytes.as_chunks_mut::<4>().0.iter_mut().for_each(|pixel| pixel[3] = u8::MAX);
    Ok(pixels)
}

/// Whether `bytes` start as a file that [`decode_image`] takes.
pub fn is_image(bytes: &[u8]) -> bool {
    image::guess_format(bytes).is_ok_and(|format| format.reading_enabled())
}

/// With the file's alpha. The error is the cause alone.
pub fn decode_image(bytes: &[u8]) -> Outcome<Pixels> {
    decode(Cursor::new(bytes)).map_err(cause_of)
}

pub fn save(pixels: &Pixels, path: &Path) -> Outcome<()> {
    let saved = encode(pixels, path).and_then(|bytes| Ok(replace(path, &bytes)?));
    saved.map_err(|cause| format!("cannot save '{}': {}", path.display(), cause_of(cause)))
}

/// The file appears whole or not at all, so a full disk does not cost the image that was there.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A link to a file that is still to be made.
    if path.is_symlink() && !path.exists() {
        return fs::write(path, bytes);
    }
    if path.is_file() {
        // A rename would replace a write-protected file too.
        fs::File::options().write(true).open(path)?;
    }
    coralnpu_files::write(path, bytes)
}

/// The contents, not the extension, decide the format.
fn decode(file: impl io::BufRead + io::Seek) -> Attempt<Pixels> {
    let mut reader = ImageReader::new(file).with_guessed_format()?;
    if !reader.format().is_some_and(|format| format.reading_enabled()) {
        return Err("it is not a PNG, JPEG, BMP or PNM image".into());
    }
    let damaged = |cause: ImageError| format!("it is damaged or cut short: {cause}");
    // The pixels have their own limit below. This one is for metadata, which a PNG can hold compressed.
    let mut limits = Limits::no_limits();
    limits.max_alloc = (reader.format() == Some(ImageFormat::Png)).then_some(MAX_METADATA_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    let size = [height as usize, width as usize];
    if !(1..=MAX_PIXELS).contains(&(size[0] * size[1])) {
        return Err(format!(
            "it is {}, and an image must have from 1 to {MAX_PIXELS} pixels",
            size_text(size)
        )
        .into());
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);
    let size = [image.height() as usize, image.width() as usize];
    Ok(Pixels { size, bytes: image.into_rgba8().into_raw() })
}

fn encode(&Pixels { size: [height, width], ref bytes }: &Pixels, path: &Path) -> Attempt<Vec<u8>> {
    let is_ppm = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ppm"));
    let format = ImageFormat::from_path(path).ok();
    let format =
        format.filter(|it| is_ppm || [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp].contains(it));
    let format = format.ok_or("its extension must be .png, .jpg, .jpeg, .bmp or .ppm")?;
    let rgb: Vec<_> = bytes.as_chunks().0.iter().map(|&[red, green, blue, _]| [red, green, blue]).collect();
    if is_ppm {
        return Ok([format!("P6\n{width} {height}\n255\n").as_bytes(), rgb.as_flattened()].concat());
    }
    let image =
        RgbImage::from_raw(width as u32, height as u32, rgb.into_flattened()).ok_or("it has lost pixels")?;
    let mut encoded = Cursor::new(Vec::new());
    match format {
        ImageFormat::Jpeg => {
            image.write_with_encoder(JpegEncoder::new_with_quality(&mut encoded, JPEG_QUALITY))?
        }
        _ => image.write_to(&mut encoded, format)?,
    }
    Ok(encoded.into_inner())
}
