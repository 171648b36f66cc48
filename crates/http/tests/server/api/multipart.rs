//! Multipart uploads.

use std::cell::Cell;
use std::rc::Rc;

use corering_http::{Body, Request, Result};
use corering_tests::run;
use fastrand::Rng;
use futures_util::{StreamExt, stream};

use super::compression::in_pieces;
use super::request;

const END: &[u8] = b"--edge--\r\n";

fn upload(body: impl Into<Body>) -> Request {
    request("POST /", &["Content-Type: Multipart/Form-Data; boundary=\"edge\""]).with_body(body)
}

fn head(disposition: &str) -> Vec<u8> {
    format!("--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n").into_bytes()
}

fn part(name: &str, data: &[u8]) -> Vec<u8> {
    [&head(&format!("name=\"{name}\"")), data, b"\r\n"].concat()
}

/// The name and data of each field, but those called `skip`, which are left unread.
async fn read(request: Request) -> Result<Vec<(String, Vec<u8>)>> {
    let (mut form, mut all) = (request.multipart()?, Vec::new());
    while let Some(mut field) = form.next_field().await? {
        if field.name() != "skip" {
            all.push((field.name().to_owned(), field.bytes().await?.to_vec()));
        }
    }
    Ok(all)
}

fn refusal(request: Request) -> String {
    let error = run(read(request)).unwrap_err();
    format!("{} {error}", error.status().as_str())
}

#[test]
fn a_form_reads_the_same_in_pieces_of_any_size_and_is_refused_if_cut() {
    run(async {
        for seed in 0..15 {
            let rng = &mut Rng::with_seed(seed);
            let (mut wire, mut expected) = (b"preamble\r\n".to_vec(), Vec::new());
            for _ in 0..rng.usize(0..4) {
                let near_misses = ["\r", "\r\n", "\r\n-", "\r\n--edg", "x--edge", "\0", "text"];
                let data: String =
                    (0..rng.usize(0..6)).map(|_| rng.choice(near_misses).unwrap()).collect();
                let name = rng.choice(["a", "ë", "skip"]).unwrap();
                wire.extend(part(name, data.as_bytes()));
                expected.extend((name != "skip").then(|| (name.to_owned(), data.into_bytes())));
            }
            wire.extend(END);
            for size in 1..=wire.len() {
                assert_eq!(read(upload(in_pieces(&wire, size))).await.unwrap(), expected, "{seed}");
            }
            for end in 0..wire.len() - "\r\n".len() {
                let error = read(upload(wire[..end].to_vec())).await.unwrap_err();
                assert_eq!(error.status(), 400, "{seed}");
            }
        }
    });
}

#[test]
fn a_file_name_cannot_name_another_folder() {
    for (sent, expected) in [
        ("ë b.txt", Some("ë b.txt")),
        ("../../etc/passwd", Some("passwd")),
        ("C:\\Users\\me\\a.txt", Some("a.txt")),
        ("a/..", None),
        ("a\tb", None),
        ("", None),
    ] {
        let disposition = format!("name=\"f\"; filename=\"{sent}\"\r\nContent-Type: image/png");
        let mut form =
            upload([&head(&disposition), &b"\r\n"[..], END].concat()).multipart().unwrap();
        let field = run(form.next_field()).unwrap().unwrap();
        assert_eq!((field.file_name(), field.content_type()), (expected, Some("image/png")));
    }
}

#[test]
fn the_body_is_read_no_faster_than_its_fields() {
    let taken = Rc::new(Cell::new(0));
    let count = Rc::clone(&taken);
    let chunks =
        stream::repeat(part("a", b"1").repeat(10)).inspect(move |_| count.set(count.get() + 1));
    let mut form = upload(Body::from_chunks(chunks)).multipart().unwrap();
    run(async {
        for _ in 0..95 {
            assert_eq!(form.next_field().await.unwrap().unwrap().text().await.unwrap(), "1");
        }
    });
    assert_eq!(taken.get(), 10);
}

#[test]
fn what_is_held_in_memory_is_limited_and_what_is_streamed_is_not() {
    let endless = |start: Vec<u8>| {
        upload(Body::from_chunks(stream::iter([start]).chain(stream::repeat(vec![b'x'; 1000]))))
    };
    for start in [vec![], b"--edge\r\nName: ".to_vec(), END.to_vec()] {
        assert!(refusal(endless(start)).starts_with("413 the text between the fields"));
    }
    let limited = |parts: &[Vec<u8>]| {
        let mut request = upload([&parts.concat(), END].concat());
        request.set_body_limit(10);
        request
    };
    let (five, large) = (part("a", b"12345"), part("skip", &[0; 1_000_000]));
    assert_eq!(run(read(limited(&[five.clone(), large, five.clone()]))).unwrap().len(), 2);
    let over = limited(&[five.clone(), five, part("b", b"1")]);
    assert_eq!(refusal(over), "413 the form is over the limit of 10 bytes");
}

#[test]
fn a_body_that_is_no_upload_is_refused_with_its_cause() {
    let typed = |content_type| refusal(request("POST /", &[content_type]));
    assert!(
        typed("Content-Type: text/plain").starts_with("415 the content type must be multipart")
    );
    let answer = typed("Content-Type: multipart/form-data");
    assert!(answer.starts_with("400") && answer.contains("boundary not found"), "{answer}");
}
