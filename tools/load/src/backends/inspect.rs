//! Looking at a server's processes from outside, through `/proc`. What it prints is not trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use corering_runtime::Backend;

/// A process may end at any moment, so a file that cannot be read is an empty one.
fn read(path: impl Into<PathBuf>) -> String {
    fs::read_to_string(path.into()).unwrap_or_default()
}

fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The descendants of this process, without the families of the children in `except`.
pub(super) fn descendants(except: &[u32]) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for pid in numbered("/proc").filter(|pid| !except.contains(pid)) {
        // The name comes before the state and the parent, and may hold any character.
        let stat = read(format!("/proc/{pid}/stat"));
        if let Some(parent) =
            stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1)?.parse().ok())
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id()]);
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(&own);
        parents.extend(own);
    }
    found
}

/// The nanoseconds that each thread of these processes has spent on a CPU, user and system.
pub(super) fn cpu_times(pids: &[u32]) -> BTreeMap<u32, u64> {
    let threads = pids
        .iter()
        .flat_map(|pid| numbered(&format!("/proc/{pid}/task")).map(move |tid| (pid, tid)));
    let time = |(pid, tid)| {
        Some((
            tid,
            read(format!("/proc/{pid}/task/{tid}/schedstat")).split(' ').next()?.parse().ok()?,
        ))
    };
    threads.filter_map(time).collect()
}

/// The inodes of the sockets that wait for clients on a port.
pub(super) fn listeners(port: u16, udp: bool) -> BTreeSet<u64> {
    let (table, waiting) = if udp { ("udp", "07") } else { ("tcp", "0A") };
    let rows = read(format!("/proc/net/{table}")) + &read(format!("/proc/net/{table}6"));
    let suffix = format!(":{port:04X}");
    let inode = |row: &str| {
        let fields: Vec<&str> = row.split_whitespace().collect();
        (fields.get(1)?.ends_with(&suffix) && *fields.get(3)? == waiting)
            .then(|| fields.get(9)?.parse().ok())?
    };
    rows.lines().filter_map(inode).collect()
}

/// The backend through which these processes serve the listeners, or why that cannot be told.
///
/// A ring alone proves little, since some servers keep one for files and leave their sockets to
/// epoll. So it is epoll if an epoll instance watches a listener, and io_uring if none does and
/// a process that holds a listener has a ring.
pub(super) fn backend(pids: &[u32], listeners: &BTreeSet<u64>) -> Result<Backend, &'static str> {
    let (mut held, mut ring, mut watched) = (false, false, false);
    for pid in pids {
        let target = |fd| {
            Some((fd, fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?.to_str()?.to_owned()))
        };
        let descriptors: Vec<(u32, String)> =
            numbered(&format!("/proc/{pid}/fd")).filter_map(target).collect();
        let has = |name: &str| descriptors.iter().any(|(_, target)| target == name);
        if !listeners.iter().any(|inode| has(&format!("socket:[{inode}]"))) {
            continue;
        }
        held = true;
        ring |= has("anon_inode:[io_uring]");
        for (fd, _) in descriptors.iter().filter(|(_, target)| target == "anon_inode:[eventpoll]") {
            let info = read(format!("/proc/{pid}/fdinfo/{fd}"));
            let mut inodes = info
                .split_whitespace()
                .filter_map(|word| u64::from_str_radix(word.strip_prefix("ino:")?, 16).ok());
            watched |= inodes.any(|inode| listeners.contains(&inode));
        }
    }
    match (held, watched, ring) {
        (false, ..) => Err("no process of the command can be seen to hold the port"),
        (_, true, _) => Ok(Backend::Epoll),
        (_, _, true) => Ok(Backend::Uring),
        _ => Err("it has no ring, and no epoll instance watches its port"),
    }
}
