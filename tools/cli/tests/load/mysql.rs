//! Load on a real MariaDB.

use corering::mysql::Client;
use corering_tests::{Flavor, MySqlServer, run};

use crate::tool::Tool;

#[test]
fn seeded_parameters_reach_the_server_once_each() {
    let server = MySqlServer::shared(Flavor::MariaDb);
    let url = run(server.database("seeded"));
    let db = Client::new(&url).unwrap();
    run(db.text("CREATE TABLE t (round INT, n INT, k INT, word TEXT)").execute()).unwrap();
    let tool = Tool::new();
    for (round, seed) in [(0, 1), (1, 1), (2, 2)] {
        let query = format!("--query 'INSERT INTO t VALUES ({round}, ?, ?, ?)'");
        let params = "--param {seq} --param {key} --param \"'00{text:3}'\"";
        let (ran, saved) =
            tool.load(&format!("-c4 -n100 --seed {seed} --keys 50 {query} {params} {url}"));
        ran.exits(0);
        assert_eq!(saved.outcomes(), [100, 0, 0, 0, 0]);
        assert!(![ran.out, ran.err, tool.read("run.json")].concat().contains("p%40ss"));
    }
    let rows = |round: u8| {
        let select = db.query("SELECT k, word FROM t WHERE round = ? ORDER BY n", (round,));
        run(select.all::<(u8, String)>()).unwrap()
    };
    assert!(rows(0).len() == 100 && rows(0) == rows(1) && rows(0) != rows(2));
    assert!(
        rows(0).iter().all(|(key, word)| *key < 50 && word.len() == 5 && word.starts_with("00"))
    );
}

#[test]
fn the_default_query_succeeds_and_errors_are_failures() {
    let url = MySqlServer::shared(Flavor::MariaDb).url("mysql");
    let tool = Tool::new();
    assert_eq!(tool.load(&format!("-c2 -n50 {url}")).1.outcomes(), [50, 0, 0, 0, 0]);

    let odd_ones_fail = "--query 'SELECT (SELECT seq FROM seq_0_to_1 WHERE seq <= {seq} % 2)'";
    let (ran, saved) = tool.load(&format!("-c2 -n50 {odd_ones_fail} {url}"));
    ran.says("error 1242").says("Subquery returns more than 1 row");
    assert_eq!(saved.outcomes(), [25, 25, 0, 0, 0]);

    let ran = tool.run(&format!("corering load -n5 {}", url.replace("p%40ss", "hunter2")));
    assert_ne!(ran.says("Access denied").code, 0);
    assert!(!format!("{ran:?}").contains("hunter2"));
    tool.run(&format!("corering load {url}?pool_sise=1")).exits(2).says("pool_sise");
    tool.run(&format!("corering load --pipeline 2 {url}")).exits(2).says("pipeline");
    tool.run("corering load --query 'SELECT 1' http://127.0.0.1:1/")
        .exits(2)
        .says("--query does not apply");
}
