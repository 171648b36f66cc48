//! The tests that run against both servers.

mod cancelling;
mod login;
mod pooling;
mod statements;
mod transactions;
mod values;

use corering::mysql::Client;
use corering_tests::MySqlServer;

pub(crate) fn server() -> &'static MySqlServer {
    MySqlServer::shared(crate::FLAVOR)
}

/// Runs `test` with a pool of one on a new database, and that database's URL.
pub(crate) fn with_database(name: &str, test: impl AsyncFnOnce(Client, String)) {
    let server = server();
    corering_tests::run(async {
        let url = server.database(name).await;
        test(client(&url, "pool_size=1"), url).await;
    });
}

pub(crate) fn client(url: &str, options: &str) -> Client {
    Client::new(&format!("{url}?{options}")).unwrap()
}

pub(crate) async fn sql(db: &Client, text: &str) {
    db.text(text).execute().await.unwrap_or_else(|error| panic!("{text}: {error}"));
}

async fn connection_id(db: &Client) -> u64 {
    db.text("SELECT CONNECTION_ID()").one().await.unwrap()
}

/// Makes the table `digits`, whose column `d` holds 0 to 9. Joining it to itself gives many rows.
async fn create_digits(db: &Client) {
    sql(db, "CREATE TABLE digits (d INT PRIMARY KEY)").await;
    sql(db, "INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)").await;
}

/// A query of `digits` for 10 to the power of `exponent` rows, each a digit and 100 characters.
fn many_rows(exponent: usize) -> String {
    let tables: Vec<_> = (0..exponent).map(|index| format!("digits t{index}")).collect();
    format!("SELECT t0.d, REPEAT('x', 100) FROM {}", tables.join(", "))
}
