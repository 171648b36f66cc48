//! wrk's command lines, and bad input.

use crate::mock::HttpMock;
use crate::tool::Tool;

#[test]
fn wrk_and_wrk2_command_lines_work() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    let (ran, run) =
        tool.load(&format!("-t2 -c0.004k {} -d1 -R0.1k -L --timeout 1M --format wrk", mock.url));
    let settings = ["threads", "connections", "duration_s", "rate/to", "timeout_s"];
    assert_eq!(settings.map(|name| run.number(&format!("/settings/{name}"))), [2, 4, 1, 100, 60]);
    ran.says("2 threads and 4 connections").says(" 99.000% ").says("Detailed Percentile spectrum");
    // What wrk2 prints can be compared as it is.
    tool.write("wrk2.txt", &ran.out);
    tool.run("corering compare wrk2.txt run.json").exits(0).says("p99");
}

#[test]
fn bad_input_gets_one_line_that_names_the_cause() {
    let (tool, mock) = (Tool::new(), HttpMock::healthy());
    tool.write("targets", &format!("GET {}\n\nGET nowhere", mock.url));
    tool.write("other.json", "{\"rps\": 5}");
    tool.write("cut.json", "{\"format\": \"corering-run\",\n");
    tool.write("newer.json", "{\"format\": \"corering-run\", \"version\": 2}");
    tool.write("logged.json", "   1 s   40/s\n{\"format\": \"corering-run\"}");
    tool.write("bad.hlog", "#[StartTime: 1.0 (seconds since epoch)]\n0.0,1.0,1.0,HISTFAAA");
    for (arguments, cause) in [
        ("load", "<URL>"),
        ("load 127.0.0.1:1", "no scheme"),
        ("load ftp://127.0.0.1:1", "ftp:// is not supported"),
        ("load tcp://127.0.0.1", "needs a port"),
        ("load URL -s post.lua", "use --method, --body and -H"),
        ("load URL --conections 4", "--connections"),
        ("load URL -d soon", "'soon' is not a time"),
        ("load URL -R0", "a rate is from"),
        ("load URL -t4 -c2", "4 threads are too many"),
        ("load URL -H NoColon", "no colon"),
        ("load URL -H \"$(printf 'A: b\\r\\nC: d')\"", "bad header 'A'"),
        ("load URL --body @absent", "absent: No such file"),
        ("load URL --size 9", "--size does not apply to http://"),
        ("load URL --require 'p99<5'", "needs a unit"),
        ("load URL --require 'p99<+5%'", "corering compare"),
        ("load URL --shard 3/2", "not a shard"),
        ("load URL --start-at 5", "passed"),
        ("load URL --cpus 1000", "CPU 1000"),
        ("load URL --out absent/run.json", "cannot write absent/run.json"),
        ("load URL --html .", "is a directory"),
        ("load --targets targets", "targets: line 3"),
        ("report absent.json", "absent.json: No such file"),
        ("report other.json", "not a run"),
        ("report cut.json", "line 2"),
        ("report newer.json", "run format 2"),
        ("report logged.json", "other text comes before"),
        ("report bad.hlog", "bad.hlog: line 2"),
        ("compare targets targets", "not a run file"),
        ("backends -- true", "--url"),
    ] {
        let ran = tool.run(&format!("corering {}", arguments.replace("URL", &mock.url)));
        assert_eq!(
            (ran.exits(2).says(cause).err.lines().count(), ran.out.len()),
            (1, 0),
            "{ran:?}"
        );
    }
    assert_eq!(mock.connections(), 0, "each is refused before the run");
}
