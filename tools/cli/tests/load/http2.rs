//! `--http2`, against nginx and the built-in server.

use corering_tests::{Authority, Process, wait_until};

use crate::real_peers::nginx;
use crate::tool::Tool;

#[test]
fn counts_equal_the_access_log_of_nginx_across_its_goaways() {
    let tool = Tool::new();
    let (_nginx, address) = nginx(&tool, "http2");
    let targets = ["GET /ok/{key}", "HEAD /ok", "GET /gone"];
    tool.write("targets", &targets.join("\n").replace(" /", &format!(" http://{address}/")));

    for options in ["", "--pipeline 16", "--reconnect"] {
        tool.write("access.log", "");
        let (ran, run) = tool.load(&format!("--http2 --targets targets -T20 -c2 -n600 {options}"));
        assert_eq!(run.outcomes(), [400, 200, 0, 0, 0], "{options}: {ran:#?}");
        wait_until("the log is written", || tool.read("access.log").lines().count() >= 600);
        let log = tool.read("access.log");
        let count = |status| log.lines().filter(|line| line.starts_with(status)).count();
        assert_eq!((count("200"), count("410")), (400, 200), "{options}");
    }
}

#[test]
fn bodies_are_sent_and_checked_under_tls() {
    let (tool, authority) = (Tool::new(), Authority::generate());
    let localhost = authority.localhost();
    let [roots, chain, key] =
        [&authority.ca_file, &localhost.cert_file, &localhost.key_file].map(|path| path.display());
    let serve = format!(
        "exec corering serve --listen 127.0.0.1:0 --workers 1 --tls-cert {chain} --tls-key {key}"
    );
    let server = Process::start(&mut tool.shell(&serve));
    tool.write("body", &("x".repeat(700_000) + "end"));
    let port = server.address().port();
    let load = format!(
        "--http2 --cacert {roots} -T20 -c1 --pipeline 4 -n8 --body @body https://localhost:{port}/echo"
    );
    let (_, run) = tool.load(&format!("{load} --expect-body xend"));
    assert_eq!(run.outcomes(), [8, 0, 0, 0, 0]);
    assert!(run.number("/bytes_read") > 8 * 700_000);
    tool.load(&format!("{load} --expect-body other")).0.says("unexpected reply");
}

#[test]
fn what_http_2_cannot_do_is_named() {
    let tool = Tool::new();
    let server =
        Process::start(&mut tool.shell("exec corering serve --protocol tcp --listen 127.0.0.1:0"));
    let address = server.address();
    let load = |arguments: String| tool.run(&format!("corering load --http2 -c1 -n1 {arguments}"));
    load(format!("http://{address}/")).says("does the server speak HTTP/2?");
    load(format!("tcp://{address}")).exits(2).says("--http2 does not apply to tcp://");
    load(format!("-H 'Transfer-Encoding: chunked' http://{address}/"))
        .exits(2)
        .says("no Transfer-Encoding");
}
