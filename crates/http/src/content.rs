//! Whether a request's body is of the kind that its handler reads.

use http::StatusCode;

use crate::{Error, Request, Result};

impl Request {
    /// Fails with status 415 unless the body is unencoded and `accepts` takes its media type.
    #[inline]
    pub(crate) fn require_content(
        &self,
        wanted: &str,
        accepts: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let content_type = self.headers().get("content-type");
        let media_type = content_type.and_then(|value| value.split(|&byte| byte == b';').next());
        let fault = match (media_type.map(<[u8]>::trim_ascii), self.content_encoding()) {
            (Some(found), None) if accepts(found) => return Ok(()),
            (None, _) => format!("the content type must be {wanted}, and none is given"),
            (Some(found), None) => {
                format!("the content type must be {wanted}, not {}", found.escape_ascii())
            }
            (_, Some(coding)) => {
                format!("the content encoding {} is not supported", coding.escape_ascii())
            }
        };
        Err(Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, fault))
    }

    fn content_encoding(&self) -> Option<&[u8]> {
        let mut codings = self.headers().get_all("content-encoding");
        codings.find(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
    }
}
