//! Reads requests from a connection and writes replies to it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::{Fault, Reply, Request};

/// A connection: TCP, or TLS over it.
pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(super) type Connection = BufReader<Box<dyn Stream>>;

pub(super) fn read(connection: &mut Connection) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if connection.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut request = Request {
        method: parsed.method.unwrap_or_default().to_owned(),
        target: parsed.path.unwrap_or_default().to_owned(),
        headers: parsed.headers.iter().map(|header| (header.name.to_lowercase(), text(header.value))).collect(),
        body: Arc::default(),
    };
    if request.header("expect") == Some("100-continue") {
        let stream = connection.get_mut();
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let length = request.header("content-length").unwrap_or("0");
    let mut body = vec![0; length.parse().map_err(io::Error::other)?];
    connection.read_exact(&mut body)?;
    request.body = Arc::new(body);
    Ok(request)
}

/// Returns whether the connection can take another request.
pub(super) fn write(connection: &mut Connection, request: &Request, reply: &Reply) -> io::Result<bool> {
    let whole = if request.method == "HEAD" { &[] } else { reply.body() };
    let body = match reply.fault {
        None => Some(whole),
        Some(Fault::Reset | Fault::Stall) => None,
        Some(Fault::CutAfter(n) | Fault::StallAfter(n)) => Some(&whole[..n.min(whole.len())]),
    };
    if let Some(body) = body {
        let stream = connection.get_mut();
        stream.write_all(head(reply).as_bytes())?;
        match reply.bytes_per_second {
            Some(rate) => write_paced(stream, body, rate)?,
            None => stream.write_all(body)?,
        }
        stream.flush()?;
    }
    if matches!(reply.fault, Some(Fault::Stall | Fault::StallAfter(_))) {
        io::copy(connection, &mut io::sink())?;
    }
    Ok(reply.fault.is_none() && request.header("connection") != Some("close") && !closes(reply))
}

/// Such a reply has no length: its body ends with the connection.
fn closes(reply: &Reply) -> bool {
    reply.headers.iter().any(|(name, value)| name == "connection" && value == "close")
}

fn head(reply: &Reply) -> String {
    let usual =
        [("content-length", reply.body().len().to_string()), ("date", httpdate::fmt_http_date(SystemTime::now()))];
    let mut head = format!("HTTP/1.1 {} Status\r\n", reply.status);
    for (name, value) in usual {
        let is_given = reply.headers.iter().any(|(given, _)| given == name);
        let is_left_out = name == "content-length" && closes(reply);
        if !is_given && !is_left_out {
            head += &format!("{name}: {value}\r\n");
        }
    }
    for (name, value) in &reply.headers {
        head += &format!("{name}: {value}\r\n");
    }
    head + "\r\n"
}

fn write_paced(stream: &mut impl Write, body: &[u8], rate: u64) -> io::Result<()> {
    let started = Instant::now();
    let mut sent = 0;
    for chunk in body.chunks((rate as usize / 100).max(1)) {
        sent += chunk.len();
        let due = Duration::from_secs_f64(sent as f64 / rate as f64);
        std::thread::sleep(due.saturating_sub(started.elapsed()));
        stream.write_all(chunk)?;
    }
    Ok(())
}
