//! Builds and runs benchmark cases. `benches/run` starts it, in the `benches` directory.

mod case;
mod figure;
mod page;
mod process;
mod report;
mod round;

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use crate::case::Case;
use crate::round::Stage;

/// Runs each case in alternating rounds, and prints its results as Markdown.
#[derive(Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
struct Options {
    /// The cases to run [default: all]
    cases: Vec<String>,
    /// Rounds for each contestant [default: the case's, usually 9]
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Measured seconds in a round; a warm-up adds a fifth
    #[arg(short, long, default_value_t = 1.0)]
    seconds: f64,
    /// Run only these contestants, separated by commas
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// Build what the cases need, and stop
    #[arg(long, conflicts_with = "no_build")]
    build_only: bool,
    /// Run what is already built
    #[arg(long)]
    no_build: bool,
    /// Also put the results in docs/performance.md, in place of the earlier ones
    #[arg(long, conflicts_with = "only")]
    update_docs: bool,
    /// List the cases and their contestants
    #[arg(short, long)]
    list: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!((0.01..=3600.0).contains(&options.seconds), "--seconds must be from 0.01 to 3600");
    let cases = select(&options)?;
    if options.list {
        for case in &cases {
            let names: Vec<_> = case.contestants.iter().map(|one| one.name.as_str()).collect();
            println!("{:20} {}: {}", case.name, case.title, names.join(", "));
        }
        return Ok(());
    }
    if !options.no_build {
        build(&cases)?;
    }
    if options.build_only {
        return Ok(());
    }
    for case in &cases {
        let rounds = options.rounds.unwrap_or(case.rounds);
        let results = Stage::new(case, options.seconds).and_then(|stage| stage.run(rounds));
        let report = report::render(case, &results.with_context(|| case.name.clone())?)?;
        println!("{report}");
        if options.update_docs {
            page::update(&report)?;
        }
    }
    Ok(())
}

/// The chosen cases, with only the chosen contestants in them.
fn select(options: &Options) -> Result<Vec<Case>> {
    let names = if options.cases.is_empty() { &case::names()? } else { &options.cases };
    let mut cases = names.iter().map(|name| Case::load(name)).collect::<Result<Vec<_>>>()?;
    for name in &options.only {
        if !cases.iter().any(|case| case.position(name).is_some()) {
            bail!("none of these cases has a contestant named {name}; --list shows them");
        }
    }
    if !options.only.is_empty() {
        for case in &mut cases {
            case.contestants.retain(|contestant| options.only.contains(&contestant.name));
        }
        cases.retain(|case| !case.contestants.is_empty());
    }
    Ok(cases)
}

fn build(cases: &[Case]) -> Result<()> {
    // One package at a time: built together they would share features, so that a contestant's
    // code would depend on who else was chosen.
    let commands: BTreeSet<_> = cases.iter().flat_map(Case::build_commands).collect();
    for command in commands {
        eprintln!("{command}");
        let status =
            Command::new("sh").args(["-c", &command]).stdout(std::io::stderr()).status()?;
        ensure!(status.success(), "`{command}` failed");
    }
    Ok(())
}
