//! `chatledger serve` on loopback, with 64 writers and 1,000 followers that share its cores.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use chatledger::{Custom, Event, Json};

use crate::measure::{peak_mib, percentile, scratch, seconds};
use crate::report::Report;
use crate::requests::TOKEN;
use crate::size::{sized, sized_at_least};

const WRITERS: usize = 64;
const FOLLOWERS: usize = 1000;
const EVENTS_EACH: usize = 300;

/// Sends a request, and reads the head of the answer. Gives the length of its body, if it has one.
fn request(socket: &mut BufReader<TcpStream>, line: &str, body: &str) -> usize {
    let request = format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.get_mut().write_all(request.as_bytes()).unwrap();
    let head = Vec::from_iter(socket.lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    assert!(head[0].contains("200"), "{head:?}");
    head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)
}

/// Each event holds the time at which its request began, so a delay includes the sync.
fn write(mut socket: BufReader<TcpStream>, chat: usize, epoch: Instant, pause_ms: u64) {
    for _ in 0..sized(EVENTS_EACH) {
        std::thread::sleep(Duration::from_micros(fastrand::u64(..=2000 * pause_ms)));
        let ping = Custom::new("ping", Json::of(&epoch.elapsed().as_secs_f64()).unwrap());
        let event = Event::new(&chat.to_string().parse().unwrap(), ping).unwrap();
        let mut answer = vec![0; request(&mut socket, "POST /v1/events", event.as_json())];
        socket.read_exact(&mut answer).unwrap();
    }
}

async fn delays_ms(socket: TcpStream, epoch: Instant) -> Vec<f64> {
    socket.set_nonblocking(true).unwrap();
    let socket = tokio::net::TcpStream::from_std(socket).unwrap();
    let mut text = Vec::new();
    let mut delays = Vec::new();
    while delays.len() < sized(EVENTS_EACH) {
        socket.readable().await.unwrap();
        assert!(!matches!(socket.try_read_buf(&mut text), Ok(0)), "a stream ended");
        let whole = text.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines = String::from_utf8(text.drain(..whole).collect()).unwrap();
        let sent =
            lines.lines().filter_map(|line| line.split_once('}')?.0.rsplit(':').next()?.parse::<f64>().ok());
        delays.extend(sent.map(|sent| (epoch.elapsed().as_secs_f64() - sent) * 1e3));
    }
    delays
}

pub fn followers(report: &mut Report) {
    for (pace, pause_ms) in [("each writer pausing 50 ms", 50), ("flat out", 0)] {
        let dir = scratch();
        let mut command = Command::new(env!("CARGO_BIN_EXE_chatledger"));
        command.arg("--store").arg(dir.path()).args(["serve", "--listen", "127.0.0.1:0"]);
        let mut server = command.env("CHATLEDGER_TOKEN", TOKEN).stderr(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        let connect = || BufReader::new(TcpStream::connect(greeting.rsplit('/').next().unwrap()).unwrap());

        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let epoch = Instant::now();
        let follow = |number| {
            let mut socket = connect();
            request(&mut socket, &format!("GET /v1/conversations/{}/events", number % WRITERS), "");
            runtime.spawn(delays_ms(socket.into_inner(), epoch))
        };
        let followers = Vec::from_iter((0..sized_at_least(FOLLOWERS, WRITERS)).map(follow));
        let mut delays = Vec::new();
        let elapsed = seconds(|| {
            std::thread::scope(|scope| {
                for (chat, socket) in (0..WRITERS).map(|chat| (chat, connect())) {
                    scope.spawn(move || write(socket, chat, epoch, pause_ms));
                }
                followers.into_iter().for_each(|follower| delays.extend(runtime.block_on(follower).unwrap()));
            })
        });

        let name = |figure| format!("Server, {pace}: {figure}");
        report.figure(&name("appends"), "events/s", (WRITERS * sized(EVENTS_EACH)) as f64 / elapsed);
        let [median, p99] = [0.5, 0.99].map(|share| percentile(delays.clone(), share));
        report.pair(&name("from request to follower, median and p99"), "ms", median, p99);
        report.figure(&name("peak memory"), "MiB", peak_mib(server.id()));
        server.kill().and_then(|()| server.wait()).unwrap();
    }
}
