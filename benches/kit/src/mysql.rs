//! The statements of the MySQL cases, and the checks of their results. `support/mariadb` makes
//! the tables.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;

use crate::{Round, argument};

/// The rows of the table.
pub const ROWS: u64 = 100_000;
/// The length of the large value.
pub const LARGE_BYTES: usize = 1 << 20;
/// Gives every row.
pub const ALL: &str = "SELECT id, number, name FROM items";
/// Gives the row with an id.
pub const POINT: &str = "SELECT id, number, name FROM items WHERE id = ?";
/// Gives the large value.
pub const READ_LARGE: &str = "SELECT body FROM blobs";
/// Takes a large value, and gives its length.
pub const WRITE_LARGE: &str = "SELECT LENGTH(?)";

/// The workload, the server's URL and the number of tasks, from the command line.
pub fn arguments() -> (String, String, usize) {
    let address: SocketAddr = argument(2, "the server's address");
    let workload = argument(1, "rows, text-rows, point, read or write");
    (workload, format!("mysql://root@{address}/bench"), argument(3, "the number of tasks"))
}

/// Panics unless this is the row with the id `wanted`.
#[inline]
pub fn check_row(wanted: u64, (id, number, name): (i32, i32, &str)) {
    let last = name.as_bytes().get(31).copied();
    assert!(id as u64 == wanted && number == id * 7 && last == Some(b'0' + (id % 10) as u8));
}

/// Panics unless this looks like the large value.
pub fn check_large(bytes: &[u8]) {
    assert!(bytes.len() == LARGE_BYTES && bytes.iter().step_by(4093).all(|&byte| byte == b'x'));
}

/// A round that the tasks of one thread share.
pub struct SharedRound {
    round: RefCell<Option<Round>>,
    turns: Cell<u64>,
}

impl SharedRound {
    /// Begins the warm-up.
    pub fn begin() -> Self {
        Self { round: Some(Round::begin()).into(), turns: 0.into() }
    }

    /// Counts finished operations. Until the round ends, it gives an id to ask for next.
    pub fn count(&self, operations: u64) -> Option<u64> {
        let mut round = self.round.borrow_mut();
        round.take_if(|round| !round.count(operations));
        self.turns.set(self.turns.get() + 1);
        round.as_ref().map(|_| self.turns.get() * 7919 % ROWS)
    }
}
