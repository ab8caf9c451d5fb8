//! The `chatledger` binary: its commands, and its server with just enough of an HTTP client.
#![allow(dead_code, reason = "each test file uses some")]

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

pub fn command(store: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chatledger"));
    command.arg("--store").arg(store).args(arguments.split_whitespace());
    command.env_remove("CHATLEDGER_TOKEN").env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> Self {
        assert!(self.status == status && format!("{}{}", self.out, self.err).contains(saying), "{self:?}");
        self
    }
}

pub fn run(store: impl AsRef<OsStr>, arguments: &str, input: &str) -> Ran {
    let mut child = command(store, arguments).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_owned());
    std::thread::spawn(move || stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { status: output.status.code().unwrap(), out, err }
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// `chatledger serve` on a free loopback port. Dropping it kills it.
pub struct Server {
    child: Child,
    pub address: String,
}

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: BufReader<TcpStream>,
}

impl Server {
    pub fn start(store: impl AsRef<OsStr>, arguments: &str) -> Self {
        let mut child = command(store, &format!("serve --listen 127.0.0.1:0 {arguments}")).spawn().unwrap();
        let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: line.strip_prefix("Listening on http://").expect(&line).to_owned() }
    }

    /// In HTTP/1.0, so that a body simply lasts until the connection closes.
    pub fn send(&self, request: &str, headers: &[&str], body: &str) -> Response {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let defaults = [format!("Host: {}", self.address), format!("Content-Length: {}", body.len())];
        let defaults = defaults.iter().filter(|it| headers.iter().all(|given| given[..5] != it[..5]));
        let headers = defaults.map(String::as_str).chain(headers.iter().copied());
        let headers = String::from_iter(headers.flat_map(|header| [header, "\r\n"]));
        socket.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        let (mut body, mut head) = (BufReader::new(socket), String::new());
        while body.read_line(&mut head).unwrap() > 2 {}
        Response { status: head[9..12].parse().unwrap(), head, body }
    }

    pub fn ask(&self, request: &str, body: &str) -> (u16, Value) {
        self.send(request, &[], body).json()
    }

    /// Sends SIGTERM, and says whether the server then ended well.
    pub fn stop(mut self) -> bool {
        Command::new("sh").arg("-c").arg(format!("kill {}", self.child.id())).status().unwrap();
        self.child.wait().unwrap().success()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Response {
    pub fn json(mut self) -> (u16, Value) {
        (self.status, json(&io::read_to_string(self.body.by_ref()).unwrap()))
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
