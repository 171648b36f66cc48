//! Header fields between our form and `h2`'s, by the rules of RFC 9113, section 8.2.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, Version};

use crate::proto::grammar::decimal;
use crate::{Headers, InvalidHeader};

/// Appends the fields of `headers` but for `Content-Length`, which follows from the body, and those
/// that are about an HTTP/1 connection.
#[inline]
pub(crate) fn export_fields(headers: &Headers, map: &mut HeaderMap) -> http::Result<()> {
    if let Some(content_type) = headers.preset_content_type() {
        map.try_append(CONTENT_TYPE, HeaderValue::from_static(content_type))?;
    }
    for (name, value) in headers.buffered() {
        let name = HeaderName::from_bytes(name)?;
        let is_left_out = match name.as_str() {
            "connection" | "content-length" | "keep-alive" | "proxy-connection" => true,
            "transfer-encoding" | "upgrade" => true,
            "te" => value != b"trailers",
            _ => false,
        };
        if !is_left_out {
            let mut value = HeaderValue::from_bytes(value)?;
            // A secret in the compression table could be guessed from the size of later heads.
            value.set_sensitive(matches!(name.as_str(), "authorization" | "proxy-authorization"));
            map.try_append(name, value)?;
        }
    }
    Ok(())
}

/// Appends the fields of `map`. Cookies may come one to a field, and are joined as HTTP/1 has them.
#[inline]
pub(crate) fn import_fields(map: &HeaderMap, headers: &mut Headers) -> Result<(), InvalidHeader> {
    let mut cookies = Vec::new();
    for (name, value) in map {
        if name == COOKIE {
            cookies.push(value.as_bytes());
        } else {
            headers.append(name.as_str(), value)?;
        }
    }
    if cookies.is_empty() { Ok(()) } else { headers.append("cookie", cookies.join(&b"; "[..])) }
}

/// `h2` holds a body to this.
pub(crate) fn declared_length(map: &HeaderMap) -> Option<u64> {
    decimal(map.get(CONTENT_LENGTH)?.as_bytes())
}

/// The head of a request whose `headers` have a `Host`, which becomes its authority.
///
/// # Errors
/// If the host or the target is not valid.
pub fn request_head(
    (method, is_tls, target): (&Method, bool, &str),
    headers: &Headers,
    length: Option<u64>,
) -> http::Result<http::Request<()>> {
    let mut head = http::Request::new(());
    export_fields(headers, head.headers_mut())?;
    head.headers_mut().remove(HOST);
    if let Some(length) = length {
        head.headers_mut().try_insert(CONTENT_LENGTH, length.into())?;
    }
    *head.uri_mut() = Uri::builder()
        .scheme(if is_tls { Scheme::HTTPS } else { Scheme::HTTP })
        .authority(Authority::try_from(headers.get("host").unwrap_or_default())?)
        .path_and_query(target)
        .build()?;
    (*head.method_mut(), *head.version_mut()) = (method.clone(), Version::HTTP_2);
    Ok(head)
}
