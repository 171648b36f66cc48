//! The circumstances of a run, as saved with it. Nothing here holds a credential.

use serde::{Deserialize, Serialize};

use crate::plan::{Arrivals, Rate};

/// The load that was asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) url: String,
    pub(crate) protocol: String,
    /// A digest of the requests and of what counts as a good reply, whatever the host.
    pub(crate) request_digest: String,
    pub(crate) threads: usize,
    pub(crate) connections: usize,
    pub(crate) pipeline: usize,
    pub(crate) duration_s: Option<f64>,
    pub(crate) requests: Option<u64>,
    pub(crate) rate: Option<Rate>,
    pub(crate) arrivals: Arrivals,
    pub(crate) timeout_s: f64,
    pub(crate) warmup_s: f64,
    pub(crate) reconnect: bool,
    pub(crate) seed: u64,
    pub(crate) cpus: Vec<usize>,
    /// The part of the run that was kept, in seconds, where it was cut.
    pub(crate) window_s: Option<(f64, f64)>,
}

impl Settings {
    /// Names each difference that makes two loads unlike. The host is not one, since two builds
    /// often listen on two ports. Nor are the seed and the generator's threads and CPUs.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let pairs = self.shape().into_iter().zip(other.shape());
        let unlike = pairs.filter(|(ours, theirs)| ours != theirs);
        unlike
            .map(|((name, ours), (_, theirs))| format!("{name} {ours} against {theirs}"))
            .collect()
    }

    fn shape(&self) -> [(&'static str, String); 12] {
        let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".into());
        let rate = |Rate { from, to }| {
            if from == to { format!("{to}/s") } else { format!("{from}..{to}/s") }
        };
        [
            ("protocol", self.protocol.clone()),
            ("request (path, headers, body or expected reply)", self.request_digest.clone()),
            ("connections", self.connections.to_string()),
            ("pipeline", self.pipeline.to_string()),
            ("duration", or_none(self.duration_s.map(|seconds| format!("{seconds} s")))),
            ("request count", or_none(self.requests.map(|count| count.to_string()))),
            ("rate", or_none(self.rate.map(rate))),
            ("arrivals", format!("{:?}", self.arrivals)),
            ("timeout", format!("{} s", self.timeout_s)),
            ("warm-up", format!("{} s", self.warmup_s)),
            ("reconnect", self.reconnect.to_string()),
            ("window", or_none(self.window_s.map(|(from, to)| format!("{from:.0} to {to:.0} s")))),
        ]
    }
}

/// The machine that made the load.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Machine {
    pub(crate) host: String,
    pub(crate) kernel: String,
    pub(crate) cpu: String,
    pub(crate) cpus: usize,
}

impl Machine {
    pub(crate) fn this() -> Self {
        let names = rustix::system::uname();
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model =
            cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Self {
            host: names.nodename().to_string_lossy().into(),
            kernel: names.release().to_string_lossy().into(),
            cpu: model
                .map_or(names.machine().to_string_lossy(), |(_, name)| name.trim().into())
                .into(),
            cpus: cpuinfo.lines().filter(|line| line.starts_with("processor")).count(),
        }
    }
}
