//! A case file. README.md describes each key.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::figure::Figure;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    #[serde(skip)]
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) about: String,
    pub(crate) operation: String,
    #[serde(default = "default_figures")]
    pub(crate) figures: Vec<Figure>,
    #[serde(default = "number::<9>")]
    pub(crate) rounds: u32,
    #[serde(default = "number::<1>")]
    pub(crate) cores: u32,
    #[serde(default)]
    build: Vec<String>,
    pub(crate) support: Option<String>,
    program: Option<String>,
    #[serde(rename = "contestant")]
    pub(crate) contestants: Vec<Contestant>,
    #[serde(default, rename = "target")]
    pub(crate) targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contestant {
    pub(crate) name: String,
    pub(crate) server: Option<String>,
    /// The case's, if the file gives the contestant none.
    #[serde(default)]
    pub(crate) program: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Target {
    pub(crate) of: String,
    pub(crate) figure: Figure,
    #[serde(default)]
    pub(crate) against: Vec<String>,
    /// With `against`, the least ratio to the best of them; without, the worst value allowed.
    pub(crate) goal: f64,
}

fn default_figures() -> Vec<Figure> {
    vec![Figure::Rate, Figure::Cpu, Figure::User, Figure::System]
}

fn number<const N: u32>() -> u32 {
    N
}

fn directory() -> PathBuf {
    // Tests start in the package's directory, and the runner one above it.
    Path::new(if cfg!(test) { ".." } else { "." }).join("cases")
}

/// The name of every case, in order.
pub(crate) fn names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory()).context("cannot list the cases")? {
        let file = entry?.file_name();
        names.extend(file.to_string_lossy().strip_suffix(".toml").map(str::to_owned));
    }
    names.sort();
    Ok(names)
}

impl Case {
    pub(crate) fn load(name: &str) -> Result<Self> {
        let path = directory().join(format!("{name}.toml"));
        ensure!(path.exists(), "there is no case named {name}; --list shows them");
        let read = || Self::parse(name, &fs::read_to_string(&path)?);
        read().with_context(|| format!("in {}", path.display()))
    }

    pub(crate) fn parse(name: &str, text: &str) -> Result<Self> {
        let mut case = Self { name: name.to_owned(), ..toml::from_str(text)? };
        ensure!(!case.figures.is_empty(), "`figures` is empty");
        ensure!(!case.contestants.is_empty(), "there is no contestant");
        ensure!(case.rounds > 0 && case.cores > 0, "`rounds` and `cores` must be at least 1");
        for contestant in case.contestants.iter_mut().filter(|one| one.program.is_empty()) {
            let missing = || format!("neither {} nor the case has a `program`", contestant.name);
            contestant.program = case.program.clone().with_context(missing)?;
        }
        for target in &case.targets {
            for name in target.against.iter().chain([&target.of]) {
                ensure!(case.position(name).is_some(), "a target names {name}, not a contestant");
            }
        }
        Ok(case)
    }

    pub(crate) fn position(&self, contestant: &str) -> Option<usize> {
        self.contestants.iter().position(|one| one.name == contestant)
    }

    /// The case's own build commands, and one for each `bench-` package that its commands name.
    pub(crate) fn build_commands(&self) -> impl Iterator<Item = String> {
        let commands =
            self.contestants.iter().flat_map(|one| one.server.iter().chain([&one.program]));
        let words = commands.chain(&self.support).flat_map(|command| command.split_whitespace());
        words
            .filter(|word| word.starts_with("bench-"))
            .map(|package| format!("cargo build --quiet --release --package {package}"))
            .chain(self.build.iter().cloned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_file_loads() {
        let names = names().unwrap();
        assert!(!names.is_empty());
        for name in names {
            Case::load(&name).unwrap();
        }
    }
}
