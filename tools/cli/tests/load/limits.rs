//! The generator's own limits, and being interrupted.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use corering_tests::{Process, StalledListener, wait_until};
use rustix::process::Signal;

use crate::mock::{self, Answer, HttpMock, OK};
use crate::tool::Tool;

#[test]
fn a_low_descriptor_limit_is_raised_or_named_before_the_run() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    tool.run(&format!("ulimit -n 64; corering load -c100 {}", mock.url))
        .exits(2)
        .says("the hard limit is 64");
    assert_eq!(mock.connections(), 0);
    tool.run(&format!(
        "ulimit -Sn 64; corering load -c100 -n200 -T20 {} --require 'errors<=0'",
        mock.url
    ))
    .exits(0);
}

#[test]
fn running_out_of_local_ports_is_named_as_the_clients_limit() {
    let tool = Tool::new();
    tool.write(
        "inside.sh",
        "ip link set lo up && echo 40000 40003 > /proc/sys/net/ipv4/ip_local_port_range || exit 9
         corering serve --listen 127.0.0.1:8080 --workers 1 > server.log & server=$!
         until grep -q listening server.log; do sleep 0.05; done
         corering load -c8 -d500ms http://127.0.0.1:8080/plaintext --require 'errors<=0'; code=$?
         kill $server; exit $code",
    );
    let ran = tool.run("unshare --map-root-user --net sh inside.sh");
    ran.exits(3).says("The generator was the limit: it ran out of local ports");
}

#[test]
fn a_server_that_cannot_be_reached_gets_one_line() {
    let stalled = StalledListener::bind("127.0.0.1:0".parse().unwrap());
    let ran = Tool::new().run(&format!("corering load -T200ms http://{}/", stalled.address));
    assert_eq!(
        ran.exits(3).err,
        format!("corering: cannot connect to {}: no answer within 200 ms\n", stalled.address)
    );
}

#[test]
fn ctrl_c_leaves_valid_files_marked_as_interrupted() {
    let (tool, mock) = (
        Tool::new(),
        HttpMock::start(|number, _| if number == 5 { Answer::Nothing } else { Answer::Send(OK) }),
    );
    let line = format!(
        "exec corering load -d60 -T60 -R100 {} --out run.json --hlog run.hlog --html run.html",
        mock.url
    );
    let mut load = Process::start(&mut tool.shell(&line));
    load.line("   2 s ");
    load.signal(Signal::INT);
    assert_eq!(load.wait().code(), Some(130));
    let run = tool.saved("run.json");
    let [ok, _, _, unfinished, _] = run.outcomes();
    assert!(
        run.0["interrupted"] == true
            && ok > 100
            && unfinished >= 1
            && run.number("/duration_s") < 30
    );
    assert!(tool.read("run.html").contains("was interrupted"));
    tool.run("corering report run.hlog").exits(0);
    tool.run("corering report run.json --require 'p50<9s'").exits(3).says("interrupted");
}

#[test]
fn a_generator_short_of_cpu_says_so_and_spoils_comparisons() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    let line = |name| {
        format!(
            "exec corering load -R200 -d2 -T20 {} --require 'p99<200ms' --out {name}.json",
            mock.url
        )
    };
    let mut load = Process::start(&mut tool.shell(&line("starved")));
    wait_until("the run is under way", || mock.count() > 10);
    load.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(1));
    load.signal(Signal::CONT);
    load.line("The generator was the limit: it was short of CPU");
    assert_eq!(load.wait().code(), Some(3), "the missed goal is not the server's fault");
    assert!(tool.saved("starved.json").number("/lag_ns/p90") > 500_000_000);
    tool.run(&line("normal"));
    tool.run("corering compare normal.json starved.json --require 'p99<+10%'")
        .exits(3)
        .says("inconclusive: the generator was the limit");
}

#[test]
fn threads_are_unpinned_unless_cpus_are_given() {
    let allowed = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = allowed.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let cpu = corering::workers::allowed_cpus()[0].to_string();
    for (option, expected) in [(String::new(), allowed.trim()), (format!("--cpus {cpu}"), &cpu)] {
        let (tool, mock) = (Tool::new(), HttpMock::healthy());
        let load = Process::start(
            &mut tool.shell(&format!("exec corering load -t2 -R100 -d60 {option} {}", mock.url)),
        );
        wait_until("the run is under way", || mock.count() > 0);
        let masks = load.of_threads("status", "Cpus_allowed_list:");
        assert!(masks.len() >= 3 && masks.iter().all(|mask| mask == expected), "{masks:?}");
    }
}

#[test]
fn memory_is_flat_from_100_000_to_10_million_requests() {
    let answered = Arc::new(AtomicUsize::new(0));
    let counter = answered.clone();
    let echo = mock::tcp(move |mut stream| {
        let mut buffer = [0; 4096];
        while let count @ 1.. = stream.read(&mut buffer)? {
            stream.write_all(&buffer[..count])?;
            counter.fetch_add(count, Ordering::Relaxed);
        }
        Ok(())
    });
    let tool = Tool::new();
    let load = Process::start(&mut tool.shell(&format!(
        "exec corering load tcp://{echo} -c2 -t1 --size 1 --pipeline 2k -T20 -d10m"
    )));
    let resident_at = |count: usize| {
        (1..=100).for_each(|step| {
            wait_until("more are answered", || {
                answered.load(Ordering::Relaxed) >= count / 100 * step
            })
        });
        load.resident_bytes()
    };
    let (early, late) = (resident_at(100_000), resident_at(10_000_000));
    assert!(late < early + 5_000_000, "from {early} to {late} bytes: half a byte a request");
}
