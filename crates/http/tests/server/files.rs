//! Static files.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use corering_http::{Files, Request};
use corering_tests::{numbered, wait_until};
use rustix::fs::{Advice, CWD, FileType, Mode, RenameFlags, fadvise, mknodat, renameat_with};
use tempfile::TempDir;

use super::site::{SHORT, Site, limits};
use crate::client::{Reply, get, head};

const MIB: usize = 1 << 20;
const MODIFIED: &str = "Sun, 09 Sep 2001 01:46:40 GMT";

/// A site that serves `public` at `/files`, with a secret beside that folder.
struct Served {
    site: Site,
    folder: TempDir,
}

impl Served {
    fn new() -> Self {
        Self::stalling_after(Duration::MAX)
    }

    fn stalling_after(stall_timeout: Duration) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("public");
        fs::create_dir(&root).unwrap();
        fs::write(folder.path().join("secret"), "secret").unwrap();
        let site = Site::with(move |router| {
            let (files, mut limits) = (Files::new(&root).unwrap(), limits(|_| ()));
            limits.stall_timeout = stall_timeout;
            let other = files.clone().dotfiles(true).index("start").cache_control("max-age=9");
            let router =
                router.limits(limits).files("/files", files.clone()).files("/other", other);
            router.get("/named", async move |request: Request| {
                files.serve_file(&request, &request.query_param("name").unwrap()).await
            })
        });
        Self { site, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("public").join(name)
    }

    /// Makes a file that was last modified at [`MODIFIED`].
    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> File {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        let file = File::options().write(true).open(self.path(name)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_000_000_000)).unwrap();
        file
    }

    fn get(&self, path: &str, fields: &[&str]) -> Reply {
        let fields = [fields, &["Connection: close"]].concat();
        self.site.send(head(&format!("GET {path}"), &fields)).reply()
    }
}

#[test]
fn a_file_has_its_type_its_validators_and_its_bytes() {
    let served = Served::new();
    for (name, path, content_type) in [
        ("a.html", "a.html?v=1", "text/html; charset=utf-8"),
        ("deep/er/app.min.js", "deep/er/app.min.js", "text/javascript; charset=utf-8"),
        ("Zoë +100%.PNG", "Zo%C3%AB%20+100%25.PNG", "image/png"),
        ("a.css/plain", "a.css/plain", "application/octet-stream"),
    ] {
        served.write(name, name);
        let reply = served.get(&format!("/files/{path}"), &[]);
        reply.is(200, name);
        let fields = ["content-type", "last-modified", "cache-control", "accept-ranges"];
        assert_eq!(
            fields.map(|name| reply.header(name).unwrap()),
            [content_type, MODIFIED, "no-cache", "bytes"]
        );
    }
    served.write("empty", "");
    served.get("/files/empty", &[]).is(200, "");
    served.get("/named?name=a.html", &[]).is(200, "a.html");
    let mut client = served.site.send(head("HEAD /files/a.html", &["Range: bytes=1-"]));
    assert_eq!(client.head().header("content-length"), Some("6"));
    let refusal = client.send(head("DELETE /files/a.html", &[])).reply();
    assert_eq!((refusal.status, refusal.header("allow")), (405, Some("GET, HEAD")));
}

#[test]
fn a_folder_answers_with_its_index_page_and_is_never_listed() {
    let served = Served::new();
    for name in ["index.html", "docs/index.html", "bare/start", "\\host/index.html"] {
        served.write(name, name);
    }
    served.get("/files/", &[]).is(200, "index.html");
    served.get("/files/docs/", &[]).is(200, "docs/index.html");
    for (path, location) in [
        ("/files", "/files/"),
        ("/files/docs?a=b", "/files/docs/?a=b"),
        ("/files/\\host", "/files/%5Chost/"),
    ] {
        let reply = served.get(path, &[]);
        assert_eq!((reply.status, reply.header("location")), (301, Some(location)));
    }
    for path in ["/files/bare", "/files/bare/", "/files/index.html/", "/files//docs"] {
        served.get(path, &[]).is(404, "not found\n");
    }
    assert_eq!(served.get("/other/bare/", &[]).header("cache-control"), Some("max-age=9"));
}

#[test]
fn no_spelling_or_link_reaches_what_is_outside_hidden_or_no_file() {
    let served = Served::new();
    for name in ["a/inside", ".env", "a/.git/config"] {
        served.write(name, "inside");
    }
    let secret = served.folder.path().join("secret");
    let links =
        [("../secret", "up"), ("..", "parent"), ("loop", "loop"), ("../a/inside", "a/near")];
    for (target, name) in links.into_iter().chain([(secret.to_str().unwrap(), "absolute")]) {
        symlink(target, served.path(name)).unwrap();
    }
    mknodat(CWD, served.path("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let spellings =
        "../secret a/../../secret %2e%2e/secret ..%2fsecret %252e%252e/secret ..\\secret
        a%2Finside a/./inside a//inside a/inside%00 %ff up parent/secret absolute loop fifo";
    let long = "a".repeat(5000);
    let mut client = served.site.send("");
    // The second time, the kernel has the names cached, and the worker looks them up itself.
    for _ in 0..2 {
        for path in spellings.split_whitespace().chain([secret.to_str().unwrap(), &long]) {
            client.send(get(&format!("/files/{path}"))).reply().is(404, "not found\n");
            client.send(get(&format!("/other/{path}"))).reply().is(404, "not found\n");
        }
        client.send(get("/files/a/near")).reply().is(200, "inside");
    }
    for path in [".env", "%2Eenv", "a/.git/config"] {
        assert_eq!(served.get(&format!("/files/{path}"), &[]).status, 404);
        served.get(&format!("/other/{path}"), &[]).is(200, "inside");
    }
    for name in ["../secret", ".env", "up", secret.to_str().unwrap()] {
        assert_eq!(served.get(&format!("/named?name={name}"), &[]).status, 404);
    }
}

#[test]
fn a_folder_that_keeps_turning_into_a_link_gives_nothing_away() {
    let served = Served::new();
    served.write("a/secret", "harmless");
    let (folder, link) = (served.path("a"), served.path("b"));
    symlink("..", &link).unwrap();
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            let (mut client, mut counts) = (served.site.send(""), [0, 0]);
            while counts.iter().any(|&count| count < 100) {
                let reply = client.send(get("/files/a/secret")).reply();
                assert_ne!(reply.text(), "secret");
                counts[usize::from(reply.status == 200)] += 1;
            }
        });
        while !asking.is_finished() {
            renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });
}

#[test]
fn conditions_and_ranges_follow_the_standard() {
    let served = Served::new();
    served.write("a", "0123456789");
    let tag = served.get("/files/a", &[]).header("etag").unwrap().to_owned();
    let (before, after) = ("Sat, 08 Sep 2001 00:00:00 GMT", "Mon, 10 Sep 2001 00:00:00 GMT");
    for (fields, status, range) in [
        (format!("If-None-Match: \"x\", W/{tag}"), 304, None),
        ("If-None-Match: *|Range: bytes=0-1".into(), 304, None),
        (format!("If-None-Match: \"x\"|If-Modified-Since: {MODIFIED}"), 200, None),
        (format!("If-Modified-Since: {MODIFIED}"), 304, None),
        ("If-Modified-Since: Fri, 01 Jan 2100 00:00:00 GMT".into(), 304, None),
        (format!("If-Modified-Since: {before}"), 200, None),
        // The file was put there after that date, as by a rollback.
        (format!("If-Modified-Since: {after}"), 200, None),
        (format!("If-Match: {tag}"), 200, None),
        (format!("If-Match: W/{tag}"), 412, None),
        (format!("If-Unmodified-Since: {before}"), 412, None),
        ("Range: bytes=2-4".into(), 206, Some(("2-4", "234"))),
        ("Range: BYTES=8-".into(), 206, Some(("8-9", "89"))),
        ("Range: bytes=-1".into(), 206, Some(("9-9", "9"))),
        ("Range: bytes=7-99999999999999999999999".into(), 206, Some(("7-9", "789"))),
        (format!("Range: bytes=0-0|If-Range: {tag}"), 206, Some(("0-0", "0"))),
        (format!("Range: bytes=0-0|If-Range: {MODIFIED}"), 206, Some(("0-0", "0"))),
        ("Range: bytes=0-0|If-Range: \"x\"".into(), 200, None),
        ("Range: bytes=10-".into(), 416, Some(("*", "the range is outside the file\n"))),
        ("Range: bytes=4-2".into(), 200, None),
        ("Range: bytes=0-1,3-4".into(), 200, None),
    ] {
        let reply = served.get("/files/a", &Vec::from_iter(fields.split('|')));
        assert_eq!(reply.status, status, "{fields}");
        if let Some((range, text)) = range {
            assert_eq!(reply.header("content-range"), Some(&*format!("bytes {range}/10")));
            assert_eq!(reply.text(), text);
        }
    }
}

#[test]
fn the_next_request_sees_a_file_or_a_root_that_was_replaced() {
    let served = Served::new();
    served.write("a", "one");
    let tag = served.get("/files/a", &[]).header("etag").unwrap().to_owned();
    served.write("b", "two");
    fs::rename(served.path("b"), served.path("a")).unwrap();
    served.get("/files/a", &[&format!("If-None-Match: {tag}")]).is(200, "two");
    served.write("a", "six");
    served.get("/files/a", &[]).is(200, "six");

    let at = |name| served.folder.path().join(name);
    fs::rename(at("public"), at("old")).unwrap();
    assert_eq!(served.get("/files/a", &[]).status, 404);
    fs::create_dir(at("new")).unwrap();
    symlink("new", at("public")).unwrap();
    served.write("a", "ten");
    served.get("/files/a", &[]).is(200, "ten");
}

#[test]
fn large_files_and_their_ranges_arrive_whole_and_in_order_cached_or_not() {
    let (served, contents) = (Served::new(), numbered(9 * MIB + 3));
    let file = served.write("large", &contents);
    file.sync_all().unwrap();
    let mut client = served.site.send("");
    for length in [1, 65_536, 65_537, 327_680, MIB, contents.len() - 7] {
        let request = head("GET /files/large", &[&format!("Range: bytes=7-{}", length + 6)]);
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
        client.send(get("/") + &request + &request).reply().is(200, "hello");
        (0..2).for_each(|_| assert!(client.reply().body == contents[7..][..length], "{length}"));
    }
    assert!(client.send(get("/files/large")).half_close().reply().body == contents);
}

#[test]
fn a_download_survives_a_deletion_but_is_cut_short_by_a_write() {
    let served = Served::new();
    type Change = fn(&File, PathBuf);
    let changes: [(Change, bool); 3] = [
        (|_, path| fs::remove_file(path).unwrap(), true),
        (|file, _| file.write_all_at(b"new", 0).unwrap(), false),
        (|file, _| file.set_len(0).unwrap(), false),
    ];
    for (change, is_whole) in changes {
        let file = served.write("large", vec![1; 24 * MIB]);
        let mut client = served.site.send(head("GET /files/large", &["Connection: close"]));
        assert_eq!(client.head().status, 200);
        change(&file, served.path("large"));
        assert_eq!(client.rest().unwrap().len() == 24 * MIB, is_whole);
    }
}

#[test]
fn a_huge_file_is_let_go_when_its_client_leaves_or_stalls() {
    let served = Served::stalling_after(SHORT * 3);
    served.write("huge", "").set_len(1 << 40).unwrap();
    let is_open = || {
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        descriptors.any(|fd| fs::read_link(fd.path()).is_ok_and(|to| to == served.path("huge")))
    };
    let [leaving, mut stalling] = [(); 2].map(|()| {
        let mut client = served.site.send(get("/files/huge"));
        assert_eq!(client.head().header("content-length"), Some("1099511627776"));
        client
    });
    drop(leaving);
    wait_until("the file is closed", || !is_open());
    assert_eq!(stalling.rest().unwrap_err().kind(), ErrorKind::ConnectionReset);
}
