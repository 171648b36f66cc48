//! A pinned child process, and what the kernel says that it has used.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_setaffinity};

/// Long enough for a database to create its files.
const START_LIMIT: Duration = Duration::from_secs(60);

/// A running command, killed when dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    pub(crate) line: String,
}

/// Linux's CPU clocks of a process, numbered as in the kernel's `posix-timers_types.h`. The times
/// in `/proc` come from these, but are smoothed and cut to 10 ms, which hides a small user share.
#[derive(Clone, Copy)]
enum Clock {
    /// The timer ticks that found it running.
    Ticks = 0,
    /// Those that found it in user mode.
    UserTicks = 1,
    /// The scheduler's exact count.
    Exact = 2,
}

/// The CPU counters of a process and all its threads, in seconds.
pub(crate) struct CpuCounters {
    exact: f64,
    ticks: f64,
    user_ticks: f64,
    /// Of the children that it has waited for.
    children_user: f64,
    children_system: f64,
}

impl CpuCounters {
    pub(crate) fn seconds_since(&self, start: &Self) -> f64 {
        let total = |at: &Self| at.exact + at.children_user + at.children_system;
        total(self) - total(start)
    }

    /// The exact time, split as the ticks fell.
    pub(crate) fn user_seconds_since(&self, start: &Self) -> f64 {
        let ticks = self.ticks - start.ticks;
        let share = if ticks > 0.0 { (self.user_ticks - start.user_ticks) / ticks } else { 0.0 };
        share * (self.exact - start.exact) + self.children_user - start.children_user
    }
}

impl Process {
    /// Runs a shell command `line` on `cores`. `prepare` sets its environment and streams.
    pub(crate) fn spawn(
        line: &str,
        cores: &[usize],
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Self> {
        let mut mask = CpuSet::new();
        cores.iter().for_each(|&core| mask.set(core));
        let mut command = Command::new("sh");
        // With `exec` the child is the program itself, and `env` allows `NAME=value program`.
        prepare(command.args(["-c", &format!("exec env {line}")]));
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                set_parent_process_death_signal(Some(Signal::KILL))?;
                Ok(sched_setaffinity(None, &mask)?)
            });
        }
        let child = command.spawn().with_context(|| format!("cannot start `{line}`"))?;
        Ok(Self { child, line: line.to_owned() })
    }

    pub(crate) fn ensure_alive(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("`{}` ended early ({status})", self.line),
            None => Ok(()),
        }
    }

    /// Waits until something serves `port`, without connecting to it.
    pub(crate) fn wait_for_port(&mut self, port: u16) -> Result<()> {
        let deadline = Instant::now() + START_LIMIT;
        while !is_served(port)? {
            self.ensure_alive()?;
            ensure!(Instant::now() < deadline, "`{}` does not listen on port {port}", self.line);
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn read_clock(&self, clock: Clock) -> Result<f64> {
        let id = !(self.child.id() as libc::clockid_t) << 3 | clock as libc::clockid_t;
        let mut time = libc::timespec::default();
        // SAFETY: it writes only to `time`.
        let status = unsafe { libc::clock_gettime(id, &mut time) };
        ensure!(status == 0, "cannot read the CPU clock of `{}`", self.line);
        Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
    }

    pub(crate) fn cpu_counters(&self) -> Result<CpuCounters> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        // Fields are numbered as in proc_pid_stat(5). The second, a name, may hold spaces.
        let fields: Vec<_> = stat.rsplit(')').next().unwrap_or("").split_whitespace().collect();
        let seconds = |field: usize| -> Result<f64> {
            Ok(fields[field - 3].parse::<f64>()? / rustix::param::clock_ticks_per_second() as f64)
        };
        Ok(CpuCounters {
            exact: self.read_clock(Clock::Exact)?,
            ticks: self.read_clock(Clock::Ticks)?,
            user_ticks: self.read_clock(Clock::UserTicks)?,
            children_user: seconds(16)?,
            children_system: seconds(17)?,
        })
    }

    /// A size in bytes from the process's status file, such as `VmRSS`.
    pub(crate) fn memory(&self, key: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes = status.lines().find_map(|line| {
            line.strip_prefix(key)?.split_whitespace().nth(1)?.parse::<f64>().ok()
        });
        Ok(1024.0 * kibibytes.with_context(|| format!("`{}` ended early", self.line))?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Whether an IPv4 socket listens on `port` for TCP, or is bound to it for UDP.
fn is_served(port: u16) -> io::Result<bool> {
    let suffix = format!(":{port:04X}");
    for (table, state) in [("/proc/net/udp", "07"), ("/proc/net/tcp", "0A")] {
        for line in BufReader::new(File::open(table)?).lines().skip(1) {
            let line = line?;
            let fields: Vec<_> = line.split_whitespace().take(4).collect();
            match fields[3] == state {
                true if fields[1].ends_with(&suffix) => return Ok(true),
                // Listeners come first, and there may be 100,000 closed connections after them.
                false if table.ends_with("tcp") => break,
                _ => {}
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of user time in the first fifth of a CPU second that `line` uses.
    fn user_share(line: &str) -> f64 {
        let mask = rustix::thread::sched_getaffinity(None).unwrap();
        let core = (0..CpuSet::MAX_CPU).find(|&core| mask.is_set(core)).unwrap();
        let mut process = Process::spawn(line, &[core], |command| command).unwrap();
        let start = process.cpu_counters().unwrap();
        loop {
            std::thread::sleep(Duration::from_millis(20));
            process.ensure_alive().unwrap();
            let now = process.cpu_counters().unwrap();
            if now.seconds_since(&start) > 0.2 {
                return now.user_seconds_since(&start) / now.seconds_since(&start);
            }
        }
    }

    #[test]
    fn the_clocks_tell_user_time_from_system_time() {
        assert!(user_share("sh -c 'while :; do :; done'") > 0.6);
        assert!(user_share("dd if=/dev/zero of=/dev/null bs=16M") < 0.4);
    }
}
