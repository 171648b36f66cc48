//! Runs the rounds of a case, and measures the window of each.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};
use tempfile::TempDir;

use crate::case::{Case, Contestant};
use crate::figure::{Figure, Sample};
use crate::process::{CpuCounters, Process};

/// Time for a server that already listens to finish starting, before its memory is read.
const SETTLE: Duration = Duration::from_millis(200);

/// What all the rounds of a case share.
pub(crate) struct Stage<'a> {
    case: &'a Case,
    contestant_cores: Vec<usize>,
    other_core: [usize; 1],
    environment: Vec<(String, OsString)>,
    /// Before `_scratch`, so that it has gone when its files are removed.
    support: Option<Process>,
    _scratch: TempDir,
}

/// The counters at one end of a window.
struct Reading {
    at: Instant,
    contestant: CpuCounters,
    other: Option<CpuCounters>,
    resident_bytes: f64,
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

fn address_variables(prefix: &str, address: SocketAddr) -> [(String, OsString); 2] {
    [
        (format!("{prefix}ADDRESS"), address.to_string().into()),
        (format!("{prefix}PORT"), address.port().to_string().into()),
    ]
}

impl<'a> Stage<'a> {
    /// Shares out the cores, and starts the supporting server.
    pub(crate) fn new(case: &'a Case, seconds: f64) -> Result<Self> {
        let mask = sched_getaffinity(None)?;
        let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| mask.is_set(core)).collect();
        let count = case.cores as usize;
        ensure!(allowed.len() >= count.max(2), "it needs {} cores", count.max(2));
        let descriptors = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;

        let scratch = tempfile::tempdir()?;
        let mut path = std::env::current_dir()?.join("target/release:").into_os_string();
        path.extend(std::env::var_os("PATH"));
        let support_address = free_address()?;
        let mut environment = vec![
            ("PATH".to_owned(), path),
            ("ROUND_SECONDS".to_owned(), seconds.to_string().into()),
            ("SCRATCH".to_owned(), scratch.path().into()),
        ];
        environment.extend(address_variables("SUPPORT_", support_address));
        let mut stage = Self {
            case,
            contestant_cores: allowed[..count].to_vec(),
            other_core: [allowed[count.min(allowed.len() - 1)]],
            environment,
            support: None,
            _scratch: scratch,
        };
        if let Some(line) = &case.support {
            let mut support = Process::spawn(line, &stage.other_core, |command| {
                command.envs(stage.environment.clone()).stdout(Stdio::null())
            })?;
            support.wait_for_port(support_address.port())?;
            stage.support = Some(support);
        }
        Ok(stage)
    }

    /// Returns the rounds of each contestant.
    pub(crate) fn run(mut self, rounds: u32) -> Result<Vec<Vec<Sample>>> {
        let mut results = vec![Vec::new(); self.case.contestants.len()];
        for round in 1..=rounds {
            eprintln!("{}: round {round} of {rounds}", self.case.name);
            let mut order: Vec<_> = self.case.contestants.iter().zip(&mut results).collect();
            // So that a drift in the machine's speed favours nobody.
            if round % 2 == 0 {
                order.reverse();
            }
            for (contestant, samples) in order {
                samples.push(self.round(contestant).with_context(|| contestant.name.clone())?);
            }
            self.support.as_mut().map(Process::ensure_alive).transpose()?;
        }
        Ok(results)
    }

    fn round(&self, contestant: &Contestant) -> Result<Sample> {
        let address = free_address()?;
        let environment = |command: &mut Command| {
            command.envs(self.environment.clone()).envs(address_variables("", address));
        };
        let mut server = None;
        let mut base_bytes = None;
        if let Some(line) = &contestant.server {
            let server = server.insert(Process::spawn(line, &self.contestant_cores, |command| {
                environment(command);
                command.stdout(Stdio::null())
            })?);
            server.wait_for_port(address.port())?;
            if self.case.figures.contains(&Figure::BaseMemory) {
                std::thread::sleep(SETTLE);
            }
            base_bytes = Some(server.memory("VmRSS")?);
        }
        let cores = if server.is_some() { &self.other_core[..] } else { &self.contestant_cores };
        let mut program = Process::spawn(&contestant.program, cores, |command| {
            environment(command);
            command.stdin(Stdio::piped()).stdout(Stdio::piped())
        })?;
        let mut answers = program.child.stdin.take().context("no standard input")?;
        let output = BufReader::new(program.child.stdout.take().context("no standard output")?);

        let (measured, other) = match &server {
            Some(server) => (server, Some(&program)),
            None => (&program, self.support.as_ref()),
        };
        let mut start = None;
        let mut sample = None;
        for line in output.lines() {
            let line = line?;
            if line == "start" {
                start = Some(Reading::take(measured, other)?);
            } else if let Some(report) = line.strip_prefix("done ") {
                let end = Reading::take(measured, other)?;
                let start = start.as_ref().context("`done` came before `start`")?;
                sample = Some(Sample {
                    base_bytes: base_bytes.unwrap_or(start.resident_bytes),
                    peak_bytes: measured.memory("VmHWM")?,
                    ..self.sample(start, &end, report).with_context(|| format!("in `{line}`"))?
                });
            } else {
                eprintln!("{line}");
                continue;
            }
            answers.write_all(b"\n")?;
        }

        let status = program.child.wait()?;
        server.as_mut().map(Process::ensure_alive).transpose()?;
        ensure!(status.success(), "`{}` failed ({status})", program.line);
        sample.with_context(|| format!("`{}` never printed `done`", program.line))
    }

    /// `report` is a count of operations, then any `name=value` figures.
    fn sample(&self, start: &Reading, end: &Reading, report: &str) -> Result<Sample> {
        let mut words = report.split_whitespace();
        let seconds = (end.at - start.at).as_secs_f64();
        let cpu_seconds = end.contestant.seconds_since(&start.contestant);
        let other = start.other.as_ref().zip(end.other.as_ref());
        let mut sample = Sample {
            operations: words.next().unwrap_or("").parse()?,
            seconds,
            cpu_seconds,
            user_seconds: end.contestant.user_seconds_since(&start.contestant),
            busy: cpu_seconds / seconds / f64::from(self.case.cores),
            other_busy: other.map(|(start, end)| end.seconds_since(start) / seconds),
            grown_bytes: end.resident_bytes - start.resident_bytes,
            ..Sample::default()
        };
        ensure!(sample.operations > 0.0, "no operation was completed");
        for word in words {
            let Some((name, value)) = word.split_once('=') else { bail!("{word} has no `=`") };
            sample.reported.insert(name.to_owned(), value.parse()?);
        }
        Ok(sample)
    }
}

impl Reading {
    fn take(contestant: &Process, other: Option<&Process>) -> Result<Self> {
        Ok(Self {
            at: Instant::now(),
            contestant: contestant.cpu_counters()?,
            other: other.map(Process::cpu_counters).transpose()?,
            resident_bytes: contestant.memory("VmRSS")?,
        })
    }
}
