//! `corering load`.

mod request;
mod shape;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use corering_load::{Error, Goal, Run, WrkDetail};

pub(crate) use self::request::RequestOptions;
pub(crate) use self::shape::ShapeOptions;
use crate::results::{Console, ExportOptions, exit_code, print};

const EXAMPLES: &str = "\
Examples:
  corering load -c64 -d10 http://127.0.0.1:8080/plaintext
  corering load -R10k -d30 http://127.0.0.1:8080/ --require 'p99<5ms' --out run.json
  corering load --find-max 'p99<2ms' -c64 http://127.0.0.1:8080/
  corering load tcp://127.0.0.1:11211 --send 'get k{key}\\r\\n' --until 'END\\r\\n'

Exit codes: 0 fine, 1 a goal was missed, 2 bad usage, 3 the run proves nothing, 130 interrupted";

/// A search makes about ten runs, so each is short.
const SEARCH_STEP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Wrk,
    Json,
}

/// How one run is printed.
#[derive(Args)]
#[command(next_help_heading = "Results")]
pub(crate) struct PrintOptions {
    /// How to print the result: for people, as wrk does, or as the run file
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Add the latency distribution to --format wrk; text always has it
    #[arg(short = 'L', long)]
    latency: bool,
    /// Add service times to --format wrk, as wrk2 does
    #[arg(short = 'U', long = "u_latency", hide = true)]
    uncorrected: bool,
    /// Show no progress, and with --format json leave warnings to the JSON
    #[arg(short, long)]
    quiet: bool,
}

impl PrintOptions {
    /// Prints the run and the conclusions. A format for programs has standard output to itself.
    pub(crate) fn print(&self, run: &Run, conclusions: &[String]) -> Result<(), Error> {
        let detail = match (self.latency, self.uncorrected) {
            (_, true) => WrkDetail::Uncorrected,
            (true, _) => WrkDetail::Latency,
            _ => WrkDetail::Summary,
        };
        let conclusions: String = conclusions.iter().map(|line| format!("{line}\n")).collect();
        match self.format {
            Format::Text if conclusions.is_empty() => return print(&run.summary()),
            Format::Text => return print(&format!("{}\n{conclusions}", run.summary())),
            Format::Wrk => print(&run.to_wrk(detail))?,
            Format::Json => print(&run.to_json())?,
        }
        if !(self.quiet && self.format == Format::Json) {
            run.warnings().iter().for_each(|warning| Console::say(&format!("warning: {warning}")));
        }
        conclusions.lines().for_each(Console::say);
        Ok(())
    }
}

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub(crate) struct Load {
    /// The server: http://, https://, ws://, wss://, mysql://, redis://, tcp:// or udp://
    #[arg(required_unless_present = "targets", conflicts_with = "targets")]
    url: Option<String>,
    #[command(flatten)]
    shape: ShapeOptions,
    #[command(flatten)]
    request: RequestOptions,
    /// A goal that the run must meet, such as 'p99<5ms' or 'errors<0.1%'
    #[arg(long, value_name = "GOAL", value_delimiter = ',', help_heading = "Goals")]
    require: Vec<Goal>,
    /// Search for the highest rate that meets a goal; -d is then the time of each step [default: 3s]
    #[arg(long, value_name = "GOAL", value_delimiter = ',', help_heading = "Goals")]
    find_max: Vec<Goal>,
    #[command(flatten)]
    print: PrintOptions,
    #[command(flatten)]
    exports: ExportOptions,
    /// A name for the run in reports
    #[arg(long, value_name = "TEXT", help_heading = "Results")]
    label: Option<String>,
}

impl Load {
    pub(crate) fn run(&self) -> Result<ExitCode, Error> {
        let mut plan = self.shape.plan()?;
        plan.label = self.label.clone();
        let workload = self.request.workload(self.url.as_deref(), &plan)?;
        let goals = [&self.find_max[..], &self.require].concat();
        goals.iter().try_for_each(Goal::check_alone)?;
        let exports = self.exports.checked()?;
        let console = Console::new(self.print.quiet)?;

        let (run, outcome, conclusions) = if self.find_max.is_empty() {
            let run = console.watch(|monitor| workload.run(&plan, monitor))?;
            let judgement = run.judge(&goals);
            (run, judgement.outcome, judgement.reasons)
        } else {
            plan.duration.get_or_insert(SEARCH_STEP);
            let found = console.watch(|monitor| workload.find_max(&plan, &goals, monitor))?;
            (found.run, found.outcome, vec![found.conclusion])
        };
        // Neither may be lost because the other failed.
        exports.write(&run).and(self.print.print(&run, &conclusions))?;
        Ok(console.interrupted_code().unwrap_or(exit_code(outcome)))
    }
}
