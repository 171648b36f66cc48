//! `redis://`, against a real server.

use corering_tests::RedisServer;

use crate::tool::Tool;

fn ask(server: &RedisServer, words: &str) -> String {
    let ran = Tool::new().run(&format!("redis-cli -s {} {words}", server.socket.display()));
    ran.exits(0).out.trim().to_owned()
}

#[test]
fn the_default_is_ping_which_the_server_counts_alike_and_no_password_is_kept() {
    let (server, tool) = (RedisServer::start_with(&["--requirepass", "hunter2"]), Tool::new());
    let url = format!("redis://:hunter2@{}", server.address);
    let (ran, saved) = tool.load(&format!("{url} -n 3000 -c 4 --pipeline 8"));
    ran.exits(0);
    assert_eq!(saved.outcomes(), [3000, 0, 0, 0, 0]);
    assert!(ask(&server, "-a hunter2 INFO commandstats").contains("cmdstat_ping:calls=3000,"));
    assert_eq!(ask(&server, "-a hunter2 DBSIZE"), "0");
    assert!(!(tool.read("run.json") + &ran.out + &ran.err).contains("hunter2"));
    let refused = tool.run(&format!("corering load redis://:hunter3@{} -n 5", server.address));
    assert!(refused.says("WRONGPASS").code != 0 && !format!("{refused:?}").contains("hunter3"));
}

#[test]
fn keys_follow_the_seed_and_quoted_words_stay_whole() {
    let (server, tool) = (RedisServer::start(), Tool::new());
    let keys = |database: u8, seed: u8| {
        let command = r#"--command 'SET "user {key}" "a\r\nb"' --keys 1000"#;
        let url = format!("{}/{database}?protocol=3", server.url());
        tool.load(&format!("'{url}' -n 50 -c 3 --seed {seed} {command}")).0.exits(0);
        ask(&server, &format!("-n {database} KEYS '*' | sort"))
    };
    let first = keys(1, 7);
    assert!(first.lines().count() > 40 && first == keys(2, 7) && first != keys(3, 8), "{first}");
    let key = first.lines().next().unwrap();
    assert_eq!(ask(&server, &format!("-n 1 GET '{key}'")), "a\r\nb");
}

#[test]
fn error_replies_are_failures_and_commands_take_turns() {
    let (server, tool) = (RedisServer::start(), Tool::new());
    ask(&server, "SET n 0");
    let commands = "--command 'INCR n' --command 'LLEN n'";
    let (ran, saved) = tool.load(&format!("{} -n 200 -c 2 {commands}", server.url()));
    ran.says("error WRONGTYPE").says("2: LLEN");
    assert_eq!(saved.outcomes(), [100, 100, 0, 0, 0]);
    assert_eq!(ask(&server, "GET n"), "100");
}

#[test]
fn a_command_that_cannot_be_a_load_is_refused_before_anything_is_sent() {
    let server = RedisServer::start();
    let url = server.url();
    for (arguments, cause) in [
        (format!("{url} --command 'subscribe news'"), "SUBSCRIBE"),
        (format!("{url} --command ''"), "needs a name"),
        (format!("{url} --command '\"GET a\"'"), "one word"),
        (format!("{url} --command 'GET \"a'"), "quote"),
        (format!("{url} --send PING"), "--send does not apply"),
        (format!("{url}?colour=red"), "unknown option \"colour\""),
        (format!("tcp://{} --command PING", server.address), "--command does not apply"),
    ] {
        Tool::new().run(&format!("corering load {arguments}")).exits(2).says(cause);
    }
    assert!(ask(&server, "INFO stats").contains("total_connections_received:1\r"));
}
