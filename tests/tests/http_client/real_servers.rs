//! The client against nginx, and under strace.

use std::fs;

use corering::Bytes;
use corering::http::{Body, StatusCode};
use corering_tests::{numbered, run, socket_calls};

use crate::peers::Nginx;
use crate::script::{builder, text};

#[test]
fn nginx_agrees_on_uploads_downloads_gzip_ranges_and_redirects() {
    let nginx = Nginx::start();
    let content = Bytes::from(numbered(1_000_000));
    run(async {
        let client = builder().tls(nginx.authority.connector()).build().unwrap();
        for base in &nginx.urls {
            let url = format!("{base}/a file");
            for body in [content.clone().into(), Body::from_stream(Body::from(content.clone()))] {
                assert!(client.put(&url).body(body).send().await.unwrap().status().is_success());
                assert!(fs::read(nginx.folder.path().join("a file")).unwrap() == content);
            }
            let head = client.head(&url).send().await.unwrap();
            assert_eq!(head.header("content-encoding"), Some("gzip"));
            let connection = head.header("x-connection").unwrap();

            let packed = client.get(&url).send().await.unwrap();
            assert_eq!(packed.header("transfer-encoding"), Some("chunked"));
            assert_eq!(packed.header("content-encoding"), None);
            assert!(packed.bytes().await.unwrap() == content);

            let plain =
                client.get(&url).header("accept-encoding", "identity").send().await.unwrap();
            let tag = plain.header("etag").unwrap().to_owned();
            assert_eq!(plain.header("content-length"), Some("1000000"));
            assert!(plain.bytes().await.unwrap() == content);

            let cached = client.get(&url).header("if-none-match", tag).send().await.unwrap();
            assert_eq!(cached.status(), StatusCode::NOT_MODIFIED);
            let part = client.get(&url).header("range", "bytes=100-199").send().await.unwrap();
            assert_eq!(part.bytes().await.unwrap(), content[100..200]);

            let deleted = client.delete(&url).send().await.unwrap();
            assert_eq!(deleted.status(), StatusCode::NO_CONTENT);
            assert_eq!(deleted.header("x-connection"), Some(connection));

            let refused = client.put(&url).body(vec![0; 20 << 20]).send().await.unwrap();
            assert_eq!(refused.status(), StatusCode::PAYLOAD_TOO_LARGE);
            // nginx closes each connection after 20 requests.
            for _ in 0..25 {
                assert_eq!(text(client.post(format!("{base}/moved")).body("x")).await, "hello");
            }
        }
    });
}

/// The servers of the traced tests are on their workers.
#[test]
fn on_io_uring_strace_shows_no_epoll_receive_or_send() {
    let uploads = "bodies::a_server_that_accepts_early_still_gets_the_whole_upload";
    let downloads = "bodies::the_limit_holds_for_declared_chunked_and_decompressed_bodies";
    let redirects = "redirects::credentials_and_cookies_stay_with_their_origin";
    for test in [uploads, downloads, redirects] {
        assert_eq!(socket_calls(test, "uring"), [""; 0]);
    }
    let on_epoll = socket_calls(redirects, "epoll").concat();
    assert!(["epoll_", "recv", "send"].iter().all(|call| on_epoll.contains(call)));
}
