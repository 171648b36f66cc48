//! Targets files, in vegeta's text format: `METHOD URL`, then any header lines, then any `@file`
//! with the body. Lines that start with `#` are comments.

use std::collections::HashMap;
use std::path::Path;

use bytes::Bytes;

use super::{Draft, header, method, web_url};
use crate::Error;
use crate::error::refuse;

/// Returns at least one request. `folder` is where the file lies.
pub(super) fn parse(text: &str, folder: &Path) -> Result<Vec<Draft>, String> {
    let (mut drafts, mut bodies) = (Vec::new(), HashMap::new());
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if !line.is_empty() && !line.starts_with('#') {
            read_line(line, &mut drafts, &mut bodies, folder)
                .map_err(|cause| format!("line {number}: {cause}"))?;
        }
    }
    if drafts.is_empty() {
        Err("it has no target such as 'GET http://host/path'".into())
    } else {
        Ok(drafts)
    }
}

fn read_line<'a>(
    line: &'a str,
    drafts: &mut Vec<Draft>,
    bodies: &mut HashMap<&'a str, Bytes>,
    folder: &Path,
) -> Result<(), Error> {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_request =
        word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !rest.trim_start().starts_with(':');
    match (drafts.last_mut(), line.strip_prefix('@')) {
        _ if line.starts_with('{') => {
            refuse!("this is JSON; targets are in vegeta's text format, 'METHOD URL'")
        }
        _ if word.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(':')) => {
            refuse!("a method must come before the URL, as in 'GET http://host/path'")
        }
        _ if is_request && (rest.contains("://") || rest.trim_start().starts_with('/')) => {
            if rest.trim().contains(char::is_whitespace) {
                refuse!("text follows the URL; write a space in a URL as %20");
            }
            drafts.push(Draft {
                method: method(word)?,
                url: web_url(rest.parse()?)?,
                headers: Vec::new(),
                body: None,
            });
        }
        (Some(draft), Some(_)) if draft.body.is_some() => refuse!("the target has a body already"),
        (Some(draft), Some(name)) => {
            if !bodies.contains_key(name) {
                // vegeta reads from the working directory; beside the file is what others expect.
                let path = Path::new(name.trim());
                let path = if path.exists() { path.to_owned() } else { folder.join(path) };
                bodies.insert(
                    name,
                    std::fs::read(&path).map_err(|cause| Error::in_file(&path, cause))?.into(),
                );
            }
            draft.body = bodies.get(name).cloned();
        }
        (Some(draft), None) if !is_request && line.contains(':') => {
            draft.headers.push(header(line)?)
        }
        (Some(_), None) => refuse!("expected 'METHOD URL', 'Name: value' or '@file'"),
        (None, _) => refuse!("expected 'METHOD URL', as in 'GET http://host/path', or a # comment"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, fault) in [
            ("", "no target"),
            ("\n\nhttp://h/", "line 3: a method must come"),
            ("GET http://h/\r\nGET /path", "line 2: the URL has no scheme"),
            ("X-Id: 1", "line 1: expected 'METHOD URL'"),
            ("GET http://h/\nnonsense", "line 2: expected"),
            ("GET http://h/ HTTP/1.1", "line 1: text follows"),
            ("POST http://h/\n@absent.json", "line 2: absent.json: No such file"),
        ] {
            let found = parse(text, Path::new("")).unwrap_err();
            assert!(found.contains(fault), "{text:?} gave {found}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn line_ends_gaps_and_comments_change_nothing(end in "[ \t]{0,2}(\n|\r\n)(\n|# note\n){0,2} ?", gap in "[ \t]{1,3}") {
            let lines = [format!("get{gap}http://h/a"), format!("Referer:{gap}http://r/"), format!("PUT{gap}http://h/b")];
            let drafts = parse(&lines.join(&end), Path::new("")).unwrap();
            let shown: Vec<_> = drafts.iter().map(|d| format!("{} {} {:?}", d.method, d.url, d.headers)).collect();
            prop_assert_eq!(shown, [r#"GET http://h/a [("Referer", "http://r/")]"#, "PUT http://h/b []"]);
        }
    }
}
