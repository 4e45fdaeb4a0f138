//! Reads MLIR text, without IREE. Each layer is built on the one before:
//!
//! | Layer | Knows | Is for |
//! |---|---|---|
//! | [`Scanner`] | Blanks, comments, names and strings | A parser that knows what comes next, as KTIR's does |
//! | [`Tokens`] | Where each token ends | Searches and edits, which must not reach into a comment or a string |
//! | [`tree`], [`nesting`] | Brackets | Text with operations whose syntax is not known |
//! | [`generic`] | Operations | What IREE prints in the generic form |
#![forbid(unsafe_code)]

pub mod generic;
pub mod nesting;
mod scanner;
mod shape;
mod tokens;
pub mod tree;

pub use scanner::{Scanner, is_name_byte};
pub use shape::split_shape;
pub use tokens::{Token, Tokens};
