//! The commands that one connection has for one worker. A call for each would cost more than the
//! look-up itself, so they travel together, in buffers that come back to be used again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crate::store::{Item, Store};

/// Copying a short value is cheaper than counting a reference from another core.
const MAX_COPIED_BYTES: usize = 1024;

pub(crate) enum Action {
    Get,
    Set { item: Item, quiet: bool },
    Delete { quiet: bool },
}

enum Answer {
    /// This many bytes of `copies`.
    Copied(usize),
    Shared(Arc<[u8]>),
}

#[derive(Default)]
pub(crate) struct Batch {
    /// Each with the length of its key in `keys`.
    actions: Vec<(Action, usize)>,
    keys: Vec<u8>,
    answers: VecDeque<Answer>,
    copies: Vec<u8>,
    /// How much of `copies` has been given out.
    given: usize,
}

impl Batch {
    pub(crate) fn push(&mut self, key: &[u8], action: Action) {
        self.keys.extend_from_slice(key);
        self.actions.push((action, key.len()));
    }

    pub(crate) fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    /// Turns each action into an answer.
    pub(crate) fn run(mut self, store: &mut Store, now: Instant) -> Batch {
        let mut keys = &self.keys[..];
        self.copies.clear();
        self.given = 0;
        for (action, len) in self.actions.drain(..) {
            let key;
            (key, keys) = keys.split_at(len);
            let (reply, quiet) = match action {
                Action::Get => match store.get(key, now) {
                    Some(reply) if reply.len() > MAX_COPIED_BYTES => {
                        self.answers.push_back(Answer::Shared(reply.clone()));
                        continue;
                    }
                    reply => (reply.map_or(&[][..], |reply| reply), false),
                },
                Action::Set { item, quiet } => (store.set(key, item, now).as_bytes(), quiet),
                Action::Delete { quiet } => (store.delete(key, now).as_bytes(), quiet),
            };
            let reply = if quiet { &[] } else { reply };
            self.copies.extend_from_slice(reply);
            self.answers.push_back(Answer::Copied(reply.len()));
        }
        self.keys.clear();
        self
    }

    pub(crate) fn append_next_answer(&mut self, output: &mut Vec<u8>) {
        match self.answers.pop_front().expect("each action has an answer") {
            Answer::Shared(reply) => output.extend_from_slice(&reply),
            Answer::Copied(len) => {
                output.extend_from_slice(&self.copies[self.given..][..len]);
                self.given += len;
            }
        }
    }
}
