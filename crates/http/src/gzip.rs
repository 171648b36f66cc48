//! Bodies compressed and decompressed as they stream, in steps of bounded size.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use futures_core::Stream;

use crate::body::Kind;
use crate::outgoing::count_down;
use crate::{Body, Error, Result};

/// How much plain data a step handles before other tasks get their turn.
const STEP_BYTES: usize = 64 * 1024;

/// The largest window, which is what `gzip` uses.
const WINDOW_BITS: u8 = 15;

/// Replies are compressed while a client waits, so this favours speed over zlib's default of 6.
const LEVEL: Compression = Compression::new(3);

thread_local! {
    /// A compressor has some 300 kB of tables, too much to allocate for each small reply.
    static SPARE: Cell<Option<Compress>> = const { Cell::new(None) };
}

impl Body {
    /// This body in the gzip format. What a stream has produced is sent whenever it has to wait.
    #[must_use]
    pub fn gzip(self) -> Self {
        let compress = SPARE.take().unwrap_or_else(|| Compress::new_gzip(LEVEL, WINDOW_BITS));
        let mut deflater = Deflater(compress);
        match &self.0 {
            Kind::Whole(whole) if whole.as_slice().len() <= STEP_BYTES => {
                let packed = deflater.write(whole.as_slice(), FlushCompress::Finish);
                deflater.retire();
                packed.into()
            }
            _ => Self::from_stream(Packing {
                declared_left: self.length(),
                source: self,
                input: Bytes::new(),
                deflater: Some(deflater),
                owes_flush: false,
                pace: Pace::default(),
            }),
        }
    }

    /// This body decompressed from the gzip format, no faster than it is read, so a limit given to
    /// [`bytes`](Self::bytes) holds for the result. An empty body stays empty. Reading fails with
    /// status 400 if the data is damaged or cut short.
    #[must_use]
    pub fn gunzip(self) -> Self {
        let (input, pace) = (Bytes::new(), Pace::default());
        Self::from_stream(Unpacking { source: self, input, member: None, has_more: false, pace })
    }
}

/// Yields to other tasks after each step's worth of work.
#[derive(Default)]
struct Pace {
    worked_bytes: usize,
}

impl Pace {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        if self.worked_bytes < STEP_BYTES {
            return Poll::Ready(());
        }
        self.worked_bytes = 0;
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Counts a call too, or a source of empty chunks would never be interrupted.
    fn count(&mut self, bytes: usize) {
        self.worked_bytes += bytes.max(64);
    }
}

struct Deflater(Compress);

impl Deflater {
    fn write(&mut self, mut input: &[u8], flush: FlushCompress) -> Vec<u8> {
        let mut out = Vec::new();
        loop {
            out.reserve(input.len() / 2 + 256);
            let before = self.0.total_in();
            let status = self.0.compress_vec(input, &mut out, flush);
            input = &input[(self.0.total_in() - before) as usize..];
            // Room that is left over means that zlib has no more to give.
            if status.expect("any bytes can be compressed") == Status::StreamEnd
                || (input.is_empty() && out.len() < out.capacity())
            {
                return out;
            }
        }
    }

    fn retire(mut self) {
        self.0.reset();
        SPARE.set(Some(self.0));
    }
}

struct Packing {
    /// The result has no length, so nobody after this could tell that the source was cut short.
    declared_left: Option<u64>,
    source: Body,
    input: Bytes,
    /// `None` after the end.
    deflater: Option<Deflater>,
    owes_flush: bool,
    pace: Pace,
}

impl Stream for Packing {
    type Item = Result<Vec<u8>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        while let Some(deflater) = &mut this.deflater {
            ready!(this.pace.poll(cx));
            if this.input.is_empty() {
                let next = Pin::new(&mut this.source).poll_next(cx)?;
                if let (Poll::Ready(next), Some(left)) = (&next, &mut this.declared_left) {
                    count_down(left, next.as_ref())?;
                }
                match next {
                    Poll::Ready(Some(chunk)) => this.input = chunk,
                    Poll::Ready(None) => {
                        let last = deflater.write(b"", FlushCompress::Finish);
                        this.deflater.take().into_iter().for_each(Deflater::retire);
                        return Poll::Ready(Some(Ok(last)));
                    }
                    Poll::Pending if mem::take(&mut this.owes_flush) => {
                        return Poll::Ready(Some(Ok(deflater.write(b"", FlushCompress::Sync))));
                    }
                    Poll::Pending => return Poll::Pending,
                }
            }
            let step = this.input.split_to(this.input.len().min(STEP_BYTES));
            this.pace.count(step.len());
            this.owes_flush |= !step.is_empty();
            let packed = deflater.write(&step, FlushCompress::None);
            if !packed.is_empty() {
                return Poll::Ready(Some(Ok(packed)));
            }
        }
        Poll::Ready(None)
    }
}

struct Unpacking {
    source: Body,
    input: Bytes,
    /// A gzip file is a series of members. This is `None` between them.
    member: Option<Decompress>,
    /// The last step filled its output, so more may come without further input.
    has_more: bool,
    pace: Pace,
}

impl Stream for Unpacking {
    type Item = Result<Vec<u8>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            ready!(this.pace.poll(cx));
            if this.input.is_empty() && !this.has_more {
                match ready!(Pin::new(&mut this.source).poll_next(cx)?) {
                    Some(chunk) => this.input = chunk,
                    None if this.member.is_none() => return Poll::Ready(None),
                    None => Err(Error::bad_request("the gzip body is cut short"))?,
                }
                this.pace.count(0);
                continue;
            }
            let plain = this.step()?;
            if !plain.is_empty() {
                return Poll::Ready(Some(Ok(plain)));
            }
        }
    }
}

impl Unpacking {
    fn step(&mut self) -> Result<Vec<u8>> {
        let member = self.member.get_or_insert_with(|| {
            // Setting one up clears its window, and an empty member takes only 20 bytes to send.
            self.pace.count(STEP_BYTES / 16);
            Decompress::new_gzip(WINDOW_BITS)
        });
        let input = &self.input[..self.input.len().min(STEP_BYTES)];
        let mut plain = Vec::with_capacity((input.len() * 8).clamp(4096, STEP_BYTES));
        let before = member.total_in();
        let status = member
            .decompress_vec(input, &mut plain, FlushDecompress::None)
            .map_err(|error| Error::bad_request(format!("the body is not valid gzip: {error}")))?;
        let consumed = (member.total_in() - before) as usize;
        self.input.advance(consumed);
        self.pace.count(consumed.max(plain.len()));
        self.has_more = status != Status::StreamEnd && plain.len() == plain.capacity();
        if status == Status::StreamEnd {
            self.member = None;
        }
        Ok(plain)
    }
}
