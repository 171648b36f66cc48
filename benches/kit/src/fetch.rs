//! The workload of the HTTP clients: `PROGRAM URL TASKS BYTES`, where each reply has `BYTES` bytes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::{Round, argument};

/// What every client sends besides `Host`, as corering's does by default.
pub const HEADERS: [(&str, &str); 3] =
    [("user-agent", "corering/0.1.0"), ("accept", "*/*"), ("accept-encoding", "gzip")];

/// Requests between two readings of the clock.
const BATCH: u64 = 16;

/// One round, which the tasks of a thread share.
pub struct Fetches {
    /// What to ask for.
    pub url: String,
    /// How many tasks ask.
    pub tasks: usize,
    reply_bytes: usize,
    replies: Cell<u64>,
    round: RefCell<Option<Round>>,
}

impl Fetches {
    /// Reads the command line, and begins the warm-up.
    pub fn begin() -> Rc<Self> {
        Rc::new(Self {
            url: argument(1, "a URL"),
            tasks: argument(2, "a number of tasks"),
            reply_bytes: argument(3, "the size of a reply"),
            replies: 0.into(),
            round: Some(Round::begin()).into(),
        })
    }

    /// Checks and counts a reply, and says whether to ask again.
    pub fn count(&self, status: u16, body: &[u8]) -> bool {
        assert_eq!((status, body.len()), (200, self.reply_bytes));
        self.replies.set(self.replies.get() + 1);
        let mut round = self.round.borrow_mut();
        round.take_if(|round| self.replies.get().is_multiple_of(BATCH) && !round.count(BATCH));
        round.is_some()
    }
}
