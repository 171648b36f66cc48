//! Why a WebSocket ends: the payload of a close frame, and the faults that call for one.

use std::fmt;

use super::frame::MAX_CONTROL_BYTES;

/// How a WebSocket has ended: what the first close frame said, whichever side sent it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Close {
    /// A status code. Those from 4000 to 4999 are free for applications.
    pub code: u16,
    /// An explanation, which may be empty. It can be the peer's text.
    pub reason: String,
}

impl Close {
    /// The job is done.
    pub const NORMAL: u16 = 1000;
    /// The server is stopping, or the browser has left the page.
    pub const GOING_AWAY: u16 = 1001;
    /// A frame broke the protocol.
    pub const PROTOCOL_ERROR: u16 = 1002;
    /// The close frame had no code. This is never sent.
    pub const NO_CODE: u16 = 1005;
    /// The connection ended without a close frame. This is never sent.
    pub const LOST: u16 = 1006;
    /// A text was not UTF-8, or a compressed message was damaged.
    pub const INVALID_DATA: u16 = 1007;
    /// The peer did something that is not allowed.
    pub const POLICY: u16 = 1008;
    /// A message was over the limit.
    pub const TOO_BIG: u16 = 1009;
    /// A handler failed, or pings went unanswered.
    pub const INTERNAL_ERROR: u16 = 1011;

    /// A `reason` is cut to the 123 bytes that a close frame has room for.
    pub fn new(code: u16, reason: &str) -> Self {
        Self { code, reason: reason[..reason.floor_char_boundary(MAX_CONTROL_BYTES - 2)].into() }
    }

    /// Whether `code` may stand in a frame. IANA has added 1012 to 1014 to those of the RFC.
    pub(crate) fn is_sendable(code: u16) -> bool {
        matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
    }

    pub(super) fn parse(payload: &[u8]) -> Result<Self, Violation> {
        if payload.is_empty() {
            return Ok(Self::new(Self::NO_CODE, ""));
        }
        let (code, reason) = payload.split_first_chunk().ok_or(Violation::CloseCode)?;
        let code = u16::from_be_bytes(*code);
        if !Self::is_sendable(code) {
            return Err(Violation::CloseCode);
        }
        Ok(Self::new(code, str::from_utf8(reason).map_err(|_| Violation::NotUtf8)?))
    }

    pub(super) fn payload(&self) -> Vec<u8> {
        if !Self::is_sendable(self.code) {
            return Vec::new();
        }
        [&self.code.to_be_bytes(), self.reason.as_bytes()].concat()
    }
}

/// Control characters in the reason are escaped, so that it cannot forge a line of a log.
impl fmt::Display for Close {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason.as_str() {
            "" => write!(f, "code {}", self.code),
            reason => write!(f, "code {} ({})", self.code, reason.escape_debug()),
        }
    }
}

/// What a peer did wrong. Nothing more can be read after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Violation {
    /// A frame has a reserved bit that no agreed extension explains.
    ReservedBit,
    /// A frame has an opcode that is not defined.
    Opcode,
    /// A client's frame is not masked, or a server's is.
    Masking,
    /// A length is not in its shortest form, or has its top bit set.
    Length,
    /// A control frame is fragmented, or has more than 125 bytes.
    ControlFrame,
    /// A continuation has no start, or a message starts inside another.
    FragmentOrder,
    /// A close frame has half a code, or one that may not be sent.
    CloseCode,
    /// A text or a close reason is not UTF-8.
    NotUtf8,
    /// A compressed message cannot be decompressed.
    Compression,
    /// A message is over the limit.
    TooBig,
}

impl Violation {
    /// The close frame that answers it.
    pub fn close(self) -> Close {
        let code = match self {
            Self::NotUtf8 | Self::Compression => Close::INVALID_DATA,
            Self::TooBig => Close::TOO_BIG,
            _ => Close::PROTOCOL_ERROR,
        };
        Close::new(code, &self.to_string())
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReservedBit => "a frame has a reserved bit set",
            Self::Opcode => "a frame has an unknown opcode",
            Self::Masking => "a client must mask its frames, and a server must not",
            Self::Length => "a frame's length is malformed",
            Self::ControlFrame => "a control frame is fragmented or too long",
            Self::FragmentOrder => "fragments are out of order",
            Self::CloseCode => "a close frame has an invalid code",
            Self::NotUtf8 => "a text is not UTF-8",
            Self::Compression => "a compressed message is damaged",
            Self::TooBig => "a message is over the size limit",
        })
    }
}

impl std::error::Error for Violation {}
