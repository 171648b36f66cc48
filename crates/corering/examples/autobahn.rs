//! An echo server and an echo client for the Autobahn suite. `tools/autobahn` runs them.
//!
//! `autobahn server ADDRESS`, or `autobahn client ws://ADDRESS` against the suite's server.

use std::io;

use corering::Server;
use corering::http::websocket::{Acceptor, Connector, Error, WebSocket};
use corering::http::{Request, Router};

fn main() -> io::Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [role, address] if role == "server" => serve(address),
        [role, url] if role == "client" => corering::block_on(run_cases(url)),
        _ => Err(io::Error::other("give `server ADDRESS` or `client ws://ADDRESS`")),
    }
}

async fn echo(mut socket: WebSocket) -> Result<(), Error> {
    while let Some(message) = socket.recv().await? {
        socket.send(message).await?;
    }
    Ok(())
}

fn serve(address: &str) -> io::Result<()> {
    Server::bind(address).workers(1).serve(async || {
        let acceptor = Acceptor::new().compression();
        Ok(Router::new().get("/", async move |request: Request| {
            acceptor.accept(&request, async |socket| Ok(echo(socket).await?))
        }))
    })
}

async fn run_cases(url: &str) -> io::Result<()> {
    let connector = Connector::new().compression();
    let count = connector.connect(format!("{url}/getCaseCount")).await?.recv().await?;
    let count = count.and_then(|count| count.text()?.parse().ok());
    for case in 1..=count.ok_or_else(|| io::Error::other("the suite gave no count"))? {
        let socket = connector.connect(format!("{url}/runCase?case={case}&agent=corering")).await?;
        // Many cases break the protocol on purpose. The suite judges how that was answered.
        let _ = echo(socket).await;
    }
    // The suite notes a result when its connection has closed, which the last may not have yet.
    corering::time::sleep(std::time::Duration::from_secs(1)).await;
    Ok(echo(connector.connect(format!("{url}/updateReports?agent=corering")).await?).await?)
}
