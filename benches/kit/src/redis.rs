//! The work of the Redis cases, which every client takes in the same words.

use std::net::SocketAddr;

use crate::{SharedRound, argument};

/// The key that a gateway reads. It holds the plaintext body.
pub const GATEWAY_KEY: &str = "greeting";

/// `REDIS_ADDRESS`, and then one of these.
pub enum Job {
    /// `get|set|pipeline TASKS VALUE_BYTES`.
    Calls(Calls),
    /// `gateway ADDRESS`: serve HTTP, with one GET for each request.
    Gateway(SocketAddr),
}

/// Tasks that each repeat one call on a key of their own.
pub struct Calls {
    /// What they repeat.
    pub call: Call,
    /// How many there are.
    pub tasks: usize,
    value_bytes: usize,
    round: SharedRound,
}

/// One call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// One GET.
    Get,
    /// One SET.
    Set,
    /// Build a pipeline of [`PIPELINE_COMMANDS`] GETs, and run it.
    Pipeline,
}

/// The length of a pipeline.
pub const PIPELINE_COMMANDS: usize = 10_000;

impl Job {
    /// Reads the server's URL and the job from the command line.
    pub fn from_arguments() -> (String, Job) {
        let url = format!("redis://{}", argument::<SocketAddr>(1, "the address of Redis"));
        let call = match argument::<String>(2, "a job").as_str() {
            "gateway" => return (url, Job::Gateway(argument(3, "an address"))),
            "get" => Call::Get,
            "set" => Call::Set,
            "pipeline" => Call::Pipeline,
            other => panic!("{other} is not get, set, pipeline or gateway"),
        };
        let (tasks, value_bytes) = (argument(3, "a number of tasks"), argument(4, "a size"));
        let calls = Calls { call, tasks, value_bytes, round: SharedRound::begin(tasks) };
        (url, Job::Calls(calls))
    }
}

impl Calls {
    /// The key of a task, and the value that it must hold.
    pub fn entry(&self, task: usize) -> (String, Vec<u8>) {
        let key = format!("key:{task:06}");
        let value = key.bytes().rev().cycle().take(self.value_bytes).collect();
        (key, value)
    }

    /// Counts a call that has ended, and says whether to make another.
    pub fn count(&self) -> bool {
        self.round.count(if self.call == Call::Pipeline { PIPELINE_COMMANDS as u64 } else { 1 })
    }
}
