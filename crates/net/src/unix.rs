//! Unix stream sockets.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use corering_runtime::time::{sleep, timeout};
use socket2::{Domain, SockAddr, Type};

use crate::bind::{adopt, bind_patiently, bind_unix, unix_socket};
use crate::tcp::CONNECT_TIMEOUT;
use crate::{Listener, Stream};

/// The family of [`UnixStream`] and [`UnixListener`].
#[derive(Debug)]
pub enum Unix {}

/// A connected Unix socket. [`Stream`] has the methods.
pub type UnixStream = Stream<Unix>;

/// A listening Unix socket.
pub type UnixListener = Listener<Unix>;

impl UnixStream {
    /// Connects to the socket at `path`. If its backlog stays full for 10 s, gives up with
    /// `TimedOut`. Dropping the future closes the socket.
    pub async fn connect(path: impl AsRef<Path>) -> io::Result<UnixStream> {
        let target = SockAddr::unix(path)?;
        let attempts = async {
            loop {
                let socket = unix_socket()?;
                // A Unix connect is never in progress: it ends at once, and nothing can be awaited
                // for room in the backlog.
                match socket.connect(&target) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        sleep(Duration::from_millis(2)).await
                    }
                    connected => return connected.and_then(|()| Stream::adopt(socket)),
                }
            }
        };
        timeout(CONNECT_TIMEOUT, attempts).await?
    }

    /// Two streams that are connected to each other.
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        let (left, right) = std::os::unix::net::UnixStream::pair()?;
        Ok((UnixStream::from_std(left)?, UnixStream::from_std(right)?))
    }

    /// Adopts a connected std or socket2 socket, and makes it non-blocking.
    pub fn from_std(socket: impl Into<OwnedFd>) -> io::Result<UnixStream> {
        Stream::adopt(adopt(socket.into(), &[Domain::UNIX], Type::STREAM)?)
    }
}

impl UnixListener {
    /// Listens at `path`. A socket file that nobody listens on is replaced. A live one, or any
    /// other kind of file, is left alone and gives an error. The file stays when the listener is
    /// dropped. Dropping the future binds nothing.
    pub async fn bind(path: impl AsRef<Path>) -> io::Result<UnixListener> {
        let path = path.as_ref();
        Listener::from_listening(bind_patiently(path.display(), || bind_unix(path)).await?)
    }

    /// Adopts a listening std or socket2 socket, and makes it non-blocking.
    pub fn from_std(socket: impl Into<OwnedFd>) -> io::Result<UnixListener> {
        Listener::adopt(adopt(socket.into(), &[Domain::UNIX], Type::STREAM)?)
    }

    /// Waits for a connection. Dropping the future loses none.
    pub async fn accept(&self) -> io::Result<UnixStream> {
        self.next().await
    }
}
