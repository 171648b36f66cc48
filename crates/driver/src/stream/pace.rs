//! How a stream's data has been arriving, which decides how it is received next.

use crate::pool::Class;

/// Short receives that a bulk stream is allowed before it goes back to small buffers. A large
/// message often ends in a short one.
const BULK_CREDIT: u8 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Pace {
    /// Nothing has arrived yet. One receive into a small buffer.
    #[default]
    Unknown,
    /// Small messages. A receive that repeats saves arming one for each.
    Chatty,
    /// It fills small buffers. One receive at a time, into a large one.
    Bulk { credit: u8 },
}

impl Pace {
    #[inline]
    pub(super) fn after(self, received_bytes: usize) -> Pace {
        match self {
            _ if received_bytes >= Class::Small.bytes() => Pace::Bulk { credit: BULK_CREDIT },
            Pace::Bulk { credit: credit @ 2.. } => Pace::Bulk { credit: credit - 1 },
            _ => Pace::Chatty,
        }
    }

    #[inline]
    pub(super) fn class(self) -> Class {
        if matches!(self, Pace::Bulk { .. }) { Class::Bulk } else { Class::Small }
    }
}
