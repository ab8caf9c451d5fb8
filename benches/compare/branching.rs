//! Shapes of a store on which a cost could grow faster than the log: forks, open runs, and one very long replay.

use std::path::Path;
use std::thread;
use std::time::Duration;

use chatledger::{
    AgentRun, Audit, ContextOptions, Event, OnRefusal, Provider, ProviderMessage, Query, RunFact, RunId,
    Store, Uuid,
};

use crate::measure::{interleaved, percentile, scratch, seconds};
use crate::report::Report;
use crate::size::sized;
use crate::workload::{Shape, Workload};

/// Appends lines in batches, as the command line does.
pub fn append_all(store: &Store, lines: impl Iterator<Item = String>) {
    let mut events = lines.map(|line| Event::from_json(&line).unwrap()).peekable();
    while events.peek().is_some() {
        let answers = store.submit(events.by_ref().take(4096).collect(), OnRefusal::Stop).wait().unwrap();
        assert!(answers.iter().all(Result::is_ok));
    }
}

fn messages(conversation: &str, count: usize) -> impl Iterator<Item = String> + use<> {
    let id = conversation.parse().unwrap();
    (0..count).map(move |_| Event::new(&id, ProviderMessage::user("And then?")).unwrap().as_json().to_owned())
}

/// Work at the end of a conversation, each time in a store that has just been opened.
pub fn near_the_end(report: &mut Report) {
    let stores = [20_000, 200_000].map(sized).map(|count| {
        let dir = scratch();
        let store = Store::open(&dir).unwrap();
        append_all(&store, messages("parent", count));
        store.list(&Query::new()).unwrap();
        (dir, count as u64)
    });
    let times = interleaved(&stores, 9, |(dir, count)| {
        let open = || Store::open(dir).unwrap().conversation("parent").unwrap();
        let context =
            seconds(|| open().context(ContextOptions::new(Provider::OpenAi).last(2)).unwrap().repairs);
        open().user("And then?").unwrap();
        let list = seconds(|| Store::open(dir).unwrap().list(&Query::new()).unwrap());
        let fork = seconds(|| drop(open().at(count - 5).fork(Uuid::generate().to_string()).unwrap()));
        [context, list, fork].map(|seconds| seconds * 1e3)
    });
    let names = ["the context of the last 2", "a list after one append", "a fork near the end"];
    for (figure, name) in names.into_iter().enumerate() {
        let name = format!("Opening, and {name}: 20,000 and 200,000 messages");
        report.growth(&name, "ms", times[0][figure], times[1][figure]);
    }
}

/// The follower's thread looks at each commit, and must not look at each conversation.
pub fn idle_follower(report: &mut Report) {
    let appends = sized(1000);
    let stores = [500, 50_000].map(sized).map(|count| {
        let dir = scratch();
        let store = Store::open(&dir).unwrap();
        append_all(&store, (0..count).flat_map(|number| messages(&format!("chat-{number}"), 1)));
        let mut follower = store.conversation("chat-0").unwrap().follow(1);
        assert!(follower.next_timeout(Duration::from_millis(10)).is_none());
        (store.conversation("chat-1").unwrap(), follower, dir)
    });
    let times = interleaved(&stores, 5, |(chat, ..)| {
        [seconds(|| (0..appends).for_each(|_| drop(chat.user("Hi").unwrap()))) * 1e3 / appends as f64]
    });
    let name = "An append beside an idle follower: 500 and 50,000 conversations";
    report.growth(name, "ms", times[0][0], times[1][0]);
}

#[derive(Clone, Copy)]
enum Family {
    /// Each is a fork of the one before.
    Chain,
    /// Each is a fork of one parent, which grows between them.
    Siblings,
}

/// The milliseconds that it takes to append, verify and list an export of that many forks.
fn forks(family: Family, count: usize) -> [f64; 3] {
    let source = scratch();
    let store = Store::open(&source).unwrap();
    let mut parent = store.conversation("root").unwrap();
    for number in 0..count {
        append_all(&store, messages(parent.id().as_str(), 4));
        let fork = parent.fork(format!("fork-{number:06}")).unwrap();
        match family {
            Family::Chain => parent = fork,
            Family::Siblings => drop(fork.user("Or else?").unwrap()),
        }
    }
    let export =
        Vec::from_iter(store.export(&store.conversation_ids().unwrap()).unwrap().map(Result::unwrap));

    let dir = scratch();
    let dir: &Path = dir.path();
    let append = seconds(|| append_all(&Store::open(dir).unwrap(), export.into_iter()));
    let verify = seconds(|| assert!(Audit::open(dir).unwrap().verify().unwrap().ok));
    let list =
        seconds(|| assert_eq!(Store::open(dir).unwrap().list(&Query::new()).unwrap().len(), count + 1));
    [append, verify, list].map(|seconds| seconds * 1e3)
}

pub fn many_forks(report: &mut Report) {
    for (family, name) in [(Family::Chain, "a chain of forks"), (Family::Siblings, "forks of one parent")] {
        let times = interleaved(&[300, 3000].map(sized), 3, |count| forks(family, *count));
        for (number, command) in ["Appending", "Verifying", "Listing"].into_iter().enumerate() {
            report.growth(
                &format!("{command} {name}: 300 and 3,000"),
                "ms",
                times[0][number],
                times[1][number],
            );
        }
    }
}

pub fn open_runs(report: &mut Report) {
    let stores = [3_000, 30_000].map(sized).map(|runs| {
        let dir = scratch();
        let store = Store::open(&dir).unwrap();
        for conversation in ["a", "b"] {
            let start = |_| {
                let started = RunFact::Started { agent_id: "agent".into(), agent_version: "1.0.0".into() };
                let event =
                    Event::new(&conversation.parse().unwrap(), AgentRun::new(RunId::generate(), 1, started));
                event.unwrap().as_json().to_owned()
            };
            append_all(&store, (0..runs).map(start));
        }
        (store, dir)
    });
    let times = interleaved(&stores, 101, |(store, _)| {
        let in_turn =
            || ["a", "b"].map(|conversation| store.conversation(conversation).unwrap().user("Hi").unwrap());
        [seconds(in_turn) * 1e6 / 2.0]
    });
    let name = "An append to two conversations in turn: 3,000 and 30,000 open runs each";
    report.growth(name, "µs", times[0][0], times[1][0]);
}

pub fn beside_a_replay(report: &mut Report) {
    let dir = scratch();
    let mut workload = Workload::new(Shape { conversations: 1, ..Shape::USUAL }, 8);
    let server = Store::open(&dir).unwrap();
    let big = server.conversation(workload.conversation(0)).unwrap();
    let other = server.conversation("other").unwrap();
    big.user("Hello").unwrap();
    append_all(&Store::open(&dir).unwrap(), workload.by_ref().take(sized(1_000_000)));

    let mut waits = Vec::new();
    let replay = thread::spawn(move || seconds(|| big.user("And now?").unwrap()));
    while waits.is_empty() || !replay.is_finished() {
        waits.push(
            seconds(|| other.user("Meanwhile").and_then(|_| other.transcript().last(1)).unwrap()) * 1e3,
        );
    }
    let name = "An append after another process has added 1M events to the conversation";
    report.figure(name, "ms", replay.join().unwrap() * 1e3);
    let name = "Meanwhile, an append and a read of another: median and slowest";
    report.pair(name, "ms", percentile(waits.clone(), 0.5), percentile(waits, 1.0));
}
