//! IP socket addresses as the kernel writes them.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6};

/// Room for an IPv4 or IPv6 address. The kernel cuts longer (Unix) ones short.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(crate) struct RawAddress(pub(crate) [u8; RawAddress::LEN]);

impl RawAddress {
    pub(crate) const LEN: usize = size_of::<libc::sockaddr_in6>();

    /// Reads a `sockaddr_in` or `sockaddr_in6`, as laid out in ip(7) and ipv6(7).
    pub(crate) fn to_ip(self) -> Option<SocketAddr> {
        let port = u16::from_be_bytes(self.field(2));
        match i32::from(u16::from_ne_bytes(self.field(0))) {
            libc::AF_INET => Some((Ipv4Addr::from(self.field::<4>(4)), port).into()),
            libc::AF_INET6 => {
                let (flow, scope) =
                    (u32::from_ne_bytes(self.field(4)), u32::from_ne_bytes(self.field(24)));
                Some(SocketAddrV6::new(self.field::<16>(8).into(), port, flow, scope).into())
            }
            _ => None,
        }
    }

    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }
}
