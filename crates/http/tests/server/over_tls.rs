//! The same tests again, with every site on HTTPS.

#![expect(clippy::duplicate_mod, reason = "each file is compiled against both kinds of site")]

#[path = "endings.rs"]
mod endings;
#[path = "exchanges.rs"]
mod exchanges;
#[path = "files.rs"]
mod files;
#[path = "limits.rs"]
mod limits;
#[path = "routing.rs"]
mod routing;
#[path = "streams.rs"]
mod streams;
#[path = "uploads.rs"]
mod uploads;

mod site {
    pub(crate) use crate::site::*;

    pub(crate) type Site = SiteWith<true>;
}
