//! What the measuring subcommands share: progress, result files and exit codes.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use corering_load::{Error, Exports, Monitor, Outcome, Progress, Reader, units};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

pub(crate) const USAGE: u8 = 2;
const PROVES_NOTHING: u8 = 3;
const INTERRUPTED: u8 = 130;
const ERASE_LINE: &str = "\r\x1b[K";

pub(crate) fn exit_code(outcome: Outcome) -> ExitCode {
    match outcome {
        Outcome::Met => ExitCode::SUCCESS,
        Outcome::Missed => ExitCode::FAILURE,
        Outcome::Inconclusive => PROVES_NOTHING.into(),
    }
}

/// Prints an error, and gives the exit code of its kind.
pub(crate) fn finish(result: Result<ExitCode, Error>) -> ExitCode {
    result.unwrap_or_else(|error| {
        Console::say(&format!("corering: {error}"));
        if matches!(error, Error::Unmeasured(_)) { PROVES_NOTHING } else { USAGE }.into()
    })
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<(), Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Usage(format!("standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Progress on standard error, and Ctrl-C.
pub(crate) struct Console {
    monitor: Monitor,
    /// Whether the current second overwrites the last, as on a terminal.
    live: bool,
}

impl Console {
    pub(crate) fn new(quiet: bool) -> Result<Self, Error> {
        let live = !quiet && io::stderr().is_terminal();
        let monitor = Monitor::new(move |progress| match progress {
            _ if quiet => {}
            Progress::Second(line) if live => _ = write!(io::stderr(), "{ERASE_LINE}{line}"),
            Progress::Step(line) if live => Self::say(&format!("{ERASE_LINE}{line}")),
            Progress::Second(line) | Progress::Step(line) => Self::say(line),
        });
        for signal in [SIGINT, SIGTERM] {
            flag::register(signal, monitor.stop_flag())
                .map_err(|cause| Error::Usage(cause.to_string()))?;
        }
        Ok(Self { monitor, live })
    }

    /// A line on standard error, whose loss must not end a run.
    pub(crate) fn say(line: &str) {
        let _ = writeln!(io::stderr(), "{line}");
    }

    pub(crate) fn watch<T>(&self, work: impl FnOnce(&Monitor) -> T) -> T {
        let result = work(&self.monitor);
        if self.live {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
        result
    }

    pub(crate) fn interrupted_code(&self) -> Option<ExitCode> {
        self.monitor.is_stopped().then(|| INTERRUPTED.into())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub(crate) struct ExportOptions {
    /// Save the run as JSON, for `report` and `compare`
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Save the latencies of each second as an HdrHistogram log
    #[arg(long, value_name = "FILE")]
    hlog: Option<PathBuf>,
    /// Save the latencies as an HdrHistogram percentile table
    #[arg(long, value_name = "FILE")]
    hgrm: Option<PathBuf>,
    /// Save a report with charts, which works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl ExportOptions {
    /// The files, each of which can be written.
    pub(crate) fn checked(&self) -> Result<Exports, Error> {
        let mut exports = Exports::default();
        exports.json = self.out.clone();
        exports.hlog = self.hlog.clone();
        exports.hgrm = self.hgrm.clone();
        exports.html = self.html.clone();
        exports.check()?;
        Ok(exports)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Files of other tools")]
pub(crate) struct ReadOptions {
    /// The series to take from an interval log [default: the untagged one]
    #[arg(long)]
    tag: Option<String>,
    /// The unit of values in files that store none [default: ns in a log, ms in a table]
    #[arg(long, value_name = "ns|us|ms|s", value_parser = unit)]
    unit: Option<Duration>,
}

fn unit(name: &str) -> Result<Duration, &'static str> {
    let unit =
        units::duration(&format!("1{name}")).ok().filter(|_| name.starts_with(char::is_alphabetic));
    unit.ok_or("the units are ns, us, ms and s")
}

impl ReadOptions {
    pub(crate) fn reader(&self) -> Reader {
        let mut reader = Reader::default();
        reader.tag = self.tag.clone();
        reader.unit = self.unit;
        reader
    }
}
