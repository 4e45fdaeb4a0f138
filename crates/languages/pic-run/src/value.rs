//! What a register holds.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{ImageId, Size};

#[derive(Clone)]
pub enum Value {
    Number(f64),
    String(Rc<str>),
    Size(Size),
    Weights { values: Rc<[i32]>, is_line: bool },
    Image(Rc<Image>),
}

/// The images that nothing refers to, and that the engine has yet to be told of.
pub type Garbage = Rc<RefCell<Vec<ImageId>>>;

pub struct Image {
    pub id: ImageId,
    pub size: Size,
    pub garbage: Garbage,
}

impl Drop for Image {
    fn drop(&mut self) {
        self.garbage.borrow_mut().push(self.id);
    }
}

/// As people write the size of a picture: the width first.
pub fn size_text([height, width]: Size) -> String {
    format!("{width}x{height}")
}
