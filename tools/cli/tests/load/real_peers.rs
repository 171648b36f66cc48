//! Checks against other people's programs: nginx, wrk and the Java HdrHistogram library.

use std::net::{SocketAddr, TcpListener, TcpStream};

use corering_tests::{Authority, Certificate, Process, wait_until};

use crate::mock::HttpMock;
use crate::tool::Tool;

/// Starts nginx in the tool's folder. `settings` go on from the address in its `listen` line.
pub(crate) fn nginx(tool: &Tool, settings: &str) -> (Process, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"))
        .concat();
    tool.write(
        "nginx.conf",
        &format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ {temporary} log_format short '$status $bytes_sent'; access_log access.log short; keepalive_requests 50;
                 server {{ listen {address} {settings}; location /ok {{ return 200 hello; }} location /gone {{ return 410; }} }} }}"
        ),
    );
    let nginx = Process::start(&mut tool.shell("exec nginx -p . -e stderr -c nginx.conf"));
    wait_until("nginx listens", || TcpStream::connect(address).is_ok());
    (nginx, address)
}

#[test]
fn https_is_verified_against_the_given_authority_or_not_at_all() {
    let (tool, authority, stranger) = (Tool::new(), Authority::generate(), Authority::generate());
    let Certificate { cert_file, key_file } = authority.issue(&["localhost"]);
    let settings = format!("ssl; ssl_certificate {cert_file:?}; ssl_certificate_key {key_file:?}");
    let (_nginx, address) = nginx(&tool, &settings);
    let (by_name, by_address) =
        (format!("https://localhost:{}/ok", address.port()), format!("https://{address}/ok"));
    let trusting = format!("--cacert {:?}", authority.ca_file);
    tool.write("targets", &format!("GET {by_name}"));
    for options in [
        format!("{by_name} {trusting}"),
        format!("{by_name} {trusting} --pipeline 16"),
        format!("{by_address} --insecure --reconnect"),
        format!("--targets targets {trusting}"),
    ] {
        let (_, run) = tool.load(&format!("-c2 -n120 -T20 --expect-body hello {options}"));
        assert_eq!(run.outcomes(), [120, 0, 0, 0, 0], "{options}");
    }
    for (options, words) in [
        (by_name.clone(), "bad certificate"),
        (format!("{by_name} --cacert {:?}", stranger.ca_file), "bad certificate"),
        (format!("{by_address} {trusting}"), "not valid for name"),
        (format!("{by_name} --cacert absent.pem"), "absent.pem"),
        (format!("{by_name} --cacert targets"), "targets"),
        (format!("http://{address}/ok -k"), "only to https://"),
        (format!("tcp://{address} {trusting}"), "does not apply"),
    ] {
        let ran = tool.run(&format!("corering load -c1 -n1 -T20 {options}"));
        assert_ne!(ran.says(words).code, 0, "{options}");
    }
}

#[test]
fn counts_equal_the_access_log_of_nginx() {
    let tool = Tool::new();
    let (_nginx, address) = nginx(&tool, "");
    tool.write(
        "targets",
        &format!("GET http://{address}/ok\nHEAD http://{address}/ok\nGET http://{address}/gone"),
    );

    // nginx closes each connection after 50 requests, with others pipelined behind the last.
    for options in
        ["-d300ms", "-d300ms --pipeline 16", "-d300ms -R2k --arrivals poisson", "-n300 --reconnect"]
    {
        tool.write("access.log", "");
        let (_, run) = tool.load(&format!("--targets targets -T20 {options}"));
        let [ok, failed, 0, 0, _] = run.outcomes() else {
            panic!("{options}: {:?}", run.outcomes())
        };
        wait_until("the log is written", || {
            tool.read("access.log").lines().count() as u64 >= ok + failed
        });
        let log = tool.read("access.log");
        let count = |status| log.lines().filter(|line| line.starts_with(status)).count() as u64;
        let bytes: u64 = log.lines().map(|line| line[4..].parse::<u64>().unwrap()).sum();
        assert!(ok > 0);
        assert_eq!(
            (ok, failed, run.number("/bytes_read")),
            (count("200"), count("410"), bytes),
            "{options}"
        );
    }
}

#[test]
fn the_wrk_format_has_the_lines_that_wrk_prints() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    // Each line's words, with any figure and its unit as `#`.
    let shape = |command: &str| -> Vec<String> {
        let ran = tool.run(&format!("{command} -t1 -c2 -d1s --timeout 20s --latency {}", mock.url));
        let word =
            |word| if str::starts_with(word, |c: char| c.is_ascii_digit()) { "#" } else { word };
        ran.exits(0)
            .out
            .lines()
            .map(|line| line.split_whitespace().map(word).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    assert_eq!(shape("corering load --format wrk"), shape("wrk"));
}

const JAVA: &str = concat!(
    "java -cp /usr/share/java/hdrhistogram.jar ",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/load/Logs.java"
);

#[test]
fn java_reads_our_log_and_we_read_what_java_writes() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    let (_, run) = tool.load(&format!("-R300 -d1.5 {} --hlog ours.hlog", mock.url));
    let ran = tool.run(&format!("{JAVA} ours.hlog"));
    let figures = |name: &str| {
        let run = tool.saved(name);
        format!(
            "{} {} {} {}",
            run.latency("count"),
            run.latency("p50"),
            run.latency("p99"),
            run.latency("max")
        )
    };
    ran.exits(0).says(&format!(
        "read {} from {}",
        figures("run.json"),
        run.number("/started_unix_s")
    ));

    for (options, series) in [("", "untagged"), ("--tag slow", "slow")] {
        tool.run(&format!("corering report java.hlog {options} --out read.json"))
            .exits(0)
            .says("3 intervals");
        ran.says(&format!("{series} {}", figures("read.json")));
    }
    tool.run("corering report java.hlog --from 1 --to 2").says("1,000 samples in 1 interval");
    let compared = tool.run("corering compare java.hlog java.hgrm --format markdown");
    compared
        .says("| successes | 3,000 | 3,000 |")
        .says("| p50 | 1.50 ms | 1.50 ms |")
        .says("stores no unit");
}
