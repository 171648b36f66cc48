//! The one HTTP exchange of the plaintext cases.

/// The path that a server routes.
pub const PATH: &str = "/plaintext";

/// The body of its reply.
pub const BODY: &str = "Hello, World!";

/// The type of its reply. The only other headers are `Content-Length` and `Date`.
pub const CONTENT_TYPE: &str = "text/plain; charset=utf-8";

/// The request on a connection that stays open.
pub const REQUEST: &str = "GET /plaintext HTTP/1.1\r\n\
    Host: localhost\r\n\
    User-Agent: bench-client/1\r\n\
    Accept: text/plain,text/html;q=0.9,application/xml;q=0.9,*/*;q=0.8\r\n\
    Connection: keep-alive\r\n\r\n";

const _: () = assert!(REQUEST.len() == 164);

/// The path of the large reply in the HTTP/2 cases.
pub const LARGE_PATH: &str = "/large";

/// The body of that reply.
pub static LARGE_BODY: [u8; 1 << 20] = [b'x'; _];
