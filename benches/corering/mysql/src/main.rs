//! The MySQL workloads on corering, with a connection for each task.

use std::rc::Rc;

use bench_kit::mysql::*;
use corering::mysql::{Client, Result, Rows};

async fn check_rows(mut rows: Rows<'_>, first: u64, count: u64) -> Result<u64> {
    let mut next = first;
    while let Some(row) = rows.next().await? {
        check_row(next, row.read()?);
        next += 1;
    }
    assert_eq!(next - first, count);
    Ok(count)
}

async fn work(db: Client, workload: String, round: Rc<SharedRound>) -> Result<()> {
    let (large, mut done) = (vec![b'x'; LARGE_BYTES], 0);
    while let Some(id) = round.count(done) {
        done = match workload.as_str() {
            "point" => check_rows(db.query(POINT, (id,)).rows().await?, id, 1).await?,
            "rows" => check_rows(db.query(ALL, ()).rows().await?, 0, ROWS).await?,
            "text-rows" => check_rows(db.text(ALL).rows().await?, 0, ROWS).await?,
            "read" => {
                let mut rows = db.query(READ_LARGE, ()).rows().await?;
                check_large(rows.next().await?.expect("a row").get(0)?);
                assert!(rows.next().await?.is_none());
                1
            }
            "write" => {
                assert_eq!(db.query(WRITE_LARGE, (&large,)).one::<usize>().await?, LARGE_BYTES);
                1
            }
            other => panic!("no workload is called {other}"),
        };
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    let (workload, url, tasks) = arguments();
    corering::block_on(async {
        let db = Client::new(&format!("{url}?pool_size={tasks}"))?;
        db.text("DO 1").execute().await?;
        let round = Rc::new(SharedRound::begin());
        let start = |_| corering::spawn(work(db.clone(), workload.clone(), round.clone()));
        for task in (0..tasks).map(start).collect::<Vec<_>>() {
            task.await??;
        }
        Ok(())
    })
}
