//! A blocking connection, plain or under TLS, that one thread can write while another reads.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use corering_net::tls::Connector;
use corering_net::tls::rustls::ClientConnection;
use corering_tests::blocking_client;

#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) socket: Arc<TcpStream>,
    tls: Option<Arc<Mutex<ClientConnection>>>,
}

impl Wire {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        Self { socket: Arc::new(blocking_client(address)), tls: None }
    }

    /// Shakes hands with the settings of `connector`, asking for `name`.
    pub(crate) fn secure(self, connector: &Connector, name: &'static str) -> io::Result<Self> {
        let mut tls =
            ClientConnection::new(connector.config().clone(), name.try_into().unwrap()).unwrap();
        tls.complete_io(&mut &*self.socket)?;
        Ok(Self { tls: Some(Arc::new(Mutex::new(tls))), ..self })
    }

    pub(crate) fn tls(&self) -> MutexGuard<'_, ClientConnection> {
        self.tls.as_ref().unwrap().lock().unwrap()
    }

    pub(crate) fn half_close(&self) {
        if self.tls.is_some() {
            self.tls().send_close_notify();
            self.send_records().unwrap();
        }
        self.socket.shutdown(Shutdown::Write).unwrap();
    }

    fn send_records(&self) -> io::Result<()> {
        let mut records = Vec::new();
        while self.tls().write_tls(&mut records)? > 0 {}
        (&*self.socket).write_all(&records)
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.tls.is_none() {
            return (&*self.socket).read(buffer);
        }
        while self.tls().wants_read() {
            // It waits without the lock, which a writer needs.
            self.socket.peek(&mut [0])?;
            let mut tls = self.tls();
            if tls.read_tls(&mut &*self.socket)? == 0 {
                break;
            }
            tls.process_new_packets().map_err(io::Error::other)?;
        }
        self.tls().reader().read(buffer)
    }
}

impl Write for &Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.tls.is_none() {
            return (&*self.socket).write(bytes);
        }
        let count = self.tls().writer().write(bytes)?;
        self.send_records().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
