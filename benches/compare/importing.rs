//! Importing Claude Code's files: the first time beside merely parsing them, again beside merely listing them, and the
//! memory that one large file takes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use chatledger::{ImportOptions, Store};
use serde_json::{Value, json};

use crate::measure::{bytes, child, percentile, run, scratch, seconds};
use crate::report::Report;
use crate::size::{rounds, sized};

const FILES: usize = 5000;
const FILES_IN_A_PROJECT: usize = 100;
const TURNS_IN_A_FILE: usize = 8;

/// Text whose words repeat about as often as those of source code do.
fn words(random: &mut fastrand::Rng, count: usize) -> String {
    let mut text = String::new();
    for number in 0..count {
        let rank = random.u32(..4000).min(random.u32(..4000)).min(random.u32(..4000));
        text += &format!(
            "{:x}{}",
            rank.wrapping_mul(2_654_435_761) >> 10,
            if number % 9 == 8 { '\n' } else { ' ' }
        );
    }
    text
}

/// Each turn has a prompt, a reply of three lines with a call, its result, an answer and two bookkeeping lines. As in
/// the real files, a result is written twice.
fn write_session(path: &Path, session: usize, turns: usize) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    let random = &mut fastrand::Rng::with_seed(session as u64);
    let uuid = |random: &mut fastrand::Rng| format!("{:036x}", random.u128(..));
    let mut parent = Value::Null;
    for _ in 0..turns {
        let [first, second, call] = [(); 3].map(|()| uuid(random));
        let reply = |id: &str, block: Value| {
            let usage = json!({"input_tokens": 45, "cache_creation_input_tokens": 220, "cache_read_input_tokens": 12370,
                               "output_tokens": 171, "service_tier": "standard"});
            let message = json!({"id": id, "type": "message", "role": "assistant", "model": "claude-sonnet-4-5",
                                 "content": [block], "stop_reason": null, "usage": usage});
            json!({"type": "assistant", "message": message, "requestId": id})
        };
        let output = words(random, 250);
        let result = json!([{"type": "tool_result", "tool_use_id": call, "content": output}]);
        let lines = [
            json!({"type": "user", "message": {"role": "user", "content": words(random, 25)}}),
            reply(
                &first,
                json!({"type": "thinking", "thinking": words(random, 50), "signature": uuid(random)}),
            ),
            reply(&first, json!({"type": "text", "text": words(random, 15)})),
            reply(
                &first,
                json!({"type": "tool_use", "id": call, "name": "Bash", "input": {"command": words(random, 8)}}),
            ),
            json!({"type": "progress", "data": {"type": "hook_progress", "hookName": "PreToolUse"}}),
            json!({"type": "user", "message": {"role": "user", "content": result}, "toolUseResult": {"stdout": output}}),
            reply(&second, json!({"type": "text", "text": words(random, 60)})),
            json!({"type": "system", "subtype": "turn_duration", "durationMs": 5120}),
        ];
        for mut line in lines {
            let own = json!(uuid(random));
            let common = json!({"uuid": own, "parentUuid": parent, "isSidechain": false, "userType": "external",
                                "cwd": "/home/user/project", "sessionId": format!("{session:036}"), "version": "2.1.0",
                                "gitBranch": "main", "timestamp": "2026-03-01T09:30:00.000Z"});
            line.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
            writeln!(file, "{line}").unwrap();
            parent = own;
        }
    }
}

fn each_file(folder: &Path, visit: &mut impl FnMut(fs::DirEntry)) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_dir() { each_file(&entry.path(), visit) } else { visit(entry) }
    }
}

fn parse(file: fs::DirEntry) {
    for line in BufReader::new(File::open(file.path()).unwrap()).lines() {
        std::hint::black_box(serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    }
}

pub fn import_as_child(store: &Path, folder: &str) {
    let store = Store::open(store).unwrap();
    let report = store.import(&[folder], &ImportOptions::new()).unwrap();
    assert!(report.files > 0 && report.errors.is_empty(), "{report:?}");
    store.close().unwrap();
}

/// An import is timed as a whole process, which opens and closes its store.
pub fn claude_code(report: &mut Report) {
    let median =
        |measure: &mut dyn FnMut() -> f64| percentile((0..rounds(3)).map(|_| measure()).collect(), 0.5);
    let home = scratch();
    for session in 0..sized(FILES) {
        let project = home.path().join(format!("projects/{}", session / FILES_IN_A_PROJECT));
        fs::create_dir_all(&project).unwrap();
        write_session(&project.join(format!("{session:036}.jsonl")), session, TURNS_IN_A_FILE);
    }
    let mut store = scratch();
    let parsing = median(&mut || seconds(|| each_file(home.path(), &mut parse)));
    let first = median(&mut || {
        store = scratch();
        run(child("import", store.path()).arg(home.path())).0
    });
    let name = format!("5,000 Claude Code files, {:.0} MB", bytes(home.path()) / 1e6);
    report.growth(&format!("{name}: parsing with `serde_json`, and the first import"), "s", parsing, first);

    let listing = median(&mut || {
        seconds(|| each_file(home.path(), &mut |file| assert!(file.metadata().unwrap().len() > 0)))
    });
    let again = median(&mut || run(child("import", store.path()).arg(home.path())).0);
    report.growth(
        &format!("{name}: listing with sizes, and importing again"),
        "ms",
        listing * 1e3,
        again * 1e3,
    );

    let [small, large] = [10_000, 100_000].map(sized).map(|turns| {
        let home = scratch();
        write_session(&home.path().join("long.jsonl"), 0, turns);
        (bytes(home.path()) / 1e6, run(child("import", scratch().path()).arg(home.path())).1)
    });
    let name = format!("Importing one Claude Code file of {:.0} and {:.0} MB: peak memory", small.0, large.0);
    report.growth(&name, "MiB", small.1, large.1);
}
