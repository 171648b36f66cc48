//! Answers, each kept until its time to live ends or room is needed.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::message::Question;

pub(super) struct Cache {
    /// No addresses means that the name has none of that family.
    entries: HashMap<Question, (Instant, Vec<IpAddr>)>,
    capacity: usize,
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Cache {
        Cache { entries: HashMap::new(), capacity }
    }

    pub(super) fn get(&self, question: &Question, now: Instant) -> Option<Vec<IpAddr>> {
        let (expiry, addresses) = self.entries.get(question)?;
        (now < *expiry).then(|| addresses.clone())
    }

    pub(super) fn put(
        &mut self,
        question: Question,
        found: &[IpAddr],
        now: Instant,
        ttl: Duration,
    ) {
        if ttl.is_zero() || self.capacity == 0 {
            return;
        }
        if self.entries.len() >= self.capacity {
            // The table's order is random. Freeing a quarter at once spreads the cost of the sweep.
            let mut kept = 0..self.capacity * 3 / 4;
            self.entries.retain(|_, (expiry, _)| now < *expiry && kept.next().is_some());
        }
        self.entries.insert(question, (now + ttl, found.to_vec()));
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
    }
}
