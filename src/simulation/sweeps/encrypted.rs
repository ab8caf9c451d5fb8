//! Each sweep once more on an encrypted store, and the sweep of a rekey.

use super::faults::sweep_fault;
use super::power_loss::{moments, sweep_power_loss};
use super::processes::{sweep_stopped_reader, sweep_stopped_writer};
use super::restores::sweep_restores;
use super::runner::sweep;
use crate::simulation::check::Checker;
use crate::simulation::disk::{Fault, SimulatedDisk};
use crate::simulation::storage::PowerLoss;
use crate::simulation::workload::{Client, ROOT, Step, options};
use crate::{EncryptionKey, Error};

/// Gives the number of distinct crash states.
fn encrypted(name: &str, seed: u64, one: impl Fn(&mut Checker<'_>) + Sync) -> usize {
    let tally = sweep(&format!("{name}, encrypted"), seed..seed + 1, |checker| {
        checker.is_encrypted = true;
        one(checker);
    });
    tally.distinct
}

#[test]
fn power_loss() {
    assert!(encrypted("power loss", 20, |checker| sweep_power_loss(checker, checker.empty_disk())) >= 200);
}

#[test]
fn faults() {
    for (seed, fault) in (21..).zip([Fault::Kill, Fault::Errors(1), Fault::Errors(2), Fault::Full]) {
        assert!(encrypted(&format!("{fault:?}"), seed, |checker| sweep_fault(checker, fault)) >= 30);
    }
}

#[test]
fn stopped_processes_and_restores() {
    assert!(encrypted("stopped writer", 25, sweep_stopped_writer) >= 30);
    assert!(encrypted("stopped reader", 26, sweep_stopped_reader) >= 30);
    assert!(encrypted("restore", 27, sweep_restores) >= 30);
}

#[test]
fn a_power_loss_during_a_rekey_and_its_compaction_leaves_one_key_that_opens_all() {
    let new_key = EncryptionKey::from([2; 32]);
    let states = encrypted("rekey", 28, |checker| {
        let mut client = Client::new(checker.empty_disk());
        let steps = checker.workload.steps.iter().take_while(|step| !matches!(step, Step::Erase(_)));
        steps.for_each(|step| drop(client.run(step).unwrap()));
        let contents = client.contents().unwrap();

        let losses = std::array::from_fn(|_| PowerLoss::draw(&mut checker.rng));
        let rekeying = moments(&mut client, losses, |client| client.store()?.rekey(&new_key));
        let compacting = moments(&mut client, losses, |client| client.store()?.compact());
        for (moments, is_acknowledged) in [(rekeying, false), (compacting, true)] {
            for storage in moments.into_iter().flat_map(|moment| moment.disks) {
                let disk = SimulatedDisk::holding(storage, checker.seed);
                let opened = [options(&disk), options(&disk).key(new_key.clone())].map(|it| it.open(ROOT));
                let store = match opened {
                    [Err(Error::WrongKey(_)), Ok(store)] => store,
                    [Ok(store), Err(Error::WrongKey(_))] if !is_acknowledged => store,
                    other => panic!("the old key and the new gave {other:?}"),
                };
                assert!(Client::using(disk, store).contents().unwrap() == contents);
                checker.tally.states += 1;
                checker.tally.distinct += 1;
            }
        }
    });
    assert!(states >= 100);
}
