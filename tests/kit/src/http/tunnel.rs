//! A CONNECT proxy that takes every connection to one server on loopback, whatever host it asks for.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::lock;

pub struct Tunnel {
    address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn to(server: SocketAddr) -> Self {
        assert!(server.ip().is_loopback(), "{server} is not loopback");
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free address");
        let tunnel = Self { address: listener.local_addr().expect("a bound listener"), heads: Arc::default() };
        let heads = Arc::clone(&tunnel.heads);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let heads = Arc::clone(&heads);
                thread::spawn(move || carry(client, server, &heads));
            }
        });
        tunnel
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The request line and headers of each CONNECT.
    pub fn heads(&self) -> Vec<String> {
        lock(&self.heads).clone()
    }
}

fn carry(mut client: TcpStream, server: SocketAddr, heads: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut incoming = BufReader::new(client.try_clone()?);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && incoming.read_line(&mut head)? > 0 {}
    lock(heads).push(head);
    let mut server = TcpStream::connect(server)?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    let mut replies = server.try_clone()?;
    thread::spawn(move || io::copy(&mut replies, &mut client).and_then(|_| client.shutdown(Shutdown::Both)));
    io::copy(&mut incoming, &mut server)?;
    server.shutdown(Shutdown::Both)
}
