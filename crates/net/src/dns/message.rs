//! Queries and what their replies mean. It takes bytes and returns values.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, RCODE, TYPE, header_buffer};

/// How many aliases may lead to an address.
pub(super) const MAX_ALIASES: usize = 16;
const MAX_TTL_SECONDS: u32 = 86_400;
/// A name that is being set up should not stay missing for as long as its zone may ask.
const MAX_NEGATIVE_TTL_SECONDS: u32 = 60;
const HEADER_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    V4,
    V6,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) name: String,
    pub(super) family: Family,
}

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    /// None, if the name does not exist or has none of this family.
    Addresses(Vec<IpAddr>),
    /// The server followed the aliases only as far as this name.
    Alias(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Reply {
    /// With its time to live.
    Answer(Answer, Duration),
    Truncated,
    /// This server has no answer, for this reason. Another may.
    Failed(String),
}

pub(super) struct Query<'a> {
    question: &'a Question,
    id: u16,
    pub(super) bytes: Vec<u8>,
}

impl<'a> Query<'a> {
    pub(super) fn new(question: &'a Question, id: u16) -> io::Result<Query<'a>> {
        let kind = if question.family == Family::V4 { TYPE::A } else { TYPE::AAAA };
        let name = Name::new(&question.name).map_err(io::Error::other)?;
        let mut packet = Packet::new_query(id);
        packet.set_flags(PacketFlag::RECURSION_DESIRED);
        packet.questions.push(simple_dns::Question::new(
            name,
            kind.into(),
            CLASS::IN.into(),
            false,
        ));
        Ok(Query { question, id, bytes: packet.build_bytes_vec().map_err(io::Error::other)? })
    }

    /// What `bytes` say, or `None` if they are no reply to this query.
    pub(super) fn read_reply(&self, bytes: &[u8]) -> Option<Reply> {
        let has = |flag| header_buffer::has_flags(bytes, flag).unwrap_or(false);
        if header_buffer::id(bytes).ok()? != self.id || !has(PacketFlag::RESPONSE) {
            return None;
        }
        // The question is compared as bytes, because a truncated reply need not parse. Nothing comes
        // before it that it could be compressed against.
        let is_ours = header_buffer::questions(bytes).ok()? == 1
            && bytes
                .get(HEADER_BYTES..self.bytes.len())
                .is_some_and(|question| question.eq_ignore_ascii_case(&self.bytes[HEADER_BYTES..]));
        let code = header_buffer::rcode(bytes).ok()?;
        if !matches!(code, RCODE::NoError | RCODE::NameError) {
            // Some servers refuse with a bare header.
            return (is_ours || bytes.len() == HEADER_BYTES)
                .then(|| Reply::Failed(format!("it answered {code:?}")));
        }
        is_ours.then(|| match Packet::parse(bytes) {
            _ if has(PacketFlag::TRUNCATION) => Reply::Truncated,
            Ok(packet) => self.interpret(&packet),
            Err(_) => Reply::Failed("its answer is malformed".into()),
        })
    }

    fn interpret(&self, packet: &Packet<'_>) -> Reply {
        let asked = &packet.questions[0].qname;
        let records = || packet.answers.iter().filter(|record| record.class == CLASS::IN);
        let (mut name, mut ttl) = (asked, MAX_TTL_SECONDS);
        // A time to live with its top bit set means zero (RFC 2181, section 8).
        let mut lower_ttl =
            |seconds: u32| ttl = ttl.min(if seconds >> 31 == 0 { seconds } else { 0 });
        for followed in 0.. {
            let Some((target, seconds)) = records().find_map(|record| match &record.rdata {
                RData::CNAME(target) if record.name == *name => Some((&target.0, record.ttl)),
                _ => None,
            }) else {
                break;
            };
            if followed == MAX_ALIASES {
                return Reply::Failed("its aliases (CNAME) go in a circle".into());
            }
            name = target;
            lower_ttl(seconds);
        }

        let mut addresses: Vec<IpAddr> = Vec::new();
        for record in records().filter(|record| record.name == *name) {
            addresses.push(match (&record.rdata, self.question.family) {
                (RData::A(data), Family::V4) => Ipv4Addr::from(data.address).into(),
                (RData::AAAA(data), Family::V6) => Ipv6Addr::from(data.address).into(),
                _ => continue,
            });
            lower_ttl(record.ttl);
        }
        if addresses.is_empty() {
            // Only the zone's SOA record says how long "none" holds (RFC 2308, section 5).
            let negative_ttl = packet.name_servers.iter().find_map(|record| match &record.rdata {
                RData::SOA(zone) => Some(record.ttl.min(zone.minimum)),
                _ => None,
            });
            if negative_ttl.is_none() && packet.rcode() == RCODE::NoError {
                if name != asked {
                    return Reply::Answer(Answer::Alias(name.to_string()), seconds(ttl));
                }
                let knows = [PacketFlag::AUTHORITATIVE_ANSWER, PacketFlag::RECURSION_AVAILABLE];
                if !knows.into_iter().any(|flag| packet.has_flags(flag)) {
                    return Reply::Failed("it does not look names up for others".into());
                }
            }
            lower_ttl(negative_ttl.unwrap_or(0).min(MAX_NEGATIVE_TTL_SECONDS));
        }
        Reply::Answer(Answer::Addresses(addresses), seconds(ttl))
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
