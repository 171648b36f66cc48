//! Forward proxies: tinyproxy in front of nginx, and the variables that choose it.

use std::io::ErrorKind;
use std::process::Command;

use corering::future::join;
use corering::http::client::{Client, Proxies};
use corering::http::{Body, Router};
use corering::net::TcpListener;
use corering::net::tls::{Acceptor, Connector, Roots};
use corering_tests::{Authority, run};

use crate::failures::{check, closed_port};
use crate::peers::{Nginx, Tinyproxy};
use crate::script::{SHORT, Site, both_ways, builder, mirror, text};

#[test]
fn plain_requests_are_relayed_and_tls_is_tunnelled() {
    let proxy = Tinyproxy::start();
    both_ways(async |site, _| {
        site.serve(Router::new().fallback(mirror));
        let client = builder().proxies(Proxies::all(&proxy.url())).build().unwrap();
        let url = site.url("/a?b").replace("://", "://you:pw@");
        let seen = text(client.post(url).body(Body::from("abc"))).await;
        assert!(seen.starts_with("POST /a?b\n") && seen.ends_with("abc"), "{seen}");
        assert!(
            seen.contains("\nauthorization") && !seen.contains("proxy-authorization"),
            "{seen}"
        );
        assert_eq!(seen.contains("via: 1.1"), !site.is_tls, "{seen}");
        let expected = match site.is_tls {
            true => format!("CONNECT 127.0.0.1:{} HTTP/1.1", site.port()),
            false => format!("POST {} HTTP/1.1", site.url("/a?b")),
        };
        assert_eq!(proxy.next_request(), expected);
    });
}

#[test]
fn a_proxy_that_fails_is_named_and_never_bypassed() {
    let (proxy, (_socket, port)) = (Tinyproxy::start(), closed_port());
    run(async {
        let (site, silent) = (Site::new(true).await, Site::new(false).await);
        site.serve(Router::new());
        let cases = [
            (proxy.address.to_string(), ErrorKind::ConnectionRefused, "tunnel with 407"),
            (format!("me:s3cret@127.0.0.1:{port}"), ErrorKind::ConnectionRefused, "by the proxy"),
            (silent.url(""), ErrorKind::TimedOut, "took over"),
            (
                format!("socks5://me:s3cret@127.0.0.1:{port}"),
                ErrorKind::InvalidInput,
                "only an http://",
            ),
            (format!("127.0.0.1:s3cret/x@127.0.0.1:{port}"), ErrorKind::InvalidInput, "port"),
            (format!("127.0.0.1:{port}/s3cret@127.0.0.1:{port}"), ErrorKind::InvalidInput, "%2F"),
        ];
        for (url, kind, words) in cases {
            let mut limits = corering::http::client::Limits::default();
            if kind == ErrorKind::TimedOut {
                limits.connect_timeout = SHORT;
            }
            let client = builder().limits(limits).proxies(Proxies::all(&url)).build().unwrap();
            check(&client.get(site.url("/")).send().await.unwrap_err(), "NotSent", kind, words);
        }
        assert_eq!(site.connections(), 0);
    });
}

#[test]
fn connect_gives_the_halves_of_a_tunnel_with_tls_and_alpn() {
    let (proxy, authority) = (Tinyproxy::start(), Authority::generate());
    let acceptor =
        Acceptor::builder(authority.localhost().identity()).alpn(&["h2"]).build().unwrap();
    run(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let client = builder().tls(authority.connector()).proxies(Proxies::all(&proxy.url()));
        let client = client.build().unwrap();
        for scheme in ["ws", "wss"] {
            let opening = client.connect(format!("{scheme}://{address}/chat"), &["x", "h2"]);
            let (halves, server) = join!(opening, async {
                let (stream, _) = listener.accept().await.unwrap();
                if scheme == "wss" { acceptor.accept(stream).await.unwrap() } else { stream }
            });
            let (mut reader, writer) = halves.unwrap();
            let chosen = writer.tls().and_then(|tls| tls.alpn);
            assert_eq!(chosen.as_deref(), (scheme == "wss").then_some(&b"h2"[..]));
            server.write_all(b"!").await.unwrap();
            assert_eq!(reader.fill_buf().await.unwrap(), b"!");
            assert_eq!(proxy.next_request(), format!("CONNECT {address} HTTP/1.1"));
        }
    });
}

/// What the test below does in a child process: it says how each URL was reached.
fn report_routes(urls: &str) {
    let roots = Roots::from_pem_file(std::env::var("TEST_CA_FILE").unwrap()).unwrap();
    let client = Client::builder().tls(Connector::builder().roots(roots).build().unwrap());
    let client = client.build().unwrap();
    let route = async |url: &str| {
        let hello = format!("{url}/hello");
        let (_, writer) = client.connect(&hello, &[]).await?;
        assert_eq!(text(client.get(&hello)).await, "hello");
        let is_direct = url.ends_with(&format!(":{}", writer.peer_addr()?.port()));
        std::io::Result::Ok(if is_direct { "direct" } else { "proxy" }.to_owned())
    };
    let routes = urls
        .split(' ')
        .map(|url| async move { route(url).await.unwrap_or_else(|it| it.to_string()) });
    println!("routes: {};", run(corering::future::join_all(routes)).join(" "));
}

#[test]
fn the_environment_chooses_the_proxy_as_it_does_for_curl() {
    if let Ok(urls) = std::env::var("TEST_URLS") {
        return report_routes(&urls);
    }
    let (nginx, proxy) = (Nginx::start(), Tinyproxy::start());
    // The plain URL names 127.0.0.1, and the other names localhost.
    let cases: [(&[_], _); 14] = [
        (&[], "direct direct;"),
        (&["http_proxy=$"], "proxy direct;"),
        (&["HTTP_PROXY=$"], "direct direct;"),
        (&["https_proxy=$"], "direct proxy;"),
        (&["HTTPS_PROXY= $\r"], "direct proxy;"),
        (&["all_proxy=$"], "proxy proxy;"),
        (&["ALL_PROXY=$/", "http_proxy="], "proxy proxy;"),
        (&["https_proxy=$", "HTTPS_PROXY=socks5://#"], "direct proxy;"),
        (&["http_proxy=$", "https_proxy=$", "all_proxy=socks5://#"], "proxy proxy;"),
        (&["all_proxy=$", "no_proxy=a.test, LocalHost"], "proxy direct;"),
        (&["all_proxy=$", "NO_PROXY=127.0.0.0/8"], "direct proxy;"),
        (&["all_proxy=$", "no_proxy=a.test", "NO_PROXY=*"], "proxy proxy;"),
        (&["all_proxy=socks5://#", "no_proxy=*"], "direct direct;"),
        (&["ALL_PROXY=socks5://#"], "ALL_PROXY cannot be used"),
    ];
    let fill =
        |value: &str| value.replace('$', &proxy.url()).replace('#', &proxy.address.to_string());
    for (variables, expected) in cases {
        let variables = variables.iter().map(|variable| variable.split_once('=').unwrap());
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "the_environment_chooses_the_proxy"])
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "CORERING_BACKEND"))
            .envs(variables.clone().map(|(name, value)| (name, fill(value))))
            .env("TEST_URLS", nginx.urls.join(" "))
            .env("TEST_CA_FILE", &nginx.authority.ca_file)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains(expected), "{:?}: {output:?}", variables.collect::<Vec<_>>());
    }
}
