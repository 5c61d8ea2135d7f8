//! Accepts connections, a thread each, and logs every exchange.

use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::wire::{self, Connection, Stream};
use super::{Reply, Request};
use crate::lock;

/// One request, and what became of it.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    /// Connections are numbered in order of arrival.
    pub connection: usize,
    pub arrived: Instant,
    /// When the reply began, after any delay.
    pub replied: Option<Instant>,
    /// 0 while, or if, there is no reply.
    pub status: u16,
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    log: Mutex<Vec<Exchange>>,
    stopped: AtomicBool,
}

/// Stops listening when dropped.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(address: &str, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind(address).expect("a free address");
        Self::serve(listener, |tcp| Box::new(tcp), handler)
    }

    /// `wrap` may put TLS around each connection.
    pub fn serve(
        listener: TcpListener,
        wrap: impl Fn(TcpStream) -> Box<dyn Stream> + Send + 'static,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let address = listener.local_addr().expect("a bound listener");
        assert!(address.ip().is_loopback(), "{address} is not loopback");
        let shared =
            Arc::new(Shared { handler: Box::new(handler), log: Mutex::default(), stopped: AtomicBool::new(false) });
        let state = Arc::clone(&shared);
        let acceptor = thread::spawn(move || {
            for (number, tcp) in listener.incoming().flatten().enumerate() {
                if state.stopped.load(Ordering::SeqCst) {
                    break;
                }
                tcp.set_nodelay(true).ok();
                let state = Arc::clone(&state);
                let connection = BufReader::new(wrap(tcp));
                thread::spawn(move || state.converse(number, connection));
            }
        });
        Self { address, shared, acceptor: Some(acceptor) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn log(&self) -> Vec<Exchange> {
        lock(&self.shared.log).clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Only a connection wakes the acceptor.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            acceptor.join().ok();
        }
    }
}

impl Shared {
    fn converse(&self, number: usize, mut connection: Connection) -> io::Result<()> {
        loop {
            let request = wire::read(&mut connection)?;
            if self.stopped.load(Ordering::SeqCst) {
                return Ok(());
            }
            let index = self.record(number, &request);
            let reply = (self.handler)(&request);
            thread::sleep(reply.delay);
            if let Some(exchange) = lock(&self.log).get_mut(index) {
                exchange.replied = Some(Instant::now());
                exchange.status = reply.status;
            }
            if !wire::write(&mut connection, &request, &reply)? {
                return Ok(());
            }
        }
    }

    fn record(&self, connection: usize, request: &Request) -> usize {
        let mut log = lock(&self.log);
        log.push(Exchange { request: request.clone(), connection, arrived: Instant::now(), replied: None, status: 0 });
        log.len() - 1
    }
}
