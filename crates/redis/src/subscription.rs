//! Pub/sub: a connection of its own that is read only as fast as its messages are taken.

use std::collections::{BTreeSet, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use corering_runtime::budget;
use corering_runtime::time::{Sleep, after, recent, sleep};
use futures_core::Stream;
use futures_core::future::LocalBoxFuture;
use redis::{PushKind, ToRedisArgs, Value};

use crate::backoff::pause_after;
use crate::error::checked;
use crate::proto::{push_kind, write_command};
use crate::wire::Wire;
use crate::{Client, Error, ErrorKind, Options, Result};

/// One published message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Where it was published.
    pub channel: Vec<u8>,
    /// What was published.
    pub payload: Vec<u8>,
    /// The pattern that the channel matched, if it came by way of one.
    pub pattern: Option<Vec<u8>>,
}

/// The messages of some channels and patterns: a stream that never ends.
///
/// An error means that messages may have been missed. Reading on connects again, with back-off, and
/// restores every subscription. Each `Subscription` has a connection of its own, outside the pool.
pub struct Subscription {
    options: Rc<Options>,
    wanted: BTreeSet<Name>,
    state: State,
    /// Connections in a row that have failed before they brought a message.
    failures: u32,
    /// What came while a change was awaited.
    early: VecDeque<Message>,
    early_bytes: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Channel(Vec<u8>),
    Pattern(Vec<u8>),
}

enum State {
    Opening(LocalBoxFuture<'static, Result<Wire>>),
    Open(Box<Listening>),
}

struct Listening {
    wire: Wire,
    /// One entry for each reply that is due, oldest first.
    due: VecDeque<Due>,
    /// Ends when the server has been silent for the reply timeout.
    silence: Sleep,
}

enum Due {
    Subscribed(Name),
    Unsubscribed,
    Pong,
}

impl Client {
    /// Subscribes to one or more channels, and returns once the server has confirmed them.
    /// Dropping the future closes its connection.
    pub async fn subscribe(&self, channels: impl ToRedisArgs) -> Result<Subscription> {
        let mut subscription = Subscription::new(self.options().clone());
        subscription.subscribe(channels).await.map(|()| subscription)
    }

    /// Like [`subscribe`](Client::subscribe), for glob patterns.
    /// Dropping the future closes its connection.
    pub async fn psubscribe(&self, patterns: impl ToRedisArgs) -> Result<Subscription> {
        let mut subscription = Subscription::new(self.options().clone());
        subscription.psubscribe(patterns).await.map(|()| subscription)
    }
}

impl Listening {
    /// One name a command, so that there is one reply even to a refusal.
    fn send(&mut self, name: &Name, subscribe: bool) {
        let (command, word) = match (name, subscribe) {
            (Name::Channel(word), true) => ("SUBSCRIBE", word),
            (Name::Channel(word), false) => ("UNSUBSCRIBE", word),
            (Name::Pattern(word), true) => ("PSUBSCRIBE", word),
            (Name::Pattern(word), false) => ("PUNSUBSCRIBE", word),
        };
        let due = if subscribe { Due::Subscribed(name.clone()) } else { Due::Unsubscribed };
        self.ask((command, word), due);
    }

    fn ask(&mut self, words: impl ToRedisArgs, due: Due) {
        // A socket keeps its first error, and the next read reports it.
        let _ = self.wire.writer.queue_with(|out| write_command(out, |all| _ = all.add(words)));
        self.due.push_back(due);
    }

    /// Silence is met with a ping, and silence after that is a failure.
    fn poll_value(&mut self, cx: &mut Context<'_>, patience: Duration) -> Poll<Result<Value>> {
        loop {
            if let Poll::Ready(value) = self.wire.poll_value(cx) {
                self.silence.reset(after(recent(), patience));
                return Poll::Ready(value);
            }
            ready!(Pin::new(&mut self.silence).poll(cx));
            if matches!(self.due.back(), Some(Due::Pong)) {
                let problem = format_args!("no reply to a ping within {patience:?}");
                return Poll::Ready(Err(Error::new(ErrorKind::TimedOut, problem)));
            }
            self.ask("PING", Due::Pong);
            self.silence.reset(after(recent(), patience));
        }
    }
}

impl State {
    fn opening(options: Rc<Options>, failures: u32) -> State {
        State::Opening(Box::pin(async move {
            if failures > 0 {
                sleep(pause_after(failures)).await;
            }
            Wire::open(&options).await
        }))
    }
}

impl Subscription {
    fn new(options: Rc<Options>) -> Subscription {
        Subscription {
            state: State::opening(options.clone(), 0),
            options,
            wanted: BTreeSet::new(),
            failures: 0,
            early: VecDeque::new(),
            early_bytes: 0,
        }
    }

    /// The next message. Dropping the future loses none.
    pub async fn recv(&mut self) -> Result<Message> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// Adds channels, and waits until the server has confirmed them. If the future is dropped or
    /// the connection fails, they are still added; one that the server refuses is not.
    pub async fn subscribe(&mut self, channels: impl ToRedisArgs) -> Result<()> {
        self.change(channels, Name::Channel, true).await
    }

    /// Like [`subscribe`](Subscription::subscribe), for patterns, also if the future is dropped.
    pub async fn psubscribe(&mut self, patterns: impl ToRedisArgs) -> Result<()> {
        self.change(patterns, Name::Pattern, true).await
    }

    /// Removes channels, even if the future is dropped. Their earlier messages are still delivered.
    pub async fn unsubscribe(&mut self, channels: impl ToRedisArgs) -> Result<()> {
        self.change(channels, Name::Channel, false).await
    }

    /// Removes patterns, even if the future is dropped.
    pub async fn punsubscribe(&mut self, patterns: impl ToRedisArgs) -> Result<()> {
        self.change(patterns, Name::Pattern, false).await
    }

    async fn change(
        &mut self,
        words: impl ToRedisArgs,
        name: fn(Vec<u8>) -> Name,
        subscribe: bool,
    ) -> Result<()> {
        for name in words.to_redis_args().into_iter().map(name) {
            if let State::Open(listening) = &mut self.state {
                listening.send(&name, subscribe);
            }
            match subscribe {
                true => self.wanted.insert(name),
                false => self.wanted.remove(&name),
            };
        }
        while !matches!(&self.state, State::Open(listening) if listening.due.is_empty()) {
            let Some(message) = poll_fn(|cx| self.poll_step(cx)).await? else { continue };
            self.early_bytes += message.footprint();
            self.early.push_back(message);
            if self.early_bytes > self.options.max_reply_bytes {
                let problem = "unread messages take more than max_reply_bytes";
                return Err(Error::new(ErrorKind::Overloaded, problem));
            }
        }
        Ok(())
    }

    fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message>> {
        ready!(budget::poll_proceed(cx));
        if let Some(message) = self.early.pop_front() {
            self.early_bytes -= message.footprint();
            return Poll::Ready(Ok(message));
        }
        loop {
            if let Some(message) = ready!(self.poll_step(cx))? {
                return Poll::Ready(Ok(message));
            }
        }
    }

    /// Opens the connection, or takes one value from it.
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        let patience = self.options.reply_timeout;
        let listening = match &mut self.state {
            State::Open(listening) => listening,
            State::Opening(opening) => {
                let wire = ready!(opening.as_mut().poll(cx)).map_err(|error| self.retry(error))?;
                let mut listening = Listening { wire, due: [].into(), silence: sleep(patience) };
                self.wanted.iter().for_each(|name| listening.send(name, true));
                self.state = State::Open(Box::new(listening));
                return Poll::Ready(Ok(None));
            }
        };
        let reply = match ready!(listening.poll_value(cx, patience)).and_then(Message::from_value) {
            Ok(Ok(message)) => {
                self.failures = 0;
                return Poll::Ready(Ok(Some(message)));
            }
            Ok(Err(reply)) => checked(reply),
            Err(error) => {
                let context = "lost the subscription to Redis, so messages may be missed";
                return Poll::Ready(Err(self.retry(error.context(context))));
            }
        };
        Poll::Ready(match (listening.due.pop_front(), reply) {
            (Some(Due::Pong), _) | (_, Ok(_)) => Ok(None),
            (Some(Due::Subscribed(name)), Err(refusal)) if refusal.code() == Some("NOPERM") => {
                self.wanted.remove(&name);
                Err(refusal)
            }
            // The server is busy with a script, say. A new connection asks for everything again.
            (_, Err(error)) => Err(self.retry(error)),
        })
    }

    fn retry(&mut self, error: Error) -> Error {
        self.failures = self.failures.saturating_add(1);
        let opening = State::opening(self.options.clone(), self.failures);
        if let State::Open(listening) = mem::replace(&mut self.state, opening) {
            listening.wire.writer.abort();
        }
        error
    }
}

impl Message {
    /// The message, or else the value, which is a reply.
    fn from_value(value: Value) -> Result<std::result::Result<Message, Value>> {
        let (kind, mut data) = match value {
            Value::Push { kind, data } => (kind, data),
            Value::Array(items) => match items.first() {
                Some(Value::BulkString(kind)) => (push_kind(kind), items),
                _ => return Ok(Err(Value::Array(items))),
            },
            reply => return Ok(Err(reply)),
        };
        if !matches!(kind, PushKind::Message | PushKind::PMessage) {
            return Ok(Err(Value::Okay));
        }
        let mut last = || match data.pop() {
            Some(Value::BulkString(bytes)) => Ok(bytes),
            _ => Err(Error::new(ErrorKind::Protocol, "a published message is malformed")),
        };
        let (payload, channel) = (last()?, last()?);
        let pattern = (kind == PushKind::PMessage).then(last).transpose()?;
        Ok(Ok(Message { channel, payload, pattern }))
    }

    fn footprint(&self) -> usize {
        size_of::<Message>() + self.channel.len() + self.payload.len()
    }
}

impl Stream for Subscription {
    type Item = Result<Message>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Message>>> {
        self.get_mut().poll_recv(cx).map(Some)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Subscription");
        fields.field("names", &self.wanted.len()).finish_non_exhaustive()
    }
}
