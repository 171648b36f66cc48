//! A generator used as a stream, and one that is sent values and thrown an error.

use corering::block_on;
use corering::future::{StreamExt, TryStreamExt};
use corering::generator::{Generator, Thrown};

fn fibonacci() -> Generator<'static, u64> {
    Generator::new(async |yielder| {
        let (mut this, mut next) = (0, 1);
        loop {
            yielder.yield_(this).await?;
            (this, next) = (next, this + next);
        }
    })
}

/// Yields the sum of what it has been sent. An error starts it over.
fn running_total() -> Generator<'static, u64, u64> {
    Generator::new(async |yielder| {
        let mut total = 0;
        loop {
            match yielder.yield_(total).await {
                Ok(Some(amount)) => total += amount,
                Ok(None) => return Ok(()),
                Err(error) => {
                    println!("caught: {error}");
                    total = 0;
                }
            }
        }
    })
}

fn main() -> Result<(), Thrown> {
    block_on(async {
        let numbers: Vec<u64> = fibonacci().take(8).try_collect().await?;
        println!("{numbers:?}");

        let mut total = running_total();
        println!("start: {:?}", total.next().await.transpose()?);
        println!("send 5: {:?}", total.send(5).await.transpose()?);
        println!("send 7: {:?}", total.send(7).await.transpose()?);
        println!("throw: {:?}", total.throw("start over").await.transpose()?);
        println!("end: {:?}", total.next().await.transpose()?);
        Ok(())
    })
}
