//! The hosts file, as hosts(5) describes it.

use std::collections::HashMap;
use std::net::IpAddr;

use super::name::without_root;

/// The addresses of each name and alias, by its lower-case form.
#[derive(Debug, Default)]
pub(super) struct Hosts(HashMap<String, Vec<IpAddr>>);

impl Hosts {
    /// Skips the lines that it does not understand, as the C library does.
    pub(super) fn parse(text: &str) -> Hosts {
        let mut hosts = Hosts::default();
        for line in text.lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) else { continue };
            for name in words {
                let addresses = hosts.0.entry(without_root(name).to_ascii_lowercase()).or_default();
                if !addresses.contains(&address) {
                    addresses.push(address);
                }
            }
        }
        hosts
    }

    /// `name` is in lower case.
    pub(super) fn get(&self, name: &str) -> Option<&[IpAddr]> {
        self.0.get(without_root(name)).map(Vec::as_slice)
    }
}
