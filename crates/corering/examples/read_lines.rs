//! Counts the lines and words of a file of any size, in constant memory.
//!
//! `read_lines [FILE]` reads standard input if no file is named.

use std::io;
use std::process::ExitCode;

use corering::fs::File;

async fn count() -> io::Result<()> {
    let file = match std::env::args_os().nth(1) {
        Some(path) => File::open(path).await?,
        None => File::stdin()?,
    };
    let (mut lines, mut count, mut words) = (file.lines(), 0u64, 0);
    while let Some(line) = lines.next_line().await? {
        count += 1;
        words += line.split_whitespace().count();
    }
    println!("{count} lines, {words} words");
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = corering::block_on(count()) else { return ExitCode::SUCCESS };
    eprintln!("read_lines: {error}");
    ExitCode::FAILURE
}
