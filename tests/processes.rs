//! Eight processes on one store, each appending, following, listing, auditing and compacting until it is killed.

#[path = "common/build.rs"]
mod build;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use build::*;
use chatledger::*;

const TEST: &str = "eight_processes_that_are_killed_again_and_again_lose_and_double_nothing";
const WORKER: &str = "CHATLEDGER_TEST_WORKER";

/// The event that belongs at a position. Whoever sends it, and however often, it must end up there.
fn event(conversation: &str, position: u64) -> Event {
    let text = format!("Message {position} of {conversation}. ").repeat(10);
    Event::with_id(
        &id(conversation),
        &position.to_string().parse().unwrap(),
        None,
        ProviderMessage::user(&text),
    )
    .unwrap()
}

fn write(store: &Store, conversation: &str) {
    let known = store.conversation(conversation).unwrap().position().unwrap().get();
    for position in known.saturating_sub(2) + 1.. {
        assert_eq!(store.append(event(conversation, position)).unwrap().position.get(), position);
        println!("\nstored {conversation} {position}");
    }
}

fn work(dir: &str, number: &str) {
    // Printing panics too once the test has gone, so no worker outlives it.
    std::panic::set_hook(Box::new(|panic| {
        let _ = writeln!(std::io::stdout(), "\nfailed: {}", panic.to_string().replace('\n', " "));
        std::process::exit(1);
    }));
    let store = tiny().segment_bytes(64 << 10).open(dir).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| write(&store, &format!("own-{number}")));
        scope.spawn(|| write(&store, "shared"));
        scope.spawn(|| {
            for (position, record) in (1..).zip(store.conversation("shared").unwrap().follow(0)) {
                assert_eq!(record.unwrap(), Record::new(position, event("shared", position)));
                println!("\nstored shared {position}");
            }
        });
        for turn in number.parse::<u64>().unwrap().. {
            match turn % 3 {
                0 => store.compact().unwrap(),
                1 => drop(store.list(&Query::new()).unwrap()),
                _ => assert_eq!(store.audit().verify().unwrap().problems, []),
            }
            thread::sleep(Duration::from_millis(50));
        }
    });
}

fn spawn(dir: &std::path::Path, number: usize, lines: Sender<String>) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", TEST, "--nocapture"]).env(WORKER, format!("{number} {}", dir.display()));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    thread::spawn(move || output.lines().map_while(|line| line.ok()).try_for_each(|line| lines.send(line)));
    child
}

struct Workers(Vec<Child>);

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

#[test]
fn eight_processes_that_are_killed_again_and_again_lose_and_double_nothing() {
    if let Some((number, dir)) = std::env::var(WORKER).unwrap_or_default().split_once(' ') {
        return work(dir, number);
    }
    let (dir, (sender, output)) = (tempfile::tempdir().unwrap(), channel());
    let mut workers = Workers((0..8).map(|number| spawn(dir.path(), number, sender.clone())).collect());
    let (mut seen, mut rng) = (BTreeMap::<String, u64>::new(), fastrand::Rng::with_seed(1));
    // Says whether the line tells of progress in a worker's own conversation.
    let mut note = |line: String| {
        assert!(!line.starts_with("failed"), "a worker {line}");
        let Some((conversation, position)) = line.strip_prefix("stored ").and_then(|it| it.split_once(' '))
        else {
            return false;
        };
        let most = seen.entry(conversation.to_owned()).or_default();
        *most = position.parse::<u64>().unwrap_or(0).max(*most);
        conversation != "shared"
    };
    for _ in 0..40 {
        for _ in 0..rng.usize(20..150) {
            while !note(output.recv_timeout(Duration::from_secs(120)).expect("the workers are stuck")) {}
        }
        let number = rng.usize(..8);
        drop(Workers(vec![workers.0.remove(number)]));
        workers.0.insert(number, spawn(dir.path(), number, sender.clone()));
    }
    drop((workers, sender));
    for line in output {
        note(line);
    }

    let store = Store::open(&dir).unwrap();
    assert_eq!(seen.len(), 9);
    for (conversation, acknowledged) in seen {
        let held = lines(&store, &conversation);
        let sent =
            Vec::from_iter((1..=acknowledged.max(held.len() as u64)).map(|it| event(&conversation, it)));
        assert!(held == lines_of(&sent), "{conversation} has {} of {acknowledged}", held.len());
    }
    assert_verifies(&store);
}
