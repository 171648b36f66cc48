//! Results as people read them: text, Markdown, HTML and wrk's layout.

mod chart;
mod document;
mod html;
mod plots;
mod summary;
mod wrk;

pub(crate) use self::document::{Document, printable};
pub use self::wrk::WrkDetail;
