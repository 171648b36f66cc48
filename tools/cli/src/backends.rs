//! `corering backends`.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Args;
use corering::workers::CpuList;
use corering_load::{Contest, Error, Exports, Goal, write_atomically};

use crate::compare::{Format, conclude};
use crate::load::{RequestOptions, ShapeOptions};
use crate::results::{Console, ExportOptions, finish, print};

const NOTES: &str = "\
Here -c is 256, -d 2s and --warmup 400ms unless given, and they apply to each round. -R sets the shared rate.
--out, --hlog and --hgrm write one file for each backend, of its rounds at the shared rate.

Examples:
  corering backends
  corering backends --url http://127.0.0.1:3000/users -c 256 -- target/release/my-server";

#[derive(Args)]
#[command(after_help = NOTES, args_override_self = true)]
pub(crate) struct Backends {
    /// Your server, which takes its backend from CORERING_BACKEND [default: the built-in one]
    #[arg(last = true, value_name = "COMMAND")]
    server: Vec<OsString>,
    /// Where your server listens, and what to ask of it
    #[arg(long, requires = "server", conflicts_with = "targets")]
    url: Option<String>,
    /// How often to measure each backend, in each of the two phases
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..1000))]
    rounds: u16,
    /// The server's CPUs [default: some that the generator does not use]
    #[arg(long, value_name = "LIST")]
    server_cpus: Option<CpuList>,
    /// Where to save the rounds and the report [default: backends-TIME]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// A goal for io_uring against epoll, such as 'p99<+10%'
    #[arg(long, value_name = "GOAL", value_delimiter = ',')]
    require: Vec<Goal>,
    /// Take as the peak the highest rate that meets a goal; each round then makes about ten runs
    #[arg(long, value_name = "GOAL", value_delimiter = ',')]
    find_max: Vec<Goal>,
    /// A name for the report
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
    /// wrk's flag for percentiles, which are always shown
    #[arg(short = 'L', long, hide = true)]
    latency: bool,
    #[command(flatten)]
    shape: ShapeOptions,
    #[command(flatten)]
    request: RequestOptions,
    #[command(flatten)]
    exports: ExportOptions,
}

impl Backends {
    pub(crate) fn run(&self) -> Result<ExitCode, Error> {
        let mut plan = self.shape.plan()?;
        plan.connections = self.shape.connections.map_or(256, |count| count as usize);
        plan.label = self.label.clone();
        plan.warmup = self.shape.warmup.unwrap_or(Duration::from_millis(400));
        plan.duration = plan.duration.or(plan.requests.is_none().then_some(Duration::from_secs(2)));
        let (command, url) =
            match (self.server.is_empty(), self.url.is_some() || self.request.targets.is_some()) {
                (true, false) => built_in_server()
                    .map_err(|cause| Error::Usage(format!("cannot start a server: {cause}")))?,
                (false, true) => (self.server.clone(), self.url.clone()),
                _ => {
                    return Err(Error::Usage(
                        "your own server needs both --url (or --targets) and '-- COMMAND'".into(),
                    ));
                }
            };
        let workload = self.request.workload(url.as_deref(), &plan)?;
        let mut exports = self.exports.checked()?;
        let folder = self.dir.clone().unwrap_or_else(|| {
            let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            format!("backends-{}", now.replace(['-', ':'], "")).into()
        });
        let page = exports.html.take().unwrap_or(folder.join("report.html"));
        let mut contest = Contest::new(command, plan, folder);
        contest.rounds = self.rounds.into();
        contest.find_max = self.find_max.clone();
        contest.server_cpus = self.server_cpus.iter().cloned().flatten().collect();

        let console = Console::new(self.quiet)?;
        let standings = match console.watch(|monitor| contest.run(&workload, monitor)) {
            Ok(standings) => standings,
            Err(error) => return Ok(console.interrupted_code().unwrap_or(finish(Err(error)))),
        };
        print(&match self.format {
            Format::Text => standings.to_text(),
            Format::Markdown => standings.to_markdown(),
            Format::Html => standings.to_html(),
        })?;
        write_atomically(&page, &standings.to_html())?;
        for (run, backend) in standings.runs().into_iter().zip(["epoll", "uring"]) {
            for_backend(&exports, backend).write(run)?;
        }
        Console::say(&format!(
            "\nThe report is {}, and the rounds are in {}.",
            page.display(),
            contest.folder.display()
        ));
        conclude(&standings.gate(&self.require)?, self.format)
    }
}

/// This program's `serve` on a free port, and its URL.
fn built_in_server() -> io::Result<(Vec<OsString>, Option<String>)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let options = ["serve", "--protocol", "http", "--listen", &address].map(OsString::from);
    let command = [std::env::current_exe()?.into()].into_iter().chain(options).collect();
    Ok((command, Some(format!("http://{address}/plaintext"))))
}

/// Turns `run.json` into `run-epoll.json`, and so on.
fn for_backend(exports: &Exports, backend: &str) -> Exports {
    let renamed = |path: &Path| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{backend}"));
        path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
    };
    let mut exports = exports.clone();
    for path in [&mut exports.json, &mut exports.hlog, &mut exports.hgrm].into_iter().flatten() {
        *path = renamed(path);
    }
    exports
}
