//! A worker as the test sees it: a copy of this program, which reads steps and prints answers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use crate::places::Places;
use crate::step::{Answer, Step};

/// Makes the program a worker.
pub const WORKER: &str = "CHATLEDGER_TEST_WORKER";
/// Tells an answer from what the test harness prints.
pub const ANSWER: &str = "answer ";
/// Longer than any step needs, so that a fault fails the test and does not hang it.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Process {
    child: Child,
    answers: Receiver<(Answer, Instant)>,
}

impl Process {
    pub fn start(number: usize, places: &Places) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "on_disk", "--nocapture"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.env(WORKER, serde_json::to_string(&(number, places)).unwrap()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (sender, answers) = channel();
        // A kill may cut the last line short.
        let parsed = lines.filter_map(|line| serde_json::from_str(line.split_once(ANSWER)?.1).ok());
        std::thread::spawn(move || {
            parsed.map(|it| (it, Instant::now())).try_for_each(|it| sender.send(it).ok())
        });
        Self { child, answers }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, steps: &[Step]) {
        let lines = String::from_iter(steps.iter().map(|step| serde_json::to_string(step).unwrap() + "\n"));
        self.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).expect("a worker has failed");
    }

    /// The next answer, and when it came.
    pub fn answer(&self) -> (Answer, Instant) {
        match self.answers.recv_timeout(PATIENCE) {
            Ok(answer) => answer,
            Err(RecvTimeoutError::Timeout) => panic!("a worker is stuck"),
            Err(RecvTimeoutError::Disconnected) => panic!("a worker has failed"),
        }
    }

    /// Gives the answers that were still on their way.
    pub fn kill(mut self) -> Vec<Answer> {
        self.child.kill().unwrap();
        assert_ne!(self.child.wait().unwrap().code(), Some(crate::worker::FAILED), "a worker has failed");
        self.answers.iter().map(|(answer, _)| answer).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It fails if the worker has been killed already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
