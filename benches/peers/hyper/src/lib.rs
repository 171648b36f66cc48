//! The handler that hyper runs, with and without TLS.

use std::convert::Infallible;

use bench_kit::plaintext;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};

/// Answers the plaintext request.
pub async fn respond(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let mut response = Response::default();
    if request.uri().path() == plaintext::PATH {
        let content_type = const { HeaderValue::from_static(plaintext::CONTENT_TYPE) };
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        *response.body_mut() = Full::from(plaintext::BODY);
    } else if request.uri().path() == plaintext::LARGE_PATH {
        let content_type = const { HeaderValue::from_static("application/octet-stream") };
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        *response.body_mut() = Full::from(plaintext::LARGE_BODY.as_slice());
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}
