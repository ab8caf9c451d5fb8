//! Eight processes on one store, each appending, following, forking, erasing, redacting, listing, auditing and
//! compacting until it is killed.

#[path = "common/build.rs"]
mod build;

use std::collections::{BTreeMap, BTreeSet};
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

/// Makes a conversation with a fork, and erases both. Another fork, of the shared conversation, stays.
fn fork_and_erase(store: &Store) {
    let name = Uuid::generate().to_string();
    let shared = store.conversation("shared").unwrap();
    if shared.position().unwrap().get() > 0 {
        shared.at(1).fork(format!("kept-{name}")).unwrap();
        println!("\nforked kept-{name}");
    }
    let doomed = store.conversation(format!("doomed-{name}")).unwrap();
    doomed.record(Meta::new().set("user", secret(&name))).unwrap();
    doomed.fork(format!("doomed-{name}-fork")).unwrap();
    assert_eq!(store.erase(&[doomed.id().clone()], &Erasure::new().with_forks(true)).unwrap().len(), 2);
    println!("\nerased {name}");
}

/// Leaks a secret into a conversation that all share, and redacts it there while the others do the same.
fn fork_and_redact(store: &Store) {
    let name = Uuid::generate().to_string();
    let leaky = store.conversation("leaky").unwrap();
    let leak = leaky.user(&secret(&name)).unwrap();
    leaky.at(leak.position).fork(format!("leaky-{name}")).unwrap();
    store.redact(&Redact::secrets([secret(&name)]).only_in(&[id("leaky")])).unwrap();
    println!("\nredacted {name}");
}

fn secret(name: &str) -> String {
    format!("secret-{name}")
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
            match turn % 5 {
                0 => store.compact().unwrap(),
                1 => drop(store.list(&Query::new()).unwrap()),
                2 => fork_and_erase(&store),
                3 => fork_and_redact(&store),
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

/// What the workers have reported as done.
#[derive(Default)]
struct Acknowledged {
    positions: BTreeMap<String, u64>,
    forks: BTreeSet<String>,
    erasures: BTreeSet<String>,
    redactions: BTreeSet<String>,
    /// How many events of their own conversations they have stored.
    progress: usize,
}

impl Acknowledged {
    fn note(&mut self, line: &str) {
        assert!(!line.starts_with("failed"), "a worker {line}");
        match Vec::from_iter(line.split(' '))[..] {
            ["stored", conversation, position] => {
                let most = self.positions.entry(conversation.to_owned()).or_default();
                *most = position.parse::<u64>().unwrap().max(*most);
                self.progress += usize::from(conversation != "shared");
            }
            ["forked", name] => drop(self.forks.insert(name.to_owned())),
            ["erased", name] => drop(self.erasures.insert(name.to_owned())),
            ["redacted", name] => drop(self.redactions.insert(name.to_owned())),
            _ => {}
        }
    }
}

#[test]
fn eight_processes_that_are_killed_again_and_again_lose_and_double_nothing() {
    if let Some((number, dir)) = std::env::var(WORKER).unwrap_or_default().split_once(' ') {
        return work(dir, number);
    }
    let dir = tempfile::tempdir().unwrap();
    let (sender, output) = channel();
    let mut workers = Workers((0..8).map(|number| spawn(dir.path(), number, sender.clone())).collect());
    let mut acknowledged = Acknowledged::default();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    while kills < 40
        || acknowledged.erasures.len().min(acknowledged.redactions.len()) < 3
        || acknowledged.forks.is_empty()
    {
        let goal = acknowledged.progress + rng.usize(20..150);
        while acknowledged.progress < goal {
            acknowledged.note(&output.recv_timeout(Duration::from_secs(120)).expect("the workers are stuck"));
        }
        // A worker may be killed in each of its redactions, so the last ones are left to finish.
        if kills == 40 {
            continue;
        }
        let number = rng.usize(..8);
        drop(Workers(vec![workers.0.remove(number)]));
        workers.0.insert(number, spawn(dir.path(), number, sender.clone()));
        kills += 1;
    }
    drop((workers, sender));
    for line in output {
        acknowledged.note(&line);
    }

    let store = Store::open(&dir).unwrap();
    assert_eq!(acknowledged.positions.len(), 9);
    for (conversation, position) in acknowledged.positions {
        let held = lines(&store, &conversation);
        let sent = Vec::from_iter((1..=position.max(held.len() as u64)).map(|it| event(&conversation, it)));
        assert!(held == lines_of(&sent), "{conversation} has {} of {position}", held.len());
    }
    for fork in acknowledged.forks {
        assert_eq!(lines(&store, &fork)[0], event("shared", 1).as_json());
    }
    let erased = store.audit().verify().unwrap().erased;
    let bytes = Vec::from_iter(files(dir.path()).iter().flat_map(std::fs::read).flatten());
    for name in acknowledged.erasures {
        assert!(
            erased.contains(&id(&format!("doomed-{name}")))
                && erased.contains(&id(&format!("doomed-{name}-fork")))
        );
        assert_eq!(memchr::memmem::find(&bytes, secret(&name).as_bytes()), None);
    }
    let shown = lines(&store, "leaky").concat();
    for secret in acknowledged.redactions.iter().map(|name| secret(name)) {
        assert!(!shown.contains(&secret) && memchr::memmem::find(&bytes, secret.as_bytes()).is_none());
    }
    assert_verifies(&store);
}
