//! The ops that reach the engine, the files, the terminal or the profile.

use std::io::{self, BufRead, ErrorKind, Read};
use std::rc::Rc;

use coralnpu_pic::number::text;
use coralnpu_pic::program::{ImageFunction, Op, Program, Step};

use crate::interpreter::DAMAGED;
use crate::value::{Garbage, Image, Value};
use crate::{CallArgument, Engine, ImageId, Outcome, Pixels, Size, World, files};

/// Of a line of input, with its end.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Effects<'w> {
    world: World<'w>,
    /// Whether the program was compiled with its events. If not, each step on images is one.
    has_events: bool,
    garbage: Garbage,
    images_made: ImageId,
    images_shown: usize,
}

impl<'w> Effects<'w> {
    pub fn new(world: World<'w>, program: &Program) -> Self {
        let has_events = program.ops().any(|op| matches!(op, Op::Begin(_)));
        Self { world, has_events, garbage: Garbage::default(), images_made: 0, images_shown: 0 }
    }

    pub fn perform(&mut self, step: &Step, inputs: &[Value]) -> Outcome<Option<Value>> {
        let Some(profile) = &mut self.world.profile else { return self.act(&step.op, inputs) };
        match &step.op {
            Op::Begin(name) => profile.begin(name, step.at),
            Op::LoadImage if !self.has_events => profile.begin("load_image", step.at),
            Op::SaveImage if !self.has_events => profile.begin("save_image", step.at),
            Op::Apply(function) if !self.has_events => profile.begin(&function.builtins.join("+"), step.at),
            _ => {}
        }
        let result = self.act(&step.op, inputs);
        if result.is_err() || matches!(step.op, Op::End) || !self.has_events {
            self.world.profile.iter_mut().for_each(|profile| profile.end());
        }
        result
    }

    fn act(&mut self, op: &Op, inputs: &[Value]) -> Outcome<Option<Value>> {
        match (op, inputs) {
            (Op::Begin(_) | Op::End, []) => {}
            (Op::Print, [Value::String(string)]) => self.print(string)?,
            (Op::Print, &[Value::Number(number)]) => self.print(&text(number))?,
            (Op::ReadString, [Value::String(prompt)]) => {
                return Ok(Some(Value::String(self.read(prompt)?.into())));
            }
            (Op::ReadNumber, [Value::String(prompt)]) => {
                let line = self.read(prompt)?;
                let number = line.trim().parse().ok().filter(|number: &f64| number.is_finite());
                let shown: String = line.chars().take(80).collect();
                return Ok(Some(Value::Number(
                    number.ok_or_else(|| format!("the input {shown:?} is not a number"))?,
                )));
            }
            (Op::LoadImage, [Value::String(path)]) => {
                let (pixels, id) = (files::load(&files::expanded(path)?)?, self.images_made);
                self.engine().put(id, &pixels)?;
                return Ok(Some(self.made(pixels.size)));
            }
            (Op::SaveImage, [Value::Image(image), Value::String(path)]) => {
                files::save(&self.pixels(image)?, &files::expanded(path)?)?;
            }
            (Op::ShowImage, [Value::Image(image)]) => {
                files::make_folder(self.world.show_folder)?;
                let path = self.world.show_folder.join(format!("{}.png", self.images_shown));
                files::save(&self.pixels(image)?, &path)?;
                self.images_shown += 1;
            }
            (Op::Apply(function), _) => return self.apply(function, inputs).map(Some),
            _ => return Err(DAMAGED.into()),
        }
        Ok(None)
    }

    fn engine(&mut self) -> &mut dyn Engine {
        self.garbage.take().into_iter().for_each(|id| self.world.engine.free(id));
        self.world.engine
    }

    fn pixels(&mut self, image: &Image) -> Outcome<Pixels> {
        self.engine().get(image.id)
    }

    fn made(&mut self, size: Size) -> Value {
        self.images_made += 1;
        Value::Image(Rc::new(Image { id: self.images_made - 1, size, garbage: self.garbage.clone() }))
    }

    fn apply(&mut self, function: &ImageFunction, inputs: &[Value]) -> Outcome<Value> {
        let operands = inputs.iter().map(|input| match input {
            Value::Image(image) => Ok(CallArgument::Image(image.id)),
            Value::Number(number) => Ok(CallArgument::Number(*number)),
            Value::Weights { values, is_line } => Ok(CallArgument::Weights { values, is_line: *is_line }),
            Value::String(_) | Value::Size(_) => Err(DAMAGED),
        });
        let (operands, id) = (operands.collect::<Result<Vec<_>, _>>()?, self.images_made);
        let applied = self.engine().apply(id, function, &operands)?;
        self.world.profile.iter_mut().for_each(|profile| profile.ran_on_npu(applied.npu_cycles));
        Ok(self.made(applied.size))
    }

    fn print(&mut self, text: &str) -> Outcome<()> {
        written(self.world.output.write_all(text.as_bytes()))
    }

    fn read(&mut self, prompt: &str) -> Outcome<String> {
        self.print(prompt)?;
        written(self.world.output.flush())?;
        let mut line = Vec::new();
        match Read::take(&mut self.world.input, MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line) {
            Ok(0) => Err("standard input has no more lines".into()),
            Ok(length) if length > MAX_LINE_BYTES => Err(format!(
                "a line of standard input is longer than the limit of {} MiB",
                MAX_LINE_BYTES >> 20
            )),
            Ok(_) => Ok(String::from_utf8_lossy(&line)
                .trim_start_matches('\u{feff}')
                .trim_end_matches(['\n', '\r'])
                .into()),
            Err(cause) => Err(format!("cannot read standard input: {}", files::cause_of(cause))),
        }
    }
}

/// A reader that has left, as `head` does, is no error.
fn written(result: io::Result<()>) -> Outcome<()> {
    match result {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write standard output: {}", files::cause_of(cause)))
        }
        _ => Ok(()),
    }
}
