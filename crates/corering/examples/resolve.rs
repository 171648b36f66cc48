//! Looks up several names at once: `resolve [--system] NAME...`

use std::process::ExitCode;

use corering::net::dns::{self, Resolver};

fn main() -> ExitCode {
    let mut names = std::env::args().skip(1).peekable();
    if names.next_if_eq("--system").is_some() {
        dns::set_resolver(Resolver::system());
    }
    if names.peek().is_none_or(|name| name.starts_with('-')) {
        eprintln!("usage: resolve [--system] NAME...");
        return ExitCode::from(2);
    }
    corering::block_on(async {
        // All lookups start here, and are then reported in the order given.
        let lookups: Vec<_> = names.map(|name| corering::spawn(describe(name))).collect();
        let mut status = ExitCode::SUCCESS;
        for lookup in lookups {
            match lookup.await.expect("a lookup does not panic") {
                Ok(line) => println!("{line}"),
                Err(error) => {
                    eprintln!("{error}");
                    status = ExitCode::FAILURE;
                }
            }
        }
        status
    })
}

async fn describe(name: String) -> std::io::Result<String> {
    let addresses: Vec<_> = dns::resolve(&name).await?.iter().map(ToString::to_string).collect();
    Ok(format!("{name}: {}", addresses.join(" ")))
}
