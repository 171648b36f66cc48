//! Which CPUs the process may use, how workers are laid out on them, and undoing a pin.

use std::io;
use std::process::Command;
use std::str::FromStr;
use std::sync::OnceLock;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

struct Allowance {
    mask: CpuSet,
    usable: usize,
}

/// Read once, before any worker is pinned, since threads inherit a pin.
fn allowance() -> &'static Allowance {
    static FIRST: OnceLock<Allowance> = OnceLock::new();
    FIRST.get_or_init(|| Allowance {
        // With more CPUs than a mask holds it stays empty, and nothing is pinned.
        mask: sched_getaffinity(Some(rustix::process::getpid())).unwrap_or_default(),
        usable: std::thread::available_parallelism().map_or(1, usize::from),
    })
}

/// The CPUs in the affinity mask that the process started with.
pub fn allowed_cpus() -> Vec<usize> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowance().mask.is_set(cpu)).collect()
}

/// How many CPUs the process can keep busy, given its affinity mask and its cgroup's quota.
pub fn usable_cpus() -> usize {
    allowance().usable
}

/// Lets the calling thread run on all [allowed CPUs](allowed_cpus). A thread started from a worker
/// inherits its pin, and should call this first.
///
/// # Errors
/// If none of those CPUs is available any more.
pub fn unpin_thread() -> io::Result<()> {
    Ok(sched_setaffinity(None, &allowance().mask)?)
}

/// Lets the process that `command` starts run on all [allowed CPUs](allowed_cpus), and not only on
/// that of the worker that starts it.
pub fn unpin_command(command: &mut Command) -> &mut Command {
    corering_driver::set_child_affinity(command, allowance().mask);
    command
}

/// A list of CPUs as `taskset -c` writes it, such as `0,2,4-7`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuList(Vec<usize>);

impl FromStr for CpuList {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<CpuList> {
        let mut cpus = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<usize>(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last && last < CpuSet::MAX_CPU => {
                    cpus.extend(first..=last)
                }
                _ => {
                    return Err(invalid(format!(
                        "{part:?} is not a CPU or a range of CPUs; write a list such as 0,2,4-7"
                    )));
                }
            }
        }
        Ok(CpuList(cpus))
    }
}

impl IntoIterator for CpuList {
    type Item = usize;
    type IntoIter = std::vec::IntoIter<usize>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub(super) count: Option<usize>,
    pub(super) cpus: Option<Vec<usize>>,
    pub(super) pin: Option<bool>,
}

impl Layout {
    /// The CPU of each worker, or `None` for one that is not pinned.
    pub(super) fn plan(&self, allowed: &[usize], usable: usize) -> io::Result<Vec<Option<usize>>> {
        let cpus = self.cpus.as_deref().unwrap_or(allowed);
        if let Some(cpu) = cpus.iter().find(|cpu| !allowed.contains(cpu)) {
            return Err(invalid(format!(
                "CPU {cpu} is not among those that this process may use: {allowed:?}"
            )));
        }
        let count = self.count.unwrap_or(self.cpus.as_ref().map_or(usable, Vec::len));
        if count == 0 || self.cpus.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid("at least one worker and one CPU are needed".to_owned()));
        }
        // Containers with a quota well below their mask would all pick the same first cores.
        let pin = self.pin.unwrap_or(self.cpus.is_some() || usable * 2 > allowed.len());
        Ok((0..count)
            .map(|index| (pin && !cpus.is_empty()).then(|| cpus[index % cpus.len()]))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_each_allowed_cpu_gets_a_pinned_worker() {
        assert_eq!(Layout::default().plan(&[1, 4, 5], 3).unwrap(), [Some(1), Some(4), Some(5)]);
    }

    #[test]
    fn a_quota_well_below_the_mask_leaves_workers_unpinned() {
        assert_eq!(Layout::default().plan(&[0, 1, 2, 3, 4, 5, 6, 7], 2).unwrap(), [None, None]);
    }

    #[test]
    fn a_cpu_list_is_followed_and_checked() {
        let layout = Layout { cpus: Some(vec![3, 1]), count: Some(3), pin: None };
        assert_eq!(layout.plan(&[0, 1, 2, 3], 1).unwrap(), [Some(3), Some(1), Some(3)]);
        assert!(layout.plan(&[0, 1], 2).unwrap_err().to_string().contains("CPU 3"));
        assert!(Layout { count: Some(0), ..Layout::default() }.plan(&[0], 1).is_err());
    }

    #[test]
    fn any_list_of_ranges_parses_to_its_cpus() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let ranges: Vec<_> = (0..random.usize(1..5)).map(|_| random.usize(..900)).collect();
            let ranges: Vec<_> =
                ranges.into_iter().map(|first| (first, first + random.usize(..3))).collect();
            let part = |&(first, last): &(usize, usize)| {
                if first == last { format!("{first}") } else { format!("{first}-{last}") }
            };
            let text = ranges.iter().map(part).collect::<Vec<_>>().join(if random.bool() {
                ","
            } else {
                ", "
            });
            assert_eq!(
                text.parse::<CpuList>().unwrap().0,
                ranges.iter().flat_map(|&(first, last)| first..=last).collect::<Vec<_>>()
            );
        }
    }

    #[test]
    fn a_bad_list_names_the_bad_part() {
        for (text, part) in [
            ("", "\"\""),
            ("1,x", "\"x\""),
            ("3-1", "\"3-1\""),
            ("0-99999999999", "\"0-99999999999\""),
            ("-1", "\"-1\""),
        ] {
            assert!(text.parse::<CpuList>().unwrap_err().to_string().starts_with(part));
        }
    }
}
