//! The launches of a program, and the images that they run.

use coralnpu_image::Image;
use coralnpu_mlir::{Attribute, Diagnostic, Elements, Module, Operation};

use super::site::program;
use crate::dialect::LAUNCH;

pub struct Launched<'m> {
    pub launch: Operation<'m>,
    /// The `coralnpu.kernel` that holds the image.
    pub holder: Operation<'m>,
    pub image: Image<&'m [u8]>,
}

/// In program order.
pub fn all<'m>(module: &'m Module<'_>) -> Result<Vec<Launched<'m>>, Diagnostic<'m>> {
    let symbols = module.symbols();
    let read = |launch: Operation<'m>| {
        let name = launch.attribute("kernel").and_then(Attribute::as_flat_symbol);
        let holder = *name
            .and_then(|name| symbols.get(&name))
            .ok_or_else(|| launch.location().error("a launch must be in the top-level module"))?;
        let image = Image::parse(image_bytes(holder).unwrap_or_default())
            .map_err(|error| holder.location().error(format!("cannot read the kernel's image: {error}")))?;
        Ok(Launched { launch, holder, image })
    };
    program(module).into_iter().filter(|op| op.name() == LAUNCH).map(read).collect()
}

/// For each result of a launch, the input that it overwrites.
pub fn tied_inputs(launch: Operation<'_>) -> Vec<Option<usize>> {
    let ties = launch.attribute("tied_inputs").and_then(Attribute::as_integers).unwrap_or_default();
    ties.into_iter().map(|input| usize::try_from(input).ok()).collect()
}

fn image_bytes(holder: Operation<'_>) -> Option<&[u8]> {
    let (Elements::Dense(bytes) | Elements::Splat(bytes)) = holder.attribute("image")?.as_elements()?;
    Some(bytes)
}
