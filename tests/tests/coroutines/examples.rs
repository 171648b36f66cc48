use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::process::{Command, Stdio};

use corering_tests::{Process, blocking_client, example, numbered, wait_until};
use rustix::process::Signal;

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn tasks_interleave_and_the_cancelled_one_cleans_up() {
    let expected = "a is task 2, at step 1\nb is task 3, at step 1\na is task 2, at step 2\n\
                    b is task 3, at step 2\nthe sleeper cleans up\ntask 4: the task was cancelled\n";
    assert_eq!(output(&mut example("tasks")), expected);
}

#[test]
fn generator_streams_and_takes_answers() {
    let expected = "[0, 1, 1, 2, 3, 5, 8, 13]\nstart: Some(0)\nsend 5: Some(5)\nsend 7: Some(12)\n\
                    caught: start over\nthrow: Some(0)\nend: None\n";
    assert_eq!(output(&mut example("generator")), expected);
}

#[test]
fn read_lines_takes_a_path_or_redirected_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "one two\r\n\nthree").unwrap();
    assert_eq!(output(example("read_lines").arg(file.path())), "3 lines, 3 words\n");
    assert_eq!(output(example("read_lines").stdin(file.reopen().unwrap())), "3 lines, 3 words\n");
    assert_eq!(output(example("read_lines").stdin(Stdio::null())), "0 lines, 0 words\n");
    Process::start(example("read_lines").arg("/missing")).line("cannot open \"/missing\"");
}

#[test]
fn read_lines_reads_a_long_pipe_in_constant_memory() {
    let child = example("read_lines").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = format!("{}\n", "x".repeat(9999));
    (0..2500).for_each(|_| child.stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap());
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let mut fields = status.split_whitespace().skip_while(|&word| word != "RssAnon:");
    assert!(fields.nth(1).unwrap().parse::<u32>().unwrap() < 10_000, "{status}");
    assert_eq!(child.wait_with_output().unwrap().stdout, b"2500 lines, 2500 words\n");
}

fn start_kv() -> (Process, SocketAddr) {
    let server = Process::start(example("kv").args(["127.0.0.1:0", "3"]));
    let address = server.address();
    (server, address)
}

/// Sends `commands` on a new connection, in writes of `step` bytes, and returns all replies.
fn ask_in_steps(address: SocketAddr, commands: &str, step: usize) -> String {
    let (mut client, mut replies) = (blocking_client(address), String::new());
    commands.as_bytes().chunks(step).for_each(|part| client.write_all(part).unwrap());
    client.shutdown(Shutdown::Write).and(client.read_to_string(&mut replies)).unwrap();
    replies
}

fn ask(address: SocketAddr, commands: &str) -> String {
    ask_in_steps(address, commands, usize::MAX)
}

#[test]
fn kv_serves_libmemcached() {
    let ((mut server, address), folder) = (start_kv(), tempfile::tempdir().unwrap());
    for test in ["set", "set noreply", "get", "mget", "delete", "delete noreply"] {
        let (port, test) = (address.port().to_string(), format!("ascii {test}"));
        let arguments = ["-h", "127.0.0.1", "-p", &port, "-t", "30", "-a", "-T", &test];
        assert!(output(Command::new("memccapable").args(arguments)).contains("[pass]"));
    }
    let tool = |name| {
        let mut command = Command::new(name);
        command.current_dir(&folder).arg(format!("--servers={address}"));
        command
    };
    std::fs::write(folder.path().join("blob"), numbered(900_000)).unwrap();
    output(tool("memccp").arg("blob"));
    output(tool("memccat").args(["--file=copy", "blob"]));
    assert!(std::fs::read(folder.path().join("copy")).unwrap() == numbered(900_000));
    output(tool("memcrm").arg("blob"));
    assert!(!tool("memccat").arg("blob").output().unwrap().status.success());

    let _idle = blocking_client(address);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
}

#[test]
fn kv_answers_random_pipelines_in_order_however_they_are_split() {
    let ((_server, address), mut random) = (start_kv(), fastrand::Rng::with_seed(6));
    let mut model = std::collections::HashMap::new();
    for step in [usize::MAX, 7, 1] {
        let (mut commands, mut expected) = (String::new(), String::new());
        for number in 0..400 {
            let (key, len) = (random.u8(..20), [0, 3, 40, 1100][random.usize(..4)]);
            match random.u8(..4) {
                0 => {
                    let value = "\r\n".repeat(len);
                    commands += &format!("set {key} {number} 0 {}\r\n{value}\r\n", value.len());
                    model.insert(
                        key,
                        format!("VALUE {key} {number} {}\r\n{value}\r\n", value.len()),
                    );
                    expected += "STORED\r\n";
                }
                1 => {
                    commands += &format!("delete {key}\n");
                    expected += model.remove(&key).map_or("NOT_FOUND\r\n", |_| "DELETED\r\n");
                }
                _ => {
                    commands += &format!("get {key} {} {}\r\n", key + 1, key + 2);
                    expected.extend((key..key + 3).flat_map(|key| model.get(&key)).cloned());
                    expected += "END\r\n";
                }
            }
        }
        assert!(ask_in_steps(address, &commands, step) == expected);
    }
}

#[test]
fn kv_expires_values() {
    let (_server, address) = start_kv();
    let sets =
        [("soon", 1), ("never", 0), ("late", 3600), ("negative", -1), ("past", 1_000_000_000)]
            .map(|(key, expiry)| format!("set {key} 0 {expiry} 1 noreply\r\nx\r\n"));
    assert_eq!(ask(address, &(sets.concat() + "get negative past\r\n")), "END\r\n");
    wait_until("it has expired", || ask(address, "get soon\r\n") == "END\r\n");
    assert_eq!(ask(address, "get never late\r\n").matches("VALUE").count(), 2);
}

#[test]
fn kv_refuses_bad_commands_and_never_runs_a_refused_value() {
    let (_server, address) = start_kv();
    for (commands, replies) in [
        ("bogus\r\n\r\nget\r\nget a\r\n", "ERROR\r\nERROR\r\nERROR\r\nEND\r\n"),
        (&format!("get {}\r\n", "k".repeat(251)), "CLIENT_ERROR bad command line format\r\n"),
        ("set a 0 0 -1\r\nget a\r\n", "CLIENT_ERROR bad command line format\r\n"),
        ("set a 0 0 1\r\nxyz\r\n", "CLIENT_ERROR bad data chunk\r\n"),
        ("set a 0 0 2000000\r\nget a\r\n", "SERVER_ERROR object too large for cache\r\n"),
        (&"x".repeat(1 << 20), "CLIENT_ERROR line too long\r\n"),
    ] {
        assert_eq!(ask(address, commands), replies);
    }
}
