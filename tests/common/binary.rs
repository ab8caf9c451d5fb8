//! The `chatledger` binary: its commands, and its server with just enough of an HTTP client.
#![allow(dead_code, reason = "each test file uses some")]

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::Value;

/// Longer than any test needs, so that a fault fails the test and does not hang it.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn command(store: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chatledger"));
    command.arg("--store").arg(store).args(arguments.split_whitespace());
    command
        .env_remove("CHATLEDGER_TOKEN")
        .env_remove("CHATLEDGER_KEY")
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Its output, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        assert!(self.out.contains(saying) || self.err.contains(saying), "{self:?}");
        self
    }
}

pub fn run(store: impl AsRef<OsStr>, arguments: &str, input: &str) -> Ran {
    let mut child = command(store, arguments).spawn().unwrap();
    // The input goes in on a thread of its own, or a command that prints much would block both sides.
    let mut stdin = child.stdin.take().unwrap();
    let input = input.to_owned();
    thread::spawn(move || stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    Ran {
        status: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// `chatledger serve` on a free loopback port. Dropping it kills it.
pub struct Server {
    child: Child,
    pub address: String,
    /// The token that it has made, if it was given none.
    pub made_token: Option<String>,
    log: std::sync::Mutex<mpsc::Receiver<String>>,
}

impl Server {
    pub fn start(store: impl AsRef<OsStr>, arguments: &str) -> Self {
        let mut child = command(store, &format!("serve --listen 127.0.0.1:0 {arguments}")).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let (sender, log) = mpsc::channel();
        let address = loop {
            let Some(line) = lines.next() else { panic!("it ended: {:?}", Vec::from_iter(log.try_iter())) };
            match line.strip_prefix("Listening on http://") {
                Some(address) => break address.to_owned(),
                None => sender.send(line).unwrap(),
            }
        };
        let made_token = (!arguments.contains("--token-file"))
            .then(|| lines.next().unwrap().split_once("#token=").unwrap().1.to_owned());
        thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Self { child, address, made_token, log: log.into() }
    }

    /// Waits for the next line that it logs.
    pub fn logged(&self) -> String {
        self.log.lock().unwrap().recv_timeout(PATIENCE).unwrap()
    }

    /// Sends a request and does not wait for its answer. `headers` may replace `Host` and `Content-Length`.
    ///
    /// It is in HTTP/1.0, so that a body simply lasts until the connection closes.
    pub fn begin(&self, request: &str, headers: &[&str], body: &str) -> TcpStream {
        // Only Linux lets the owner in without the token.
        let token = self.made_token.as_ref().filter(|_| !cfg!(target_os = "linux"));
        let bearer = token.map(|token| format!("Authorization: Bearer {token}"));
        self.begin_as_given(request, &[headers, bearer.as_deref().as_slice()].concat(), body)
    }

    /// Like [`send`](Self::send), and never adds a token.
    pub fn send_as_given(&self, request: &str, headers: &[&str], body: &str) -> Response {
        Response::read(self.begin_as_given(request, headers, body))
    }

    fn begin_as_given(&self, request: &str, headers: &[&str], body: &str) -> TcpStream {
        let mut head = format!("{request} HTTP/1.0\r\n");
        for (name, default) in [("Host:", self.address.clone()), ("Content-Length:", body.len().to_string())]
        {
            if !headers.iter().any(|header| header.starts_with(name)) {
                head += &format!("{name} {default}\r\n");
            }
        }
        for header in headers {
            head += &format!("{header}\r\n");
        }
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
        socket
    }

    pub fn send(&self, request: &str, headers: &[&str], body: &str) -> Response {
        Response::read(self.begin(request, headers, body))
    }

    /// The status and the JSON of a request with no headers of its own.
    pub fn ask(&self, request: &str, body: &str) -> (u16, Value) {
        self.send(request, &[], body).json()
    }

    /// The JSON of a request that must succeed.
    #[track_caller]
    pub fn ok(&self, request: &str, body: &str) -> Value {
        let (status, answer) = self.ask(request, body);
        assert_eq!(status, 200, "{request}: {answer}");
        answer
    }

    /// The memory that it holds now.
    #[cfg(target_os = "linux")]
    pub fn resident_bytes(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix(" kB"));
        kib.unwrap().trim().parse::<usize>().unwrap() << 10
    }

    /// Sends SIGTERM, and says whether the server then ended well.
    pub fn stop(mut self) -> bool {
        Command::new("sh").arg("-c").arg(format!("kill {}", self.child.id())).status().unwrap();
        self.child.wait().unwrap().success()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It fails if the server has been stopped already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: BufReader<TcpStream>,
}

impl Response {
    /// Reads up to the end of the head.
    pub fn read(socket: TcpStream) -> Self {
        let mut body = BufReader::new(socket);
        let mut head = String::new();
        while body.read_line(&mut head).unwrap() > "\r\n".len() {}
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(self) -> (u16, Value) {
        (self.status, json(&io::read_to_string(self.body).unwrap()))
    }

    /// The status, and the code of the error.
    pub fn problem(self) -> (u16, String) {
        let (status, body) = self.json();
        (status, body["error"]["code"].as_str().unwrap_or_default().to_owned())
    }

    /// The `data` of each server-sent event.
    pub fn data(self) -> impl Iterator<Item = String> {
        self.body.lines().filter_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned()))
    }
}
