//! What single requests cost the server, at one size and at ten times that: large bodies, clients that stop reading,
//! and turns of many sub-runs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use chatledger::{AgentRun, Body, Content, ContentFact, Event, OnRefusal, RunFact, RunId, Store};

use crate::measure::{peak_mib, percentile, scratch, seconds};
use crate::report::Report;
use crate::size::{rounds, sized};

/// Without a token, the server would ask the system whose each connection is.
pub const TOKEN: &str = "benchmark";

pub struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(dir: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chatledger"));
        command.arg("--store").arg(dir);
        Self::spawn(command, flags)
    }

    /// `command` is a program with its `--store`.
    pub fn spawn(mut command: Command, flags: &[&str]) -> Self {
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(flags);
        let mut child = command.env("CHATLEDGER_TOKEN", TOKEN).stderr(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: greeting.rsplit('/').next().unwrap().to_owned() }
    }

    /// Sends a request, checks the status of its answer, and gives the rest of that unread.
    pub fn send(&self, request: &str, body: &str, status: &str) -> BufReader<TcpStream> {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        write!(
            socket,
            "{request} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut answer = BufReader::new(socket);
        let mut line = String::new();
        answer.read_line(&mut line).unwrap();
        assert!(line.contains(status), "{request}: {line}");
        answer
    }

    /// The memory that it holds now. Not a number where there is no `/proc`.
    fn resident_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap_or_default();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok());
        kib.unwrap_or(f64::NAN) / 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// An event whose data is `[0,0,...]`, which has the most values for its size.
fn zeros(conversation: usize, bytes: usize) -> String {
    let event = format!(r#"{{"eventId":"1","type":"zeros","data":[{}0]}}"#, "0,".repeat(bytes / 2));
    format!(r#"{{"kind":"custom","conversationId":"{conversation}","event":{event}}}"#)
}

pub fn bodies(report: &mut Report) {
    for (mib, status) in [(120, "413"), (60, "200")] {
        let dir = scratch();
        let server = Server::start(dir.path(), &[]);
        // Only an event of its full size is refused.
        let body = zeros(0, if status == "413" { mib << 20 } else { sized(mib << 20) });
        let elapsed = seconds(|| server.send("POST /v1/events", &body, status));
        let name = format!("Server, an event of {mib} MiB of `[0,0,...]`, answered with {status}");
        report.figure(&format!("{name}: time"), "s", elapsed);
        report.figure(&format!("{name}: peak memory"), "MiB", peak_mib(server.child.id()));
    }

    let [few, many] = [4, 16].map(|senders| {
        let dir = scratch();
        let server = &Server::start(dir.path(), &["--timeout", "10m"]);
        std::thread::scope(|scope| {
            for sender in 0..senders {
                scope.spawn(move || server.send("POST /v1/events", &zeros(sender, sized(30 << 20)), "200"));
            }
        });
        peak_mib(server.child.id())
    });
    report.growth("Server, 4 and 16 posts of 30 MiB at once: peak memory", "MiB", few, many);
}

/// The clients ask at once, and each stops reading where the message begins.
pub fn stalled_readers(report: &mut Report) {
    const ROUTES: [&str; 5] = [
        "conversations/c/transcript",
        "conversations/c/events",
        "conversations/c/stream",
        "changes",
        "export",
    ];
    let dir = scratch();
    let events = turn_of_sub_runs(0, &"#".repeat(sized(20 << 20)));
    let answers = Store::open(&dir).unwrap().submit(events, OnRefusal::Stop).wait().unwrap();
    assert!(answers.iter().all(Result::is_ok));
    for route in ROUTES {
        let [few, many] = [20, 80].map(sized).map(|clients| {
            let server = Server::start(dir.path(), &["--timeout", "10m"]);
            let stall = || {
                let mut answer = server.send(&format!("GET /v1/{route}"), "", "200");
                answer.skip_until(b'#').unwrap();
                answer
            };
            let stalled = std::thread::scope(|scope| {
                let threads = Vec::from_iter((0..clients).map(|_| scope.spawn(stall)));
                Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
            });
            let while_stalled = server.resident_mib();
            drop(stalled);
            // The server takes a moment to notice that they have gone.
            std::thread::sleep(Duration::from_millis(sized(500) as u64));
            [peak_mib(server.child.id()), while_stalled, server.resident_mib()]
        });
        for (index, when) in
            ["at the peak", "while they stall", "once they have gone"].into_iter().enumerate()
        {
            let name =
                format!("Server, 20 and 80 clients that stop reading 20 MiB of `{route}`: memory {when}");
            report.growth(&name, "MiB", few[index], many[index]);
        }
    }
}

/// An open run whose first reply stays open while each of its sub-runs gives one.
fn turn_of_sub_runs(count: usize, last_text: &str) -> Vec<Event> {
    let outer = RunId::generate();
    let mut bodies = Vec::<Body>::new();
    for number in 0..=count {
        let run = if number == 0 { outer } else { RunId::generate() };
        let mut start =
            AgentRun::new(run, 1, RunFact::Started { agent_id: "a".into(), agent_version: "1.0.0".into() });
        start.parent_run_id = (number > 0).then_some(outer);
        let content = |sequence, fact| Content::new(run, "m".parse().unwrap(), sequence, fact).into();
        let text = if number == count { last_text } else { "word" };
        bodies.extend([
            start.into(),
            content(2, ContentFact::Started),
            content(3, ContentFact::TextDelta(text.into())),
        ]);
        if number > 0 {
            bodies.push(content(4, ContentFact::Completed));
        }
    }
    bodies.into_iter().map(|body| Event::new(&"c".parse().unwrap(), body).unwrap()).collect()
}

pub fn sub_runs(report: &mut Report) {
    const ROUTES: [&str; 2] = ["transcript?as=ui&last=1", "stream"];
    let [small, large] = [120, 1200].map(sized).map(|count| {
        let dir = scratch();
        let answers = Store::open(&dir)
            .unwrap()
            .submit(turn_of_sub_runs(count, "last"), OnRefusal::Stop)
            .wait()
            .unwrap();
        assert!(answers.iter().all(Result::is_ok));
        let server = Server::start(dir.path(), &[]);
        ROUTES.map(|route| {
            let read_to_the_last_reply = || {
                let answer = server.send(&format!("GET /v1/conversations/c/{route}"), "", "200");
                assert!(answer.lines().any(|line| line.unwrap().contains(r#""last""#)));
            };
            percentile((0..rounds(5)).map(|_| seconds(read_to_the_last_reply) * 1e3).collect(), 0.5)
        })
    });
    for (index, route) in ROUTES.iter().enumerate() {
        report.growth(
            &format!("Server, `{route}` over 120 and 1,200 sub-runs"),
            "ms",
            small[index],
            large[index],
        );
    }
}
