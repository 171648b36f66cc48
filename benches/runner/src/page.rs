//! Puts a case's report in docs/performance.md.

use std::fs;

use anyhow::{Context, Result};

const PAGE: &str = "../docs/performance.md";

pub(crate) fn update(report: &str) -> Result<()> {
    let page = fs::read_to_string(PAGE).with_context(|| format!("cannot read {PAGE}"))?;
    fs::write(PAGE, replace(&page, report)?).with_context(|| format!("cannot write {PAGE}"))
}

/// Replaces the report that has the same heading, or appends `report` if there is none.
fn replace(page: &str, report: &str) -> Result<String> {
    let heading = report.lines().next().unwrap_or_default();
    let report = report.trim_end();
    let Some((before, section)) = page.split_once(&format!("\n{heading}\n")) else {
        return Ok(format!("{page}\n{report}\n"));
    };
    // A report ends with its command, and then the verdicts if it has any.
    let paragraphs: Vec<_> = section.trim().split("\n\n").collect();
    let command = paragraphs
        .iter()
        .take_while(|paragraph| !paragraph.starts_with('#'))
        .position(|paragraph| paragraph.starts_with("`benches/run "))
        .with_context(|| format!("in {PAGE}, what is under \"{heading}\" is not a report"))?;
    let mut after = &paragraphs[command + 1..];
    if after.first().is_some_and(|paragraph| paragraph.contains("; the target is ")) {
        after = &after[1..];
    }
    Ok(format!("{before}\n{}\n", [&[report], after].concat().join("\n\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(title: &str, value: u32) -> String {
        format!("### {title}\n\n| {value} |\n\n`benches/run x`\n\n- {value}; the target is 2.\n")
    }

    #[test]
    fn a_report_replaces_only_its_predecessor() {
        let page = |a, b| format!("# Page\n\n{}\nProse.\n\n{}", report("A", a), report("AB", b));
        assert_eq!(replace(&page(1, 1), &report("A", 2)).unwrap(), page(2, 1));
        assert_eq!(replace(&page(1, 1), &report("AB", 2)).unwrap(), page(1, 2));
        let appended = format!("{}\n{}", page(1, 1), report("C", 3));
        assert_eq!(replace(&page(1, 1), &report("C", 3)).unwrap(), appended);
    }

    #[test]
    fn a_section_that_someone_wrote_is_left_alone() {
        let page = format!("# Page\n\n### A\n\nProse.\n\n{}", report("B", 1));
        assert!(replace(&page, &report("A", 2)).is_err());
    }
}
