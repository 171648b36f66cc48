//! The MySQL workloads on mysql_async, with a connection for each task.

use std::rc::Rc;

use bench_kit::mysql::*;
use mysql_async::prelude::*;
use mysql_async::{OptsBuilder, Pool, PoolConstraints, PoolOpts, QueryResult, Result, Row, Value};

fn bytes(row: &Row, index: usize) -> &[u8] {
    let Value::Bytes(bytes) = &row[index] else { panic!("column {index} has no bytes") };
    bytes
}

/// Borrows from the row, which is faster than its conversion to a tuple.
fn fields(row: &Row) -> (i32, i32, &str) {
    let text = |index| str::from_utf8(bytes(row, index)).expect("UTF-8");
    let number = |index| match row[index] {
        Value::Int(number) => number.try_into().expect("an i32"),
        _ => text(index).parse().expect("a number"),
    };
    (number(0), number(1), text(2))
}

async fn check_rows(
    mut rows: QueryResult<'_, '_, impl Protocol>,
    first: u64,
    count: u64,
) -> Result<u64> {
    let mut next = first;
    while let Some(row) = rows.next().await? {
        check_row(next, fields(&row));
        next += 1;
    }
    assert_eq!(next - first, count);
    Ok(count)
}

async fn work(pool: Pool, workload: String, round: Rc<SharedRound>) -> Result<()> {
    let (large, mut done) = (vec![b'x'; LARGE_BYTES], 0);
    while let Some(id) = round.count(done) {
        let mut db = pool.get_conn().await?;
        done = match workload.as_str() {
            "point" => check_rows(db.exec_iter(POINT, (id,)).await?, id, 1).await?,
            "rows" => check_rows(db.exec_iter(ALL, ()).await?, 0, ROWS).await?,
            "text-rows" => check_rows(db.query_iter(ALL).await?, 0, ROWS).await?,
            "read" => {
                check_large(bytes(&db.exec_first(READ_LARGE, ()).await?.expect("a row"), 0));
                1
            }
            "write" => {
                assert_eq!(db.exec_first(WRITE_LARGE, (&large[..],)).await?, Some(LARGE_BYTES));
                1
            }
            other => panic!("no workload is called {other}"),
        };
    }
    Ok(())
}

fn main() -> Result<()> {
    let (workload, url, tasks) = arguments();
    // By default it resets a connection after each use, which would cost two more round trips.
    let limits = PoolOpts::new()
        .with_constraints(PoolConstraints::new(tasks, tasks).expect("a size"))
        .with_reset_connection(false);
    let options = OptsBuilder::from_opts(url.as_str()).prefer_socket(false).pool_opts(limits);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let pool = Pool::new(options);
        pool.get_conn().await?.query_drop("DO 1").await?;
        let round = Rc::new(SharedRound::begin());
        let start =
            |_| tokio::task::spawn_local(work(pool.clone(), workload.clone(), round.clone()));
        for task in (0..tasks).map(start).collect::<Vec<_>>() {
            task.await.expect("no task panics")?;
        }
        pool.disconnect().await
    })
}
