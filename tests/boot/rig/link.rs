//! A TCP proxy to the registry or another server. It limits the rate of replies, counts their bytes and can stall them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::registry::REGISTRY;

/// How much unused time a link may make up for after a pause.
const BURST: Duration = Duration::from_millis(20);

pub struct Link {
    pub address: SocketAddr,
    meter: Arc<Meter>,
}

struct Meter {
    bytes_per_second: f64,
    /// When the bytes sent so far, over all connections, would have gone through at that rate.
    due: Mutex<Instant>,
    sent: AtomicU64,
    /// Replies stall once `sent` reaches this.
    limit: AtomicU64,
}

impl Link {
    pub fn new(megabytes_per_second: u32) -> Self {
        Self::to(REGISTRY, megabytes_per_second)
    }

    pub fn to(server: &'static str, megabytes_per_second: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let meter = Arc::new(Meter {
            bytes_per_second: f64::from(megabytes_per_second) * 1e6,
            due: Mutex::new(Instant::now()),
            sent: AtomicU64::new(0),
            limit: AtomicU64::new(u64::MAX),
        });
        let link = Self { address: listener.local_addr().unwrap(), meter: meter.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let meter = meter.clone();
                thread::spawn(move || meter.carry(client, server));
            }
        });
        link
    }

    /// The name of one of the registry's images, as pulled through this link.
    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}:1", self.address)
    }

    pub fn megabytes_sent(&self) -> u64 {
        self.meter.sent.load(SeqCst) >> 20
    }

    /// Every answer stalls once this much has been sent in all.
    pub fn hold_at(&self, megabytes: u64) {
        self.meter.limit.store(megabytes << 20, SeqCst);
    }

    pub fn open(&self) {
        self.meter.limit.store(u64::MAX, SeqCst);
    }
}

impl Meter {
    fn carry(&self, mut client: TcpStream, server: &str) -> io::Result<()> {
        let mut server = TcpStream::connect(server)?;
        client.set_nodelay(true)?;
        let mut requests = client.try_clone()?;
        let mut to_server = server.try_clone()?;
        thread::spawn(move || io::copy(&mut requests, &mut to_server).and(to_server.shutdown(Shutdown::Both)));
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = server.read(&mut buffer)?;
            if count == 0 {
                return client.shutdown(Shutdown::Both);
            }
            self.throttle(count);
            client.write_all(&buffer[..count])?;
            self.sent.fetch_add(count as u64, SeqCst);
        }
    }

    fn throttle(&self, bytes: usize) {
        while self.sent.load(SeqCst) >= self.limit.load(SeqCst) {
            thread::sleep(BURST);
        }
        let mut due = self.due.lock().unwrap();
        let start = (*due).max(Instant::now() - BURST);
        *due = start + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second);
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}
