//! What is particular to a scope: relative IDs, events and forks that cross its edge, damage, and large scopes.

use std::fs;

use chatledger::*;
use tempfile::tempdir;

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    ids_are_relative_except_in_events_and_anchors,
    events_outside_are_refused_in_their_places,
    erasing_a_scope_reaches_what_was_deleted_and_nothing_outside,
    a_removal_that_would_reach_a_fork_outside_is_refused,
    a_fork_from_outside_is_exported_as_a_conversation_of_its_own,
    the_feed_has_the_scopes_changes_and_its_cursor_serves_no_other,
    a_copy_gets_the_scope_and_a_fork_from_outside_only_if_it_has_the_parent,
    #[cfg(feature = "search")]
    a_large_scope_is_listed_and_searched_through_the_views
);

fn with_ann(site: &Site) -> (Store, Store) {
    let whole = site.open("one");
    (whole.scope(["acme"]).unwrap().scope(["ann"]).unwrap(), whole)
}

fn is_forbidden<T: std::fmt::Debug>(result: Result<T>) -> bool {
    refusal(result).code() == RefusalCode::Forbidden
}

fn listed(store: &Store, query: &Query) -> Vec<String> {
    store.list(query).unwrap().iter().map(|row| row.conversation_id.to_string()).collect()
}

fn ids_are_relative_except_in_events_and_anchors(site: &Site) {
    let (ann, whole) = with_ann(site);
    let chat = ann.conversation("chat").unwrap();
    assert_eq!(chat.user("Hello").unwrap().conversation_id, id("chat"));
    assert_eq!(ann.append(say("acme/ann/chat", "Again")).unwrap().conversation_id, id("chat"));
    let fork = chat.fork("fork").unwrap();
    assert_eq!([fork.id(), fork.whole_id()], [&id("fork"), &id("acme/ann/fork")]);
    assert_eq!(fork.anchor().unwrap(), whole.conversation("acme/ann/fork").unwrap().anchor().unwrap());
    assert_eq!(stored_lines(&ann, "fork"), stored_lines(&whole, "acme/ann/fork"));

    // An ID that begins as the scope does is shortened once.
    let absent = ann.conversation("acme/ann/chat").unwrap();
    assert!(matches!(absent.summary(), Err(Error::NotFound(id)) if id == *absent.id()));
    let erased = ann.erase(&[id("chat")], &Erasure::new());
    assert!(matches!(erased, Err(Error::HasForks(forks)) if forks == [id("fork")]));
    assert!(ann.conversation("x".repeat(1024)).is_err());
}

fn events_outside_are_refused_in_their_places(site: &Site) {
    let (ann, whole) = with_ann(site);
    let codes = |on_refusal| {
        let events = ["acme/ann/a", "a", "acme/ann/b", "acme/bob/a"].map(|id| say(id, "Hi"));
        let answers = ann.submit(events.into(), on_refusal).wait().unwrap();
        Vec::from_iter(answers.into_iter().map(|answer| answer.err().map(|refusal| refusal.code())))
    };
    let forbidden = Some(RefusalCode::Forbidden);
    assert_eq!(codes(OnRefusal::Stop), [None, forbidden]);
    assert_eq!(codes(OnRefusal::Continue), [None, forbidden, None, forbidden]);

    let theirs = whole.conversation("acme/bob/a").unwrap();
    theirs.user("Private").unwrap();
    let Anchor { conversation_id: parent, position, head, .. } = theirs.anchor().unwrap();
    let fork = Event::from_json(
        &serde_json::json!({
            "kind": "fork", "conversationId": "acme/ann/stolen",
            "event": {"eventId": "f", "parent": parent, "position": position, "head": head},
        })
        .to_string(),
    )
    .unwrap();
    let stolen = ann.conversation("stolen").unwrap();
    assert!(is_forbidden(stolen.record(fork.body().clone())));
    assert!(is_forbidden(stolen.append_batch([fork.clone()], Expect::Any)));
    assert!(is_forbidden(ann.append(fork.clone())));
    whole.append(fork).unwrap();
}

fn erasing_a_scope_reaches_what_was_deleted_and_nothing_outside(site: &Site) {
    let (ann, whole) = with_ann(site);
    add(&whole, &["acme/ann/a", "acme/ann/sub/b", "acme/ann/deleted"].map(|id| say(id, "Zanzibar")));
    add(&whole, &[say("acme/anna/a", "Zagreb")]);
    ann.conversation("deleted").unwrap().fork("fork").unwrap();
    ann.delete(&[id("deleted")]).unwrap();
    whole.list(&Query::new()).unwrap();

    assert!(is_forbidden(whole.erase_all(&Erasure::new())));
    assert_eq!(ann.erase_all(&Erasure::new()).unwrap(), ["a", "deleted", "fork", "sub/b"].map(id));
    assert_eq!(ann.erase_all(&Erasure::new()).unwrap(), []);
    assert_eq!(listed(&whole, &Query::new()), ["acme/anna/a"]);
    let holds_text =
        |path: &_| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains("Zanzibar");
    assert!(!files(site.dir.path()).iter().any(holds_text));
    assert_verifies(&whole);
}

fn a_removal_that_would_reach_a_fork_outside_is_refused(site: &Site) {
    let (ann, whole) = with_ann(site);
    let chat = ann.conversation("chat").unwrap();
    chat.user("sk-shared").unwrap();
    whole.conversation("acme/ann/chat").unwrap().fork("acme/bob/copy").unwrap();
    chat.user("sk-later").unwrap();
    let before = stored_lines(&whole, "acme/bob/copy");

    assert!(is_forbidden(ann.erase(&[id("chat")], &Erasure::new())));
    assert!(is_forbidden(ann.erase_all(&Erasure::new())));
    assert!(is_forbidden(ann.redact(&Redact::secrets(["sk-shared", "sk-later"]))));
    assert_eq!(chat.position().unwrap().get(), 2);
    // Neither of these takes anything from the fork.
    assert_eq!(ann.redact(&Redact::secrets(["sk-later"])).unwrap().conversations, [id("chat")]);
    assert!(chat.delete().unwrap());
    assert_eq!(stored_lines(&whole, "acme/bob/copy"), before);
}

fn the_feed_has_the_scopes_changes_and_its_cursor_serves_no_other(site: &Site) {
    let (ann, whole) = with_ann(site);
    let read = |after: Option<&str>| {
        let (mut seen, mut last) = (Vec::new(), String::new());
        for change in ann.changes(after).unwrap() {
            match change.unwrap() {
                Change::Record { conversation_id, record } => {
                    seen.push(format!("{conversation_id} {}", record.position));
                }
                Change::Reset { conversation_id, .. } => seen.push(format!("{conversation_id} reset")),
                Change::Cursor { cursor } => last = cursor,
            }
        }
        (seen, last)
    };
    add(&whole, &["acme/ann/a", "acme/ann/", "acme/bob/a"].map(|id| say(id, "Hi")));
    let (seen, cursor) = read(None);
    assert_eq!(seen, ["a 1"]);

    whole.delete(&["acme/ann/a", "acme/ann/", "acme/bob/a"].map(id)).unwrap();
    let (seen, _) = read(Some(&cursor));
    assert!(seen[0] == "a reset" && seen.iter().all(|change| change.starts_with("a ")), "{seen:?}");
    for other in [whole.scope(["acme", "bob"]).unwrap(), whole] {
        assert!(matches!(other.changes(Some(&cursor)), Err(Error::CursorInvalid(_))));
    }
}

fn a_copy_gets_the_scope_and_a_fork_from_outside_only_if_it_has_the_parent(site: &Site) {
    let (ann, whole) = with_ann(site);
    let dir = tempdir().unwrap();
    let copy = Store::open(&dir).unwrap();
    add(&whole, &["acme/ann/a", "acme/ann/", "templates/a"].map(|id| say(id, "Hi")));
    whole.conversation("templates/a").unwrap().fork("acme/ann/fork").unwrap();
    assert_eq!(ann.sync(&copy).unwrap().diverged, [id("fork")]);
    assert_eq!(copy.conversation_ids().unwrap(), [id("acme/ann/a")]);
    assert!(is_forbidden(whole.sync(&copy.scope(["acme"]).unwrap())));

    assert_eq!(whole.scope(["templates"]).unwrap().sync(&copy).unwrap().events, 1);
    assert_eq!(ann.sync(&copy).unwrap().diverged, []);
    assert_eq!(stored_lines(&copy, "acme/ann/fork"), stored_lines(&whole, "acme/ann/fork"));
    assert_verifies(&copy);
}

fn a_fork_from_outside_is_exported_as_a_conversation_of_its_own(site: &Site) {
    let (ann, whole) = with_ann(site);
    let template = whole.conversation("template").unwrap();
    template.user("Forgotten").and_then(|_| template.delete()).unwrap();
    template.system("Be brief. sk-123456").unwrap();
    add(&whole, &turn("template", 2));
    template.fork("acme/ann/chat").unwrap();
    whole.redact(&Redact::secrets(["sk-123456"])).unwrap();
    let chat = ann.conversation("chat").unwrap();
    chat.user("Mine").unwrap();
    chat.fork("again").unwrap().user("Mine too").unwrap();
    assert!(is_forbidden(ann.redact(&Redact::secrets(["Be brief"]))));
    assert!(ann.audit().verify().unwrap().ok);

    let lines = Vec::from_iter(ann.export(&ann.conversation_ids().unwrap()).unwrap().map(Result::unwrap));
    assert!(!lines.concat().contains("template"));
    let dir = tempdir().unwrap();
    let copy = Store::open(&dir).unwrap();
    restore(&copy, lines.into_iter().map(Ok));
    assert_verifies(&copy);
    for name in ["acme/ann/chat", "acme/ann/again"] {
        let [ours, copied] =
            [&whole, &copy].map(|it| it.conversation(name).unwrap().context(Provider::OpenAi).unwrap());
        assert_eq!(serde_json::json!(ours), serde_json::json!(copied));
    }
}

#[cfg(feature = "search")]
fn a_large_scope_is_listed_and_searched_through_the_views(site: &Site) {
    let whole = site.open_with(Store::options(), "one").unwrap();
    let mut events = Vec::new();
    for number in 0..1100 {
        for user in ["ann", "anna"] {
            let name = format!("{user}/{number}");
            let labels = Meta::new().set("tens", (number / 10).to_string());
            events.extend([
                say(&name, &format!("Hello {user} n{number}")),
                Event::new(&id(&name), labels).unwrap(),
            ]);
        }
    }
    add(&whole, &events);
    let ann = whole.scope(["ann"]).unwrap();
    assert_eq!(listed(&ann, &Query::new()).len(), 1100);
    assert_eq!(listed(&ann, &Query::new().label("tens", "7").limit(2)), ["79", "78"]);
    for _ in 0..3 {
        let found = |words| {
            Vec::from_iter(ann.search(&Search::new(words)).unwrap().into_iter().map(|hit| hit.snippet))
        };
        assert_eq!([found("n77"), found("anna")], [vec!["Hello ann n77"], vec![]]);
    }
    assert!(files(site.dir.path()).iter().any(|path| path.ends_with("search/meta.json")));
}

#[test]
fn damage_shows_only_in_the_scope_that_it_is_in_and_names_no_file() {
    let dir = tempdir().unwrap();
    let whole = Store::open(&dir).unwrap();
    add(&whole, &[say("bob/chat", "Zanzibar")]);
    add(&whole, &[say("ann/chat", "Hello")]);
    whole.conversation("bob/chat").unwrap().fork("cyd/copy").unwrap();
    drop(whole);
    let _ = fs::remove_dir_all(dir.path().join("views"));
    for path in files(&dir.path().join("log")) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(start) = bytes.windows(8).position(|it| it == b"Zanzibar") {
            bytes[start] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }

    let whole = Store::open(&dir).unwrap();
    assert_eq!(
        whole.list(&Query::new().mark_damaged()).unwrap().iter().flat_map(|row| &row.damage).count(),
        2
    );
    let [ann, cyd] = ["ann", "cyd"].map(|name| whole.scope([name]).unwrap());
    assert_eq!(listed(&ann, &Query::new().mark_damaged().label("k", "v")), [""; 0]);
    assert_eq!(listed(&ann, &Query::new()), ["chat"]);
    assert!(ann.audit().verify().unwrap().ok);

    let copy = cyd.conversation("copy").unwrap();
    let report = cyd.audit().verify().unwrap();
    assert_eq!(report.problems.len(), 1);
    let told = [
        cyd.list(&Query::new().mark_damaged()).unwrap().remove(0).damage.unwrap(),
        cyd.list(&Query::new()).unwrap_err().to_string(),
        cyd.export(&[id("copy")]).unwrap().next().unwrap().unwrap_err().to_string(),
        copy.transcript().all().unwrap_err().to_string(),
        copy.records(0).unwrap().next().unwrap().unwrap_err().to_string(),
        copy.follow(0).next().unwrap().unwrap_err().to_string(),
        copy.user("More").unwrap_err().to_string(),
        report.problems[0].to_string(),
    ];
    for text in told {
        assert!(text.contains("damaged") && !text.contains("bob") && !text.contains(".active"), "{text}");
    }
}

#[test]
fn files_and_opencodes_events_are_imported_into_each_scope_apart() {
    let dir = tempdir().unwrap();
    let whole = Store::open(dir.path().join("store")).unwrap();
    let folder = dir.path().join("files");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("trip.json"), r#"{"messages": [{"role": "user", "content": "Hi"}]}"#).unwrap();
    let prompted = r#"{"id": "evt_1", "type": "session.next.synthetic",
        "data": {"timestamp": 1, "sessionID": "ses_1", "messageID": "msg_1", "text": "Hi"}}"#;
    for name in ["ann", "bob"] {
        let scope = whole.scope([name]).unwrap();
        let options = ImportOptions::new().format(ImportFormat::Provider(Provider::OpenAi));
        let reports = [(); 2].map(|()| scope.import(&[&folder], &options).unwrap());
        assert_eq!(reports.map(|report| (report.appended, report.unchanged)), [(1, 0), (0, 1)]);
        api::call(&scope, "append", &format!(r#"{{"events": {prompted}}}"#)).unwrap();
    }
    assert_eq!(whole.conversation_ids().unwrap(), ["ann/ses_1", "ann/trip", "bob/ses_1", "bob/trip"].map(id));
    assert!(stored_lines(&whole, "ann/trip")[0].contains("salt"));
    assert_verifies(&whole);
}
