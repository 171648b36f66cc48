//! `corering backends`, on real servers.

use std::net::{TcpListener, TcpStream};

use corering_tests::{Process, wait_until};
use rustix::process::Signal;

use crate::tool::Tool;

const SHORT: &str = "corering backends -d200ms --warmup 50ms -c4 -T20 --dir out";

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Whether any process is at work in the tool's folder, as all that it starts are.
fn has_processes(tool: &Tool) -> bool {
    let folder = tool.path("").canonicalize().unwrap();
    let mut all = std::fs::read_dir("/proc").unwrap().flatten();
    all.any(|entry| entry.path().join("cwd").read_link().is_ok_and(|place| place == folder))
}

#[test]
fn the_built_in_server_is_measured_on_both_backends_in_turn() {
    let tool = Tool::new();
    let ran = tool.run(&format!("{SHORT} --rounds 2 --out run.json"));
    ran.exits(0)
        .says("At peak, io_uring")
        .says("At the shared rate, io_uring")
        .says("server CPU/request");
    let order: Vec<_> = ran
        .err
        .lines()
        .filter(|line| line.starts_with("peak"))
        .map(|line| line.contains("epoll"))
        .collect();
    assert_eq!(order, [true, false, false, true]);
    let [epoll, uring] = ["epoll", "uring"].map(|backend| {
        let run = tool.saved(&format!("out/latency/{backend}/round-002.json"));
        assert_eq!(run.0["server"]["backend_seen"], backend);
        assert!(run.number("/server/cpu_ns_per_request") > 0);
        assert!(tool.saved(&format!("run-{backend}.json")).outcomes()[0] > run.outcomes()[0]);
        run.0
    });
    assert_eq!(
        (&epoll["backend"], &epoll["settings"]["rate"]),
        (&uring["backend"], &uring["settings"]["rate"])
    );
    assert!(tool.read("out/report.html").contains("Latency by percentile"));
    assert!(!has_processes(&tool));
    tool.run("corering compare out/peak/epoll out/peak/uring").exits(0);
    tool.run(SHORT).exits(2).says("holds an earlier contest");
}

#[test]
fn a_users_server_may_start_late_and_in_the_background_and_none_of_it_is_left() {
    let (tool, address) = (Tool::new(), free_address());
    tool.write("start.sh", &format!("sleep 0.2; setsid sleep 600 & setsid corering serve --protocol tcp --listen {address} &"));
    tool.run(&format!("{SHORT} --rounds 1 -R100 --size 300 --url tcp://{address} -- sh start.sh"))
        .exits(0);
    let run = tool.saved("out/latency/uring/round-001.json");
    assert_eq!(
        (run.number("/requests/scheduled"), run.number("/bytes_read")),
        (20, 300 * run.outcomes()[0])
    );
    assert!(!has_processes(&tool));
}

#[test]
fn a_search_that_finds_no_peak_gives_no_verdict() {
    let (tool, address) = (Tool::new(), free_address());
    let server = format!("--url http://{address}/delay/50 -- corering serve --listen {address}");
    let ran = tool.run(&format!("{SHORT} --find-max 'p50<10ms' {server}"));
    ran.exits(3).says("no verdict. No rate");
}

#[test]
fn a_server_that_ignores_the_variable_gets_no_verdict_whatever_it_prints() {
    let (tool, address) = (Tool::new(), free_address());
    tool.write("start.sh", &format!("echo backend: $CORERING_BACKEND; corering serve --backend epoll --listen {address} > /dev/null"));
    let ran = tool.run(&format!("{SHORT} --url http://{address}/plaintext -- sh start.sh"));
    ran.exits(3).says("no verdict: the server uses epoll although CORERING_BACKEND is uring");
    tool.run("corering compare out/peak/epoll out/peak/uring").says("backend was not confirmed");
    assert!(!has_processes(&tool));
}

#[test]
fn a_server_that_cannot_be_the_one_measured_is_named() {
    let (tool, taken) = (Tool::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    tool.run(&format!("{SHORT} --url http://{} -- true", taken.local_addr().unwrap()))
        .exits(2)
        .says("is in use");
    tool.run(&format!("{SHORT} --url http://{} -- false", free_address()))
        .exits(3)
        .says("ended (exit status: 1) before it listened");
    tool.run(&format!("{SHORT} --url http://{} -- ./absent", free_address()))
        .exits(2)
        .says("cannot start ./absent");
}

#[test]
fn no_server_outlives_an_interrupted_or_killed_contest() {
    for signal in [Signal::INT, Signal::KILL] {
        let (tool, address) = (Tool::new(), free_address());
        let line = format!(
            "exec {SHORT} -d60 -R10 --url http://{address}/delay/100 -- corering serve --listen {address}"
        );
        let mut contest = Process::start(&mut tool.shell(&line));
        wait_until("the server listens", || TcpStream::connect(&address).is_ok());
        contest.signal(signal);
        assert_eq!(contest.wait().code(), (signal == Signal::INT).then_some(130));
        wait_until("nothing is left", || !has_processes(&tool));
    }
}

#[test]
fn a_machine_without_io_uring_is_told_so() {
    let line = format!(
        "env -u CORERING_BACKEND strace -f -o /dev/null -e inject=io_uring_setup:error=EPERM {SHORT}"
    );
    Tool::new().run(&line).exits(3).says("io_uring is not available here");
}
