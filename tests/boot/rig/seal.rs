//! Notices attempts to leave loopback. None can succeed: the namespace has no other interface.

use std::collections::BTreeSet;
use std::fs;
use std::net::UdpSocket;
use std::sync::mpsc::{self, Receiver};
use std::thread;

/// The names that cloud-init looks up to learn whether its resolver tells the truth.
const PROBES: &[&str] = &["does-not-exist.example.com", "example.invalid", "__cloud_init_expected_not_found__"];

const RESOLVER: &str = "127.0.0.1:53";
const DNS_HEADER_LENGTH: usize = 12;

pub struct Seal {
    unrouted_before: u64,
    names: Receiver<String>,
}

impl Seal {
    /// Becomes the guest's resolver, which knows no name.
    pub fn watch() -> Self {
        let socket = UdpSocket::bind(RESOLVER).expect("the resolver's port");
        let (sender, names) = mpsc::channel();
        thread::spawn(move || {
            let mut packet = [0; 512];
            while let Ok((length @ DNS_HEADER_LENGTH.., client)) = socket.recv_from(&mut packet) {
                sender.send(name_asked(&packet[..length])).ok();
                packet[2..4].copy_from_slice(&[0x81, 0x83]); // a reply: no such name
                socket.send_to(&packet[..length], client).ok();
            }
        });
        Self { unrouted_before: unrouted(), names }
    }

    /// What has been tried since the last call.
    pub fn breaches(&mut self) -> BTreeSet<String> {
        let is_probe = |name: &str| PROBES.iter().any(|probe| name.starts_with(probe));
        let names = self.names.try_iter().filter(|name| !is_probe(name));
        let mut breaches: BTreeSet<_> = names.map(|name| format!("a lookup of {name}")).collect();
        let unrouted_now = unrouted();
        if unrouted_now > self.unrouted_before {
            breaches.insert(format!("{} packets with no route", unrouted_now - self.unrouted_before));
        }
        self.unrouted_before = unrouted_now;
        breaches
    }
}

impl Drop for Seal {
    fn drop(&mut self) {
        // An empty packet ends the resolver, and the channel closes once its port is free.
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.send_to(&[], RESOLVER).unwrap();
        while self.names.recv().is_ok() {}
    }
}

fn name_asked(query: &[u8]) -> String {
    let mut labels = Vec::new();
    let mut rest = &query[DNS_HEADER_LENGTH..];
    while let [length @ 1..=63, tail @ ..] = rest {
        let (label, after) = tail.split_at(tail.len().min((*length).into()));
        labels.push(String::from_utf8_lossy(label));
        rest = after;
    }
    labels.join(".")
}

/// The kernel's count of packets and connections that found no route.
fn unrouted() -> u64 {
    let read = |name| fs::read_to_string(format!("/proc/thread-self/net/{name}")).unwrap();
    let snmp = read("snmp");
    let snmp6 = read("snmp6");
    // IPv4 has a row of names and then a row of values. IPv6 has a name and a value on each line.
    let mut rows = snmp.lines().map(str::split_whitespace);
    let names = rows.next().unwrap();
    let values = rows.next().unwrap();
    let v4 = names.zip(values);
    let v6 = snmp6.lines().filter_map(|line| line.split_once(char::is_whitespace));
    let counters = v4.chain(v6).filter(|(name, _)| name.ends_with("OutNoRoutes"));
    let counts: Vec<u64> = counters.map(|(_, count)| count.trim().parse().unwrap()).collect();
    assert_eq!(counts.len(), 2, "a counter for IPv4 and one for IPv6");
    counts.iter().sum()
}
