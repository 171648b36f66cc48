//! The path parameters of one request, decoded into a buffer that is used again.

use std::borrow::Cow;
use std::ops::Range;

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Params {
    text: String,
    /// Where each name and its value are in `text`.
    spans: Vec<[Range<usize>; 2]>,
}

impl Params {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let [_, value] = self.spans.iter().find(|[found, _]| &self.text[found.clone()] == name)?;
        Some(&self.text[value.clone()])
    }

    /// Decodes and adds the names and values of `encoded`.
    pub(crate) fn extend<'a>(
        &mut self,
        mut encoded: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<()> {
        encoded.try_for_each(|(name, value)| self.push(name, value))
    }

    fn push(&mut self, name: &str, encoded: &str) -> Result<()> {
        let mut value = Cow::Borrowed(encoded);
        if encoded.bytes().any(|byte| byte == b'%') {
            value = percent_decode_str(encoded).decode_utf8().map_err(|_| {
                Error::bad_request(format!("the path parameter {name} is not UTF-8"))
            })?;
        }
        self.spans.push([name, &value].map(|part| {
            self.text.push_str(part);
            self.text.len() - part.len()..self.text.len()
        }));
        Ok(())
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }
}
