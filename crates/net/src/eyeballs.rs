//! Connecting to a name by racing its addresses: Happy Eyeballs, RFC 8305.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use corering_runtime::time::{sleep, timeout};

use crate::{TcpStream, dns};

/// How long IPv4 addresses wait for the answer about IPv6. Both delays are the RFC's.
const RESOLUTION_DELAY: Duration = Duration::from_millis(50);
/// The head start of each attempt over the next.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Returns the first connection that succeeds, and closes the other attempts.
pub(crate) async fn connect(name: &str, port: u16) -> io::Result<TcpStream> {
    let mut found = dns::resolver().find(name).await?;
    if !found.addresses.iter().any(IpAddr::is_ipv6) {
        let _ = timeout(RESOLUTION_DELAY, found.finish()).await;
    }
    // Servers on "localhost" nearly always listen on IPv4.
    let mut ipv6_is_next = !dns::is_localhost(name);
    let (mut attempts, mut head_start, mut failure) = (Vec::new(), None, None);
    poll_fn(|cx| {
        let _ = pin!(found.finish()).poll(cx);
        loop {
            if head_start.is_none() && !found.addresses.is_empty() {
                let next = found.addresses.iter().position(|ip| ip.is_ipv6() == ipv6_is_next);
                let ip = found.addresses.remove(next.unwrap_or(0));
                ipv6_is_next = ip.is_ipv4();
                attempts.push(Box::pin(TcpStream::connect_ip(SocketAddr::new(ip, port))));
                head_start = Some(sleep(ATTEMPT_DELAY));
            }
            for index in (0..attempts.len()).rev() {
                match attempts[index].as_mut().poll(cx) {
                    Poll::Pending => {}
                    Poll::Ready(Ok(stream)) => return Poll::Ready(Ok(stream)),
                    Poll::Ready(Err(error)) => {
                        drop(attempts.swap_remove(index));
                        failure = failure.take().filter(reached_a_host).or(Some(error));
                        head_start = None;
                    }
                }
            }
            if found.addresses.is_empty() {
                return match failure.take_if(|_| attempts.is_empty() && found.is_complete()) {
                    Some(error) => Poll::Ready(Err(error)),
                    None => Poll::Pending,
                };
            }
            if head_start.as_mut().is_some_and(|delay| Pin::new(delay).poll(cx).is_pending()) {
                return Poll::Pending;
            }
            head_start = None;
        }
    })
    .await
}

/// Such an error says more than that this machine has no route for one of the families.
fn reached_a_host(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::TimedOut)
}
