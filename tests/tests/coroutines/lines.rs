use std::io::{self, Write};

use corering::fs::{File, Lines};
use corering::future::StreamExt;
use corering::spawn;
use corering_tests::run;

use crate::for_polls;

fn lines_of(contents: &[u8]) -> Lines {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    File::from_std(file.reopen().unwrap()).unwrap().lines()
}

fn shown(line: io::Result<String>) -> String {
    line.unwrap_or_else(|error| error.to_string())
}

#[test]
fn line_ends_and_a_byte_order_mark_make_no_difference() {
    run(async {
        for text in ["a\n\né\n", "a\n\né", "a\r\n\r\né\r\n", "a\r\ré\r", "\u{feff}a\r\n\né"] {
            assert_eq!(
                lines_of(text.as_bytes()).map(shown).collect::<Vec<_>>().await,
                ["a", "", "é"]
            );
        }
        assert_eq!(lines_of(b"").count().await, 0);
    });
}

#[test]
fn bad_line_is_named_and_the_next_is_read() {
    run(async {
        let mut lines = lines_of(b"ok\n\xff\n\xfe\nlast");
        assert_eq!(lines.next_line().await.unwrap(), Some("ok"));
        assert!(
            lines.next_line().await.unwrap_err().to_string().starts_with("line 2 is not UTF-8")
        );
        assert_eq!(lines.next_bytes().await.unwrap(), Some(&b"\xfe"[..]));
        assert_eq!(lines.next_line().await.unwrap(), Some("last"));
    });
}

#[test]
fn endless_line_is_refused_at_the_limit() {
    let first = run(async { File::open("/dev/zero").await.unwrap().lines().next().await });
    assert_eq!(shown(first.unwrap()), "line 1 is longer than 16777216 bytes");
}

#[test]
fn lines_longer_than_a_read_stay_whole() {
    let expected = [131_071, 1_000_000, 0, 131_072].map(|len| "x".repeat(len));
    let lines = run(async {
        lines_of(expected.join("\r\n").as_bytes()).map(shown).collect::<Vec<_>>().await
    });
    assert!(lines == expected);
}

#[test]
fn lines_around_the_limit_survive_any_split_and_dropped_waits() {
    let (mut random, mut text, mut expected) =
        (fastrand::Rng::with_seed(2), String::new(), Vec::new());
    for number in 1..=400 {
        let line = "x".repeat([1, 7, 8, 9, 30][random.usize(..5)]);
        text += &(line.clone() + ["\n", "\r\n", "\r"][random.usize(..3)]);
        expected.push(if line.len() > 8 {
            format!("line {number} is longer than 8 bytes")
        } else {
            line
        });
    }
    run(async {
        let (reader, mut writer) = io::pipe().unwrap();
        spawn(async move {
            let mut rest = text.as_bytes();
            while let Some(part) = rest.split_off(..random.usize(1..12).min(rest.len().max(1))) {
                writer.write_all(part).unwrap();
                for_polls(3, std::future::pending::<()>()).await;
            }
        });
        let (mut lines, mut seen) =
            (File::from_std(reader).unwrap().lines().max_line_bytes(8), Vec::new());
        loop {
            match for_polls(1, lines.next()).await {
                Some(Some(line)) => seen.push(shown(line)),
                Some(None) => break,
                None => {}
            }
        }
        assert_eq!(seen, expected);
    });
}
