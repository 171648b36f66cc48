//! A name server that misbehaves on request. It runs as a task of the test's own worker.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use corering::net::framing::LengthField;
use corering::net::{TcpListener, UdpSocket};
use corering::spawn;
use simple_dns::rdata::{RData, SOA};
use simple_dns::{CLASS, Name, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) name: String,
    pub(crate) wants_ipv6: bool,
    pub(crate) over_tcp: bool,
    pub(crate) port: u16,
    pub(crate) packet: Packet<'static>,
}

pub(crate) fn name(text: &str) -> Name<'static> {
    Name::new(text).unwrap().into_owned()
}

pub(crate) fn record(owner: &str, ttl: u32, data: RData<'static>) -> ResourceRecord<'static> {
    ResourceRecord::new(name(owner), CLASS::IN, ttl, data)
}

pub(crate) fn address(text: &str) -> RData<'static> {
    match text.parse().unwrap() {
        IpAddr::V4(ip) => RData::A(ip.into()),
        IpAddr::V6(ip) => RData::AAAA(ip.into()),
    }
}

pub(crate) fn wire(packet: &Packet<'_>) -> Vec<u8> {
    packet.build_bytes_vec_compressed().unwrap()
}

impl Query {
    fn parse(bytes: &[u8], over_tcp: bool, port: u16) -> Query {
        let parsed = Packet::parse(bytes).unwrap();
        let question = parsed.questions[0].clone().into_owned();
        let mut packet = Packet::new_reply(parsed.id());
        packet.set_flags(PacketFlag::RECURSION_AVAILABLE);
        packet.questions.push(question.clone());
        let wants_ipv6 = question.qtype == QTYPE::TYPE(TYPE::AAAA);
        Query { name: question.qname.to_string(), wants_ipv6, over_tcp, port, packet }
    }

    /// A reply with those of `addresses` that were asked for. It holds for 30 s, also with none.
    pub(crate) fn reply(&self, addresses: &[&str]) -> Packet<'static> {
        let mut packet = self.packet.clone();
        let wanted = addresses.iter().filter(|text| text.contains(':') == self.wants_ipv6);
        packet.answers.extend(wanted.map(|text| record(&self.name, 30, address(text))));
        let (mname, rname) = (name("test"), name("test"));
        let zone = SOA { mname, rname, serial: 1, refresh: 1, retry: 1, expire: 1, minimum: 30 };
        packet.name_servers.push(record("test", 3600, RData::SOA(zone)));
        packet
    }

    pub(crate) fn answer(&self, addresses: &[&str]) -> Vec<Vec<u8>> {
        vec![wire(&self.reply(addresses))]
    }

    pub(crate) fn fail(&self, code: RCODE) -> Vec<Vec<u8>> {
        let mut packet = self.reply(&[]);
        *packet.rcode_mut() = code;
        vec![wire(&packet)]
    }

    /// Over UDP, a reply that is cut off in the middle of a record.
    pub(crate) fn answer_only_over_tcp(&self, addresses: &[&str]) -> Vec<Vec<u8>> {
        if self.over_tcp {
            return self.answer(addresses);
        }
        let mut packet = self.reply(&["127.6.6.6"]);
        packet.set_flags(PacketFlag::TRUNCATION);
        let mut bytes = wire(&packet);
        bytes.truncate(bytes.len() - 5);
        vec![bytes]
    }
}

pub(crate) struct NameServer {
    pub(crate) address: SocketAddr,
    pub(crate) queries: Rc<RefCell<Vec<Query>>>,
}

impl NameServer {
    /// Sends the messages that `respond` returns for each query.
    pub(crate) async fn start(respond: impl Fn(&Query) -> Vec<Vec<u8>> + 'static) -> NameServer {
        NameServer::with_ipv6_delay(Duration::ZERO, respond).await
    }

    pub(crate) async fn with_ipv6_delay(
        delay: Duration,
        respond: impl Fn(&Query) -> Vec<Vec<u8>> + 'static,
    ) -> NameServer {
        let (listener, socket) = loop {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            if let Ok(socket) = UdpSocket::bind(listener.local_addr().unwrap()).await {
                break (listener, Rc::new(socket));
            }
        };
        let server = NameServer { address: socket.local_addr().unwrap(), queries: Rc::default() };
        let log = server.queries.clone();
        let respond = Rc::new(move |query: &Query| {
            log.borrow_mut().push(query.clone());
            respond(query)
        });
        let respond_over_tcp = respond.clone();
        spawn(async move {
            let mut buffer = [0; 512];
            while let Ok((len, from)) = socket.recv_from(&mut buffer).await {
                let query = Query::parse(&buffer[..len], false, from.port());
                let (replies, socket) = (respond(&query), socket.clone());
                spawn(async move {
                    if query.wants_ipv6 && !delay.is_zero() {
                        corering::time::sleep(delay).await;
                    }
                    for reply in replies {
                        socket.send_to(&reply, from).await.unwrap();
                    }
                });
            }
        });
        spawn(async move {
            while let Ok((stream, from)) = listener.accept().await {
                let (mut queries, replies) = stream.framed(LengthField::new(2));
                if let Ok(Some(bytes)) = queries.next().await {
                    for reply in respond_over_tcp(&Query::parse(bytes, true, from.port())) {
                        let _ = replies.send(reply).await;
                    }
                }
            }
        });
        server
    }

    /// The names whose IPv4 address was asked for since the last call.
    pub(crate) fn take_names(&self) -> Vec<String> {
        let queries = self.queries.take().into_iter();
        queries.filter(|query| !query.wants_ipv6).map(|query| query.name).collect()
    }
}
