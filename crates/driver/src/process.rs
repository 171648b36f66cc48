//! The one step between fork and exec that workers need.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CpuSet, sched_setaffinity};

/// Makes the process that `command` starts run on `cpus`, and not on its parent thread's CPUs.
pub fn set_child_affinity(command: &mut Command, cpus: CpuSet) {
    // SAFETY: the closure makes one system call and allocates nothing, so it is safe after fork.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cpus)?)) };
}
