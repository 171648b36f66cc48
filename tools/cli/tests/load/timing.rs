//! Stalls, pauses and schedules: the cases in which load testers flatter a server.

use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use crate::mock::{Answer, HttpMock, OK};
use crate::tool::{MS, Tool};

#[test]
fn stalled_requests_are_counted_and_raise_p99_to_the_timeout() {
    let mock = HttpMock::start(
        |number, _| if number % 20 == 7 { Answer::Nothing } else { Answer::Send(OK) },
    );
    let (_, run) = Tool::new().load(&format!("-n200 -c20 -T1 {}", mock.url));
    let [ok, 0, timed_out, 0, 0] = run.outcomes() else { panic!("{:?}", run.outcomes()) };
    assert!(timed_out >= 10 && ok > 100 && ok + timed_out == 200);
    assert!(run.latency("p99") >= 1000 * MS);
}

#[test]
fn a_silent_server_gives_timeouts_and_a_failing_exit() {
    let mock = HttpMock::start(|_, _| Answer::Nothing);
    let (ran, run) = Tool::new().load(&format!("-d200ms -c4 -T1 {} --require 'p99<5s'", mock.url));
    ran.exits(3).says("No request succeeded");
    assert_eq!(run.outcomes(), [0, 0, 4, 0, 0]);
    assert!(run.latency("min") >= 999 * MS);
}

#[test]
fn a_timeout_does_not_fail_the_requests_pipelined_behind_it() {
    let mock = HttpMock::start(|number, _| Answer::After(if number == 0 { 1950 } else { 0 }, OK));
    let (_, run) = Tool::new().load(&format!("-n2 -R1 -c1 --pipeline 2 -T1.5 {}", mock.url));
    assert_eq!(run.outcomes(), [1, 0, 1, 0, 0]);
    assert_eq!(run.number("/stray"), 1, "the late reply is not taken for the next request's");
}

#[test]
fn a_pause_shows_in_every_request_that_was_due_meanwhile() {
    let resumes = OnceLock::new();
    let mock = HttpMock::start(move |number, _| {
        if number >= 400 {
            let moment = *resumes.get_or_init(|| Instant::now() + Duration::from_secs(1));
            std::thread::sleep(moment.saturating_duration_since(Instant::now()));
        }
        Answer::Send(OK)
    });
    let (_, run) = Tool::new().load(&format!("-R200 -d5 -c2 -T20 {}", mock.url));
    // A fifth of the requests waited, evenly from nothing to a second.
    assert!(
        run.latency("p90") >= 450 * MS && run.latency("p99") >= 900 * MS,
        "{}",
        run.0["latency_ns"]
    );
    assert!(run.number("/service_ns/p99") < 450 * MS, "only two requests were in the server");
    assert_eq!(run.number("/requests/scheduled"), 1000);
}

#[test]
fn too_few_connections_give_the_true_rate_and_the_number_needed() {
    let mock = HttpMock::start(|_, _| Answer::After(10, OK));
    let (ran, run) = Tool::new().load(&format!("-R1000 -d1 -c1 {}", mock.url));
    ran.says("1,000/s needs at least");
    assert!((10..=100).contains(&run.number("/rate")));
    assert!(run.number("/connections_needed") >= 10);
    let [ok, .., unsent] = run.outcomes();
    assert_eq!((ok, ok + unsent), (mock.count(), 1000));
    assert!(run.latency("p50") >= 400 * MS, "those never sent are in the histogram");
}

#[test]
fn the_outcomes_add_up_and_match_the_servers_own_count() {
    let mock = HttpMock::start(|number, _| match number % 10 {
        1 => Answer::Reset,
        2 => Answer::Nothing,
        _ => Answer::Send(OK),
    });
    let (_, run) = Tool::new().load(&format!("-R400 -d1 -c4 -T1 {}", mock.url));
    let [ok, failed, timed_out, 0, unsent] = run.outcomes() else { panic!("unfinished requests") };
    assert!(ok.min(failed).min(timed_out).min(unsent) > 0, "{:?}", run.outcomes());
    assert_eq!((ok + failed + timed_out, run.number("/requests/scheduled")), (mock.count(), 400));
}

#[test]
fn arrival_gaps_look_alike_with_10_and_with_1000_connections() {
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: most, maximum: most },
    )
    .unwrap();
    for connections in [10, 1000] {
        let mock = HttpMock::healthy();
        Tool::new().load(&format!("-R40 -n60 -T20 -c{connections} {}", mock.url));
        let mut gaps: Vec<_> = mock.arrivals().windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort();
        // A schedule for each connection would send in bursts, with a median gap near zero.
        assert!((12..50).contains(&gaps[gaps.len() / 2].as_millis()), "{connections}: {gaps:?}");
        corering_tests::wait_until("all have connected", || mock.connections() == connections);
    }
}

#[test]
fn the_warmup_is_sent_but_not_recorded() {
    let mock = HttpMock::healthy();
    let (ran, run) = Tool::new().load(&format!("-R50 -n60 --warmup 1 {}", mock.url));
    assert_eq!(run.outcomes(), [60, 0, 0, 0, 0]);
    assert!(run.number("/warmup_requests") > 0);
    assert_eq!(mock.count(), 60 + run.number("/warmup_requests"));
    assert!(ran.err.contains("   1 s ") && !ran.err.contains(['\r', '\x1b']), "{:?}", ran.err);
}

#[test]
fn goals_decide_the_exit_code() {
    let (tool, mock) = (Tool::new(), HttpMock::start(|_, _| Answer::After(200, OK)));
    tool.load(&format!("-n4 -T20 {} --require 'p99<20s' --require 'errors<0.1%'", mock.url))
        .0
        .exits(0)
        .says("met");
    tool.load(&format!("-n4 -T20 {} --require 'p50<5ms'", mock.url))
        .0
        .exits(1)
        .says("p50<5ms MISSED");
}

#[test]
fn find_max_stops_at_what_the_server_can_do() {
    // Two connections and 20 ms a reply make at most 100/s, and a short run allows a tenth more.
    let mock = HttpMock::start(|_, _| Answer::After(20, OK));
    let (ran, run) =
        Tool::new().load(&format!("-c2 -t1 -d500ms -R160 --find-max 'p99<300ms' {}", mock.url));
    ran.exits(0).says("The highest rate with p99<300ms and errors<1% is");
    assert!(run.number("/settings/rate/to") <= 111 && run.latency("p99") < 300 * MS, "{ran:#?}");
}

#[test]
fn shards_start_together_and_merge_into_the_whole_load() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    let start = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() + 4;
    let shard = |index| {
        format!(
            "corering load -R90 -n90 -T20 --shard {index}/3 --start-at {start} --out {index}.json {}{{seq}} &",
            mock.url
        )
    };
    tool.run(&format!("{} {} {} wait", shard(0), shard(1), shard(2)));
    assert!(
        (0..3).all(
            |index| tool.saved(&format!("{index}.json")).number("/started_unix_s") + 1 >= start
        )
    );
    let mut requests = mock.requests();
    requests.sort();
    requests.dedup();
    assert_eq!((requests.len(), mock.connections()), (90, 10));

    tool.run("corering report 0.json 1.json 2.json --out all.json").exits(0);
    assert_eq!(tool.saved("all.json").outcomes(), [90, 0, 0, 0, 0]);
    tool.run("corering report 0.json 2.json --require 'p99<30s'")
        .exits(3)
        .says("missing shard 1/3");
    tool.run("corering report 0.json 1.json 1.json").exits(2).says("shard 1/3 is repeated");
}
