//! The non-blocking system call for each command.

use std::ptr;

use crate::address::RawAddress;
use crate::backend::{
    ACCEPT_FLAGS, Command, DATAGRAM_ADDRESS_OFFSET, DATAGRAM_PAYLOAD_OFFSET, Event, Request,
    from_syscall, send_flags,
};
use crate::pool::{Class, PerClass, Pool};

/// What a socket is known to be able to do next.
#[derive(PartialEq, Eq)]
pub(super) enum Attempt {
    Done,
    /// Done, and another receive would block.
    Drained,
    Blocked,
}

/// Where attempts get their buffers and leave their events.
pub(super) struct Outlet<'a> {
    pub(super) pool: &'a mut Pool,
    /// Buffers that may still be filled in this turn, by class.
    pub(super) quota: &'a mut PerClass<usize>,
    pub(super) events: &'a mut Vec<Event>,
}

impl Outlet<'_> {
    /// # Safety
    /// The command obeys safety rules 1 to 3.
    #[inline]
    pub(super) unsafe fn attempt(&mut self, command: &Command) -> Attempt {
        let fd = command.fd;
        // SAFETY: the descriptor and the pointers are valid, by the caller's promise.
        let result = unsafe {
            match command.request {
                Request::Receive { class, .. } => return self.receive(command, class),
                Request::ReceiveDatagrams => return self.receive_datagrams(command),
                Request::Send { bytes, len, fin_follows } => from_syscall(libc::send(
                    fd,
                    bytes.cast(),
                    len as usize,
                    send_flags(fin_follows),
                )),
                Request::SendParts(message) | Request::SendDatagram(message) => {
                    from_syscall(libc::sendmsg(fd, message, libc::MSG_NOSIGNAL))
                }
                Request::Accept(name) => from_syscall(libc::accept4(
                    fd,
                    (&raw mut (*name).address).cast(),
                    &raw mut (*name).len,
                    ACCEPT_FLAGS,
                ) as isize),
                // Connecting again reports how the first attempt went.
                Request::Connect(target) => match -from_syscall(libc::connect(
                    fd,
                    (*target).as_ptr().cast(),
                    (*target).len(),
                ) as isize)
                {
                    libc::EINPROGRESS | libc::EALREADY => return Attempt::Blocked,
                    libc::EISCONN => 0,
                    errno => return self.report(Event::new(command.token, -errno)),
                },
                Request::Watch(events) => {
                    let mut watch = libc::pollfd { fd, events, revents: 0 };
                    match from_syscall(libc::poll(&raw mut watch, 1, 0) as isize) {
                        0 => return Attempt::Blocked,
                        1 => i32::from(watch.revents),
                        error => error,
                    }
                }
                Request::Cancel | Request::Close | Request::File(_) => {
                    unreachable!("not a socket operation")
                }
            }
        };
        if result == -libc::EAGAIN {
            Attempt::Blocked
        } else {
            self.report(Event::new(command.token, result))
        }
    }

    #[inline]
    fn report(&mut self, event: Event) -> Attempt {
        self.events.push(event);
        Attempt::Done
    }

    /// Receives into a pool buffer from `offset` on, with the sender's address ahead of that.
    #[inline]
    fn fill(&mut self, command: &Command, class: Class, offset: usize) -> Event {
        if self.quota[class] == 0 {
            return Event::new(command.token, -libc::ENOBUFS);
        }
        let mut buffer = self.pool.take(class);
        buffer.resize(offset, 0);
        let (start, mut address_len) = (buffer.as_mut_ptr(), RawAddress::LEN as libc::socklen_t);
        // SAFETY: the buffer has `class.bytes()` of capacity, which both areas are within.
        let result = from_syscall(unsafe {
            let (address, address_len) = if offset == 0 {
                (ptr::null_mut(), ptr::null_mut())
            } else {
                (start.add(DATAGRAM_ADDRESS_OFFSET), &raw mut address_len)
            };
            libc::recvfrom(
                command.fd,
                start.add(offset).cast(),
                class.bytes() - offset,
                0,
                address.cast(),
                address_len,
            )
        });
        let Ok(count) = usize::try_from(result) else {
            self.pool.recycle(buffer);
            return Event::new(command.token, result);
        };
        // SAFETY: the start was zeroed, and the kernel wrote the `count` bytes after it.
        unsafe { buffer.set_len(offset + count) };
        self.quota[class] -= 1;
        Event { buffer, ..Event::new(command.token, result) }
    }

    #[inline]
    fn receive(&mut self, command: &Command, class: Class) -> Attempt {
        let event = self.fill(command, class, 0);
        if event.result == -libc::EAGAIN {
            return Attempt::Blocked;
        }
        let short = event.result > 0 && event.buffer.len() < class.bytes();
        self.report(event);
        if short { Attempt::Drained } else { Attempt::Done }
    }

    fn receive_datagrams(&mut self, command: &Command) -> Attempt {
        let before = self.events.len();
        loop {
            let event = self.fill(command, Class::Datagram, DATAGRAM_PAYLOAD_OFFSET);
            match -event.result {
                ..=0 => self.events.push(Event { last: false, ..event }),
                libc::EAGAIN if self.events.len() == before => return Attempt::Blocked,
                libc::EAGAIN => {
                    self.report(event);
                    return Attempt::Drained;
                }
                _ => return self.report(event),
            }
        }
    }
}
