//! A counted reference to a slot. When the last one goes, the slot starts to close.

use std::fmt;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use crate::Driver;
use crate::driver::shut_down_error;
use crate::slot::{Access, Kind, Phase};

pub(crate) struct Handle {
    pub(crate) driver: Driver,
    key: u32,
    fd: RawFd,
}

impl Handle {
    pub(crate) fn new(driver: &Driver, fd: OwnedFd, kind: Kind) -> io::Result<Handle> {
        let raw = fd.as_raw_fd();
        let key = driver.core().insert(fd, kind)?;
        Ok(Handle { driver: driver.clone(), key, fd: raw })
    }

    /// Runs `change` on the slot. It must not run users' code, which could borrow the driver again.
    #[inline]
    pub(crate) fn with<R>(
        &self,
        change: impl FnOnce(&mut Kind, &mut Access<'_>) -> R,
    ) -> io::Result<R> {
        let core = &mut *self.driver.core();
        let (kind, mut access) = core.slots[self.key as usize].open(self.key, &mut core.shared);
        if access.header.phase != Phase::Open {
            return Err(shut_down_error());
        }
        Ok(change(kind, &mut access))
    }
}

impl Clone for Handle {
    fn clone(&self) -> Handle {
        let handles = &mut self.driver.core().slots[self.key as usize].header.handles;
        *handles = handles.checked_add(1).expect("too many handles to one socket");
        Handle { driver: self.driver.clone(), key: self.key, fd: self.fd }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.driver.release(self.key);
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: by rule 3 the descriptor stays open while the slot has a handle.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "fd {}", self.fd)
    }
}
