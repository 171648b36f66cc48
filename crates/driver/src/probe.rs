//! What this kernel's io_uring offers, and why it may be refused.

use std::{fs, io};

use io_uring::{IoUring, Probe, opcode};
use rustix::process::{Resource, getrlimit};

/// One capability of io_uring.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Feature {
    /// What it is.
    pub name: &'static str,
    /// The first Linux release that has it.
    pub since: &'static str,
    /// Whether this kernel has it.
    pub present: bool,
    /// Whether corering uses it.
    pub used: bool,
}

/// Asks the kernel which io_uring features it has.
///
/// # Errors
/// If io_uring is refused altogether. The message names the cause and its remedy.
pub fn features() -> io::Result<Vec<Feature>> {
    let ring = IoUring::new(2).map_err(explain)?;
    let mut probe = Probe::new();
    // Kernels before 5.6 cannot be asked, and have none of these operations.
    let _ = ring.submitter().register_probe(&mut probe);
    let deferred: io::Result<IoUring> =
        IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(2);
    // Unregistering a group that does not exist fails in another way if the call itself is unknown.
    let buffer_rings = ring
        .submitter()
        .unregister_buf_ring(0)
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    let params = ring.params();
    let features = [
        ("buffer rings", "5.19", buffer_rings, true),
        ("zero-copy send", "6.0", probe.is_supported(opcode::SendZc::CODE), false),
        ("deferred task work", "6.1", deferred.is_ok(), true),
        ("send and receive bundles", "6.10", params.is_feature_recvsend_bundle(), false),
        ("minimum batch wait", "6.12", params.is_feature_min_timeout(), false),
        ("idle without iowait", "6.15", params.is_feature_no_iowait(), true),
    ];
    Ok(features.map(|(name, since, present, used)| Feature { name, since, present, used }).into())
}

/// Adds the likely cause and its remedy to an error from setting up a ring.
pub(crate) fn explain(error: io::Error) -> io::Error {
    let cause = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            match fs::read_to_string("/proc/sys/kernel/io_uring_disabled").unwrap_or_default().trim() {
                "" | "0" => "a seccomp profile or security module forbids it, as Docker's default does; \
                             allow io_uring_setup, io_uring_enter and io_uring_register"
                    .to_owned(),
                level => format!("kernel.io_uring_disabled is {level}; set it to 0 with sysctl"),
            }
        }
        Some(libc::ENOSYS) => "the kernel lacks it, or a seccomp profile hides it; use Linux 6.1 or later and allow it".to_owned(),
        Some(libc::EINVAL) => {
            let release = rustix::system::uname().release().to_string_lossy().into_owned();
            format!("it needs Linux 6.1 or later, and this is {release}; upgrade the kernel")
        }
        Some(libc::ENOMEM) => match getrlimit(Resource::Memlock).current {
            Some(bytes) => format!("locked memory is limited to {} KiB; raise that with ulimit -l or LimitMEMLOCK", bytes / 1024),
            None => "the kernel is short of memory; free some".to_owned(),
        },
        Some(libc::EMFILE) => "the process is out of descriptors; raise ulimit -n".to_owned(),
        _ => "the kernel refused it; look in its log".to_owned(),
    };
    io::Error::new(
        error.kind(),
        format!("cannot create an io_uring: {error}: {cause}, or use the epoll backend"),
    )
}
