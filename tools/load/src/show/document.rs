//! A report as a list of blocks, so that its content is put together once for every format.
//! Blocks hold plain text, and each format escapes it.

use std::fmt::Write;

use crate::Run;

#[derive(Debug)]
pub(super) enum Block {
    Heading(String),
    Line(String),
    /// A conclusion, which stands out.
    Verdict(String),
    Warning(String),
    Table(Table),
    /// Charts of labelled runs: a bar chart in text, and the full set in HTML.
    Charts(Vec<(String, Run)>),
}

#[derive(Debug)]
pub(super) struct Table {
    /// The heading first.
    pub(super) rows: Vec<Vec<String>>,
    /// Whether the last column is prose. All others after the first are figures.
    pub(super) ends_in_prose: bool,
}

impl Table {
    pub(super) fn is_figure(&self, column: usize) -> bool {
        column > 0 && !(self.ends_in_prose && column + 1 == self.rows[0].len())
    }
}

#[derive(Debug)]
pub(crate) struct Document {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
}

/// Replaces control characters, so that text from a file or a server cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

impl Document {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub(crate) fn line(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Line(text.into()));
    }

    pub(crate) fn verdict(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Verdict(text.into()));
    }

    pub(crate) fn warnings(&mut self, texts: impl IntoIterator<Item = String>) {
        self.blocks.extend(texts.into_iter().map(Block::Warning));
    }

    /// Adds a table of figures, unless it has nothing but its heading.
    pub(crate) fn table(&mut self, rows: Vec<Vec<String>>) {
        self.add_table(Table { rows, ends_in_prose: false });
    }

    pub(super) fn add_table(&mut self, table: Table) {
        if table.rows.len() > 1 {
            self.blocks.push(Block::Table(table));
        }
    }

    pub(crate) fn charts(&mut self, runs: Vec<(String, Run)>) {
        self.blocks.push(Block::Charts(runs));
    }

    pub(crate) fn to_text(&self) -> String {
        let mut parts = vec![printable(&self.title)];
        for block in &self.blocks {
            match block {
                Block::Heading(text) => parts.push(format!("\n{}", printable(text))),
                Block::Line(text) | Block::Verdict(text) => parts.push(printable(text)),
                Block::Warning(text) => parts.push(format!("warning: {}", printable(text))),
                Block::Table(table) => parts.push(format!("\n{}", aligned(table))),
                Block::Charts(runs) => {
                    if let [(_, run)] = runs.as_slice() {
                        parts.push(format!("\n{}", super::summary::bars(&run.totals().latency)));
                    }
                }
            }
        }
        let mut text = parts.join("\n");
        while text.contains("\n\n\n") {
            text = text.replace("\n\n\n", "\n\n");
        }
        format!("{}\n", text.trim_end())
    }

    pub(crate) fn to_markdown(&self) -> String {
        let mut out = format!("## {}\n", escaped(&self.title));
        for block in &self.blocks {
            let _ = match block {
                Block::Heading(text) => writeln!(out, "\n### {}", escaped(text)),
                Block::Line(text) => writeln!(out, "\n{}", escaped(text)),
                Block::Verdict(text) => writeln!(out, "\n**{}**", escaped(text.trim())),
                Block::Warning(text) => writeln!(out, "\n> Warning: {}", escaped(text)),
                Block::Table(table) => write!(out, "\n{}", piped(table)),
                Block::Charts(_) => Ok(()),
            };
        }
        out
    }
}

fn aligned(table: &Table) -> String {
    let width = |column: usize| table.rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..table.rows[0].len()).filter_map(width).collect();
    let mut out = String::new();
    for row in &table.rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let cell = printable(cell);
            if table.is_figure(column) {
                format!("  {cell:>width$}")
            } else {
                format!("  {cell:width$}")
            }
        });
        let _ = writeln!(out, "{}", cells.collect::<String>().trim_end());
    }
    out
}

fn piped(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut lines: Vec<String> =
        table.rows.iter().map(|row| line(row.iter().map(|cell| escaped(cell)).collect())).collect();
    let rule = |column| if table.is_figure(column) { "--:" } else { ":--" }.to_owned();
    lines.insert(1, line((0..table.rows[0].len()).map(rule).collect()));
    lines.concat()
}

fn escaped(text: &str) -> String {
    let mut out = String::new();
    for c in printable(text).chars() {
        if "\\`*_[]<>|&~#$".contains(c) {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text_in_every_format() {
        let mut document = Document::new("t");
        let label = "<b>a|b</b>\x1b[2J\n".to_owned();
        document.table(vec![vec!["h".into()], vec![label]]);
        assert!(document.to_markdown().contains("| \\<b\\>a\\|b\\</b\\>\u{fffd}\\[2J\u{fffd} |"));
        assert!(!document.to_text().contains('\x1b'));
        assert!(document.to_html().contains("&lt;b&gt;a|b"));
    }
}
