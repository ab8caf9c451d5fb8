//! A removal is stopped at each of its calls, while a second process removes, forks or writes.
//!
//! Either may find a lock in its way, and then tries again afterwards. In the end no file has the text that a call has
//! promised to remove, and the store passes its audit.

use fastrand::Rng;

use super::runner::{sample, stop_at_call};
use crate::api::{Delete, Erase, Export, Labels, Operation};
use crate::simulation::check::{Case, find};
use crate::simulation::disk::SimulatedDisk;
use crate::simulation::workload::Client;
use crate::{ConversationId, Erasure, Error, Meta, Redact, Result, Store};

const FIRST: &str = "first-secret-1234";
const SECOND: &str = "second-secret-5678";

/// What a process does, and the texts that are then gone.
#[derive(Clone, Copy)]
struct Act {
    name: &'static str,
    run: fn(&Store) -> Result<()>,
    gone: &'static [&'static str],
}

fn ids(names: &[&str]) -> Vec<ConversationId> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn redact(store: &Store, secret: &str) -> Result<()> {
    store.redact(&Redact::secrets([secret])).map(drop)
}

/// Forks before and after the records, and forks of those, unless they are there from an earlier try.
fn fork(store: &Store) -> Result<()> {
    for (parent, at, child) in
        [("parent", 1, "early"), ("parent", u64::MAX, "late"), ("early", u64::MAX, "grandchild")]
    {
        match store.conversation(parent)?.at(at).fork(child) {
            Ok(_) | Err(Error::Refused(_) | Error::Erased(_) | Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

const REDACT: Act = Act { name: "redact", run: |store| redact(store, FIRST), gone: &[FIRST] };
const REDACT_ANOTHER: Act =
    Act { name: "redact another", run: |store| redact(store, SECOND), gone: &[SECOND] };
const FORK: Act = Act { name: "fork", run: fork, gone: &[] };
const FORK_AND_DELETE: Act = Act {
    name: "fork, and delete all but the new forks",
    run: |store| fork(store).and_then(|()| store.delete(&ids(&["parent", "heir"]))).map(drop),
    gone: &[],
};
const ERASE: Act = Act {
    name: "erase",
    run: |store| store.erase(&ids(&["parent"]), &Erasure::new().with_forks(true)).map(drop),
    gone: &[FIRST, SECOND],
};
const COMPACT: Act = Act { name: "compact", run: Store::compact, gone: &[] };

/// The secrets share one line, which a fork inherits, in a segment that is worth amending.
fn prepare() -> SimulatedDisk {
    let mut client = Client::new(SimulatedDisk::new(0));
    let store = client.store().unwrap();
    let mut rng = Rng::with_seed(1);
    store
        .conversation("bystander")
        .unwrap()
        .user(&String::from_iter((0..20_000).map(|_| rng.alphanumeric())))
        .unwrap();
    let parent = store.conversation("parent").unwrap();
    parent.user(&format!("{FIRST} and {SECOND}")).and_then(|_| parent.user("Thanks")).unwrap();
    parent.fork("heir").unwrap();
    store.compact().unwrap();
    client.close();
    client.disk
}

fn race(stopped: Act, other: Act) {
    let prepared = prepare();
    let mut rng = Rng::with_seed(1);
    for call in (0..).filter(|_| sample(8, &mut rng)) {
        let _case = Case(format!("`{}` stopped at call {call} for `{}`", stopped.name, other.name));
        let mut first = Client::new(prepared.fork());
        let mut second = Client::new(first.disk.other_process());
        first.store().and(second.store()).unwrap();

        let meanwhile = move || ((other.run)(second.store().unwrap()), second);
        let work = |first: &mut Client| (stopped.run)(first.store().unwrap()).unwrap();
        let Some((outcome, mut second)) = stop_at_call(&mut first, call, meanwhile, work) else { return };
        assert_eq!(find(&first.disk, stopped.gone), None);
        match outcome {
            Err(Error::Busy(_)) => (other.run)(second.store().unwrap()).unwrap(),
            outcome => outcome.unwrap(),
        }

        assert_eq!(find(&first.disk, &[stopped.gone, other.gone].concat()), None);
        for client in [&mut first, &mut second] {
            let shown = format!("{:?}", client.contents().unwrap());
            assert!(stopped.gone.iter().chain(other.gone).all(|text| !shown.contains(text)));
        }
        assert_eq!(second.store().unwrap().audit().verify().unwrap().problems, []);
    }
}

#[test]
fn two_redactions_of_one_line_both_hold() {
    race(REDACT, REDACT_ANOTHER);
}

#[test]
fn a_fork_and_a_redaction_leave_every_masked_line_vouched_for() {
    race(REDACT, FORK);
    race(FORK, REDACT);
    race(REDACT, FORK_AND_DELETE);
}

#[test]
fn an_erasure_holds_against_a_redaction_a_fork_and_a_compaction() {
    race(REDACT, ERASE);
    for other in [REDACT, FORK, COMPACT] {
        race(ERASE, other);
    }
}

/// What it has chosen is deleted before it gets there, and somebody else begins anew under that ID.
#[test]
fn a_removal_or_an_export_spares_a_newcomer_with_the_id_that_it_chose() {
    fn anns() -> Labels {
        Labels(vec![("user".into(), "ann".into())])
    }
    let jobs: [fn(&Store); 4] = [
        |store| (ERASE.run)(store).unwrap(),
        |store| drop(Erase { labels: anns(), ..Erase::default() }.run(store).unwrap()),
        |store| drop(Delete { labels: anns(), ..Delete::default() }.run(store).unwrap()),
        |store| {
            // It fails if the deletion comes while it reads.
            let lines = Export { labels: anns(), ..Export::default() }.run(store).unwrap_or_default();
            assert!(!lines.concat().contains("Anew"));
        },
    ];
    let mut client = Client::new(SimulatedDisk::new(0));
    let parent = client.store().unwrap().conversation("parent").unwrap();
    parent.user("Hello").and_then(|_| parent.fork("heir")?.record(Meta::new().set("user", "ann"))).unwrap();
    client.close();

    for (number, job) in jobs.into_iter().enumerate() {
        let mut newcomers = 0;
        for call in 0.. {
            let _case = Case(format!("job {number} stopped at call {call}"));
            let mut first = Client::new(client.disk.fork());
            let mut second = Client::new(first.disk.other_process());
            first.store().unwrap();
            let heir = second.store().unwrap().conversation("heir").unwrap();
            let meanwhile = move || (heir.delete().and_then(|_| heir.user("Anew")).is_ok(), heir, second);
            let work = |first: &mut Client| job(first.store().unwrap());
            let Some((has_come, heir, _second)) = stop_at_call(&mut first, call, meanwhile, work) else {
                break;
            };
            if has_come {
                newcomers += 1;
                assert_eq!(heir.transcript().all().unwrap().len(), 1);
            }
        }
        assert!(newcomers > 0);
    }
}
