//! The options that say how much load to make.

use std::time::{Duration, SystemTime};

use clap::Args;
use corering::runtime::Builder;
use corering::workers::CpuList;
use corering_load::{Arrivals, Error, Plan, Rate, Shard, units};

use crate::options::{BackendChoice, with_backend};

#[derive(Args)]
#[command(next_help_heading = "Load")]
pub(crate) struct ShapeOptions {
    /// Connections to keep open, over all threads [default: 10]
    #[arg(short, long, value_name = "N", value_parser = units::count)]
    pub(crate) connections: Option<u64>,
    /// How long to run, such as 30, 500ms or 2m [default: 10s, or until -n is done]
    #[arg(short, long, value_name = "TIME", value_parser = units::duration)]
    duration: Option<Duration>,
    /// Stop after this many requests
    #[arg(short = 'n', long, value_name = "N", value_parser = units::count)]
    requests: Option<u64>,
    /// Requests a second, such as 10k, or a ramp such as 1k..20k [default: a closed loop]
    #[arg(short = 'R', long)]
    rate: Option<Rate>,
    /// How the requests of a rate are spaced: even or poisson
    #[arg(long, value_name = "KIND", default_value = "even")]
    arrivals: Arrivals,
    /// Generator threads [default: 2, or one for each of --cpus]
    #[arg(short, long, value_name = "N", value_parser = units::count)]
    threads: Option<u64>,
    /// How long a request may take once sent
    #[arg(short = 'T', long, value_name = "TIME", value_parser = units::duration, default_value = "2s")]
    timeout: Duration,
    /// Requests in flight on each connection [default: 1]
    #[arg(long, value_name = "N", value_parser = units::count)]
    pipeline: Option<u64>,
    /// Unrecorded load before the run [default: none]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) warmup: Option<Duration>,
    /// Open a new connection for each request
    #[arg(long, aliases = ["new-connection", "disable-keepalive", "no-keepalive"])]
    reconnect: bool,
    /// Fixes random keys and Poisson gaps
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Pin the generator's threads to these CPUs, such as 0,2,4-7 [default: unpinned]
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuList>,
    /// The generator's own kernel interface [default: $CORERING_BACKEND, or auto]
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        hide_possible_values = true,
        value_name = "auto|uring|epoll"
    )]
    backend: Option<BackendChoice>,
    /// Make only part I of N of the load; -R, -c and -n are totals
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Begin at this time: seconds since 1970, or UTC as in 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = units::moment)]
    start_at: Option<SystemTime>,
    #[arg(short, long, hide = true)]
    script: Option<String>,
}

impl ShapeOptions {
    pub(crate) fn plan(&self) -> Result<Plan, Error> {
        if self.script.is_some() {
            return Err(Error::Usage(
                "there are no Lua scripts (-s); use --method, --body and -H for the request, --targets for several, \
                 {key} for random ones, --pipeline for batches, --expect-body for checks and --out for reports"
                    .into(),
            ));
        }
        let mut plan = Plan::default();
        plan.connections = self.connections.map_or(plan.connections, |count| count as usize);
        plan.threads = self.threads.map(|count| count as usize);
        plan.pipeline = self.pipeline.map(|count| count as usize);
        plan.duration = self.duration;
        plan.requests = self.requests;
        plan.rate = self.rate;
        plan.arrivals = self.arrivals;
        plan.timeout = self.timeout;
        plan.warmup = self.warmup.unwrap_or_default();
        plan.reconnect = self.reconnect;
        plan.seed = self.seed;
        plan.cpus = self.cpus.iter().cloned().flatten().collect();
        plan.shard = self.shard;
        plan.start_at = self.start_at;
        if self.backend.is_some() {
            let runtime = with_backend(Builder::new(), self.backend).build();
            plan.backend =
                Some(runtime.map_err(|cause| Error::Usage(cause.to_string()))?.backend());
        }
        Ok(plan)
    }
}
