//! Conversions to and from the types of the `http` crate. Extensions are not carried over.

use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::{Body, Error, Headers, IntoResponse, Request, Response, Result};

impl TryFrom<&HeaderMap> for Headers {
    type Error = Error;

    fn try_from(map: &HeaderMap) -> Result<Self> {
        let mut headers = Self::new();
        append_all(&mut headers, map).map(|()| headers)
    }
}

fn append_all(headers: &mut Headers, map: &HeaderMap) -> Result<()> {
    Ok(map.iter().try_for_each(|(name, value)| headers.append(name.as_str(), value))?)
}

impl TryFrom<&Headers> for HeaderMap {
    type Error = Error;

    fn try_from(headers: &Headers) -> Result<Self> {
        let mut map = Self::try_with_capacity(headers.iter().count())?;
        for (name, value) in headers.iter() {
            map.try_append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value)?)?;
        }
        Ok(map)
    }
}

/// The authority of an absolute URI becomes the `Host` field.
impl<B: Into<Body>> TryFrom<http::Request<B>> for Request {
    type Error = Error;

    fn try_from(theirs: http::Request<B>) -> Result<Self> {
        let (parts, body) = theirs.into_parts();
        let target = match parts.uri.query() {
            Some(query) => &format!("{}?{query}", parts.uri.path()),
            None => parts.uri.path(),
        };
        let mut request = Self::new(parts.method, target).with_body(body);
        request.parts.head.version = parts.version;
        append_all(request.headers_mut(), &parts.headers)?;
        // What stands before an `@` is a login.
        if let Some(host) = parts.uri.authority().and_then(|all| all.as_str().rsplit('@').next()) {
            request.headers_mut().insert("host", host)?;
        }
        Ok(request)
    }
}

/// Fails with status 400 for a target that [`Uri`] refuses. A body that has been taken is empty.
impl TryFrom<Request> for http::Request<Body> {
    type Error = Error;

    fn try_from(request: Request) -> Result<Self> {
        let mut theirs = Self::new(request.parts.body.take().unwrap_or_default());
        *theirs.method_mut() = request.method().clone();
        *theirs.uri_mut() = Uri::try_from(request.target())
            .map_err(|error| Error::bad_request(format!("the target is not valid: {error}")))?;
        *theirs.version_mut() = request.version();
        *theirs.headers_mut() = request.headers().try_into()?;
        Ok(theirs)
    }
}

impl<B: Into<Body>> TryFrom<http::Response<B>> for Response {
    type Error = Error;

    fn try_from(theirs: http::Response<B>) -> Result<Self> {
        let (parts, body) = theirs.into_parts();
        let mut response = Self::new(body).with_status(parts.status);
        append_all(response.headers_mut(), &parts.headers).map(|()| response)
    }
}

impl TryFrom<Response> for http::Response<Body> {
    type Error = Error;

    fn try_from(response: Response) -> Result<Self> {
        let (status, headers) = (response.status(), response.headers().try_into()?);
        let mut theirs = Self::new(response.into_body());
        (*theirs.status_mut(), *theirs.headers_mut()) = (status, headers);
        Ok(theirs)
    }
}

impl<B: Into<Body>> IntoResponse for http::Response<B> {
    fn into_response(self) -> Response {
        Response::try_from(self).into_response()
    }
}

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self::empty()
    }
}
