//! Checks each line as if it were being appended: its form, its event ID, the rules, and its place in the chain.
//!
//! A fork's lines must be judged against all that it inherits, and checking each fork from its first inherited line
//! would be quadratic. So the conversations are walked as a tree. At the position where a fork branches off, the walk
//! turns into the fork's own lines, and afterwards undoes what they did to the state and goes on with the parent.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::report::Problem;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Event, EventId, Head, MaskedLine, Position};
use crate::lifecycle::{self, Rules, Undo};
use crate::log::{History, Link, Log, Need, Origin, Tip, needs};

/// The first thing that is wrong with a conversation.
pub(super) enum Flaw {
    Problem(Problem),
    /// A masked line has no record, in a conversation that `sync` wrote last. The record, or the tombstone that makes it
    /// needless, comes in a later commit than the line, so a sync that is under way or was killed leaves this.
    AwaitsSync(Problem),
}

/// The flaw of each conversation that has one, among `ids` and what those inherit. `advance` is told the size
/// of the lines as they pass.
pub(super) fn check(
    log: &Arc<dyn Log>,
    tips: &HashMap<ConversationId, Tip>,
    ids: &[ConversationId],
    advance: &mut dyn FnMut(u64),
) -> Result<Vec<Flaw>> {
    let mut ids = Vec::from_iter(ids);
    ids.sort();
    let mut walk = Walk { log, tree: Tree::new(needs(tips, ids)), state: State::default(), advance };
    for root in std::mem::take(&mut walk.tree.roots) {
        walk.visit(root)?;
        walk.state = State::default();
    }
    let mut flaws = Vec::new();
    walk.tree.branches.sort_by_key(|branch| branch.need.conversation);
    for Branch { need, fault, lacks_a_record, .. } in walk.tree.branches {
        // What a deleted conversation keeps for its forks is reported as theirs.
        if let Some(fault) = fault.filter(|_| need.floor == need.tip.marks.floor) {
            let problem = Problem { conversation_id: Some(need.conversation.clone()), ..fault };
            // Its lines may have gone while they were being read.
            let now = match log.tip(need.conversation) {
                Err(Error::Damaged(_)) => None,
                now => now?,
            };
            if now.is_none_or(|now| {
                (now.floor(), now.last_removal()) == (need.tip.floor(), need.tip.last_removal())
            }) {
                let awaits_sync = lacks_a_record && need.tip.copied_from.is_some();
                flaws.push(if awaits_sync { Flaw::AwaitsSync(problem) } else { Flaw::Problem(problem) });
            }
        }
    }
    Ok(flaws)
}

struct Tree<'a> {
    branches: Vec<Branch<'a>>,
    /// The branches that inherit nothing.
    roots: Vec<usize>,
}

/// A stretch of one conversation's own lines.
struct Branch<'a> {
    need: Need<'a>,
    /// The position that its first line follows.
    after: Position,
    /// The branches that start from its lines, the last to branch off first.
    forks: Vec<usize>,
    fault: Option<Problem>,
    /// Whether its fault is only that of a masked line with no record.
    lacks_a_record: bool,
}

impl<'a> Tree<'a> {
    /// An ancestor comes before its forks among the needs.
    fn new(needs: Vec<Need<'a>>) -> Self {
        let mut tree = Self { branches: Vec::new(), roots: Vec::new() };
        let mut numbers = HashMap::new();
        for (number, need) in needs.into_iter().enumerate() {
            let after = need.own_lines().start().previous();
            let mut fault = None;
            match tree.owner(&numbers, &need, after) {
                Ok(Some(owner)) => tree.branches[owner].forks.push(number),
                Ok(None) => tree.roots.push(number),
                Err(reason) => fault = Some(Problem::of(need.conversation, None, reason)),
            }
            numbers.insert((need.conversation, need.floor), number);
            tree.branches.push(Branch { need, after, forks: Vec::new(), fault, lacks_a_record: false });
            // The forks of a branch that is never visited share its fault.
            if let Some((parent, _)) = tree.branches[number].need.parent()
                && let Some(&parent) = numbers.get(&(parent, tree.branches[number].need.floor))
                && tree.branches[number].fault.is_none()
            {
                tree.branches[number].fault = tree.branches[parent].fault.clone();
            }
        }
        for number in 0..tree.branches.len() {
            let mut forks = std::mem::take(&mut tree.branches[number].forks);
            forks.sort_by_key(|fork| std::cmp::Reverse(tree.branches[*fork].after));
            tree.branches[number].forks = forks;
        }
        tree
    }

    /// The branch that has the line at `after`, from which a fork starts. That may be its parent's parent.
    fn owner(
        &self,
        numbers: &HashMap<(&ConversationId, Position), usize>,
        need: &Need<'_>,
        after: Position,
    ) -> Result<Option<usize>, String> {
        let mut ancestor = need.parent();
        while let Some((parent, _)) = ancestor {
            let number =
                *numbers.get(&(parent, need.floor)).ok_or(format!("its ancestor `{parent}` is missing"))?;
            let branch = &self.branches[number];
            if branch.need.tip.is_erased() {
                return Err(format!("its ancestor `{parent}` was erased"));
            }
            if branch.after < after {
                return Ok(Some(number));
            }
            ancestor = branch.need.parent();
        }
        Ok(None)
    }

    /// Gives a fault to a branch, and to all that start from lines of it that were not reached.
    fn fail(&mut self, number: usize, fault: &Problem) {
        let mut failed = vec![number];
        while let Some(number) = failed.pop() {
            self.branches[number].fault = Some(fault.clone());
            failed.append(&mut self.branches[number].forks);
        }
    }
}

/// What the lines on the way from the root to here have left behind.
#[derive(Default)]
struct State {
    rules: Rules,
    /// Hashes of the event IDs. The key is random, so that nobody can make them collide.
    ids: foldhash::HashSet<u64>,
    hasher: RandomState,
}

struct Walk<'a> {
    log: &'a Arc<dyn Log>,
    tree: Tree<'a>,
    state: State,
    advance: &'a mut dyn FnMut(u64),
}

/// A branch that the walk is in.
struct Visit {
    number: usize,
    history: History,
    /// `None` before the first line of a chain that starts with a tombstone.
    link: Option<Link>,
    /// The substitutes on the way to here that no record has vouched for yet, each with its hash.
    unvouched: BTreeMap<Position, Head>,
    /// What takes its lines back out of the state. A root keeps none, since its state is thrown away.
    undo: Option<Vec<(Undo, Option<u64>)>>,
}

impl Walk<'_> {
    /// It keeps a stack of its own, since a chain of forks may be of any length.
    fn visit(&mut self, root: usize) -> Result<()> {
        let starts_at_zero = self.tree.branches[root].after == Position::ZERO;
        let mut stack = vec![Visit { undo: None, ..self.enter(root, starts_at_zero.then(Link::default)) }];
        while let Some(visit) = stack.last_mut() {
            let branch = &self.tree.branches[visit.number];
            let fork = branch.forks.last().map(|fork| self.tree.branches[*fork].after);
            let fault = match self.check_up_to(visit, fork.unwrap_or(branch.need.last)) {
                Err(Error::Damaged(damage)) => Some(damage.into()),
                Err(error @ (Error::Erased(_) | Error::NotFound(_))) => Some(Problem::of(
                    &visit.history.conversation,
                    None,
                    format!("lines are missing: {error}"),
                )),
                fault => fault?,
            };
            if let Some(fault) = fault {
                self.tree.fail(visit.number, &fault);
            }
            if let Some(fork) = self.tree.branches[visit.number].forks.pop() {
                let fork = Visit { unvouched: visit.unvouched.clone(), ..self.enter(fork, visit.link) };
                stack.push(fork);
                // The parent is visited again afterwards, and may be at its end by then.
                continue;
            }
            let branch = &mut self.tree.branches[visit.number];
            if let (None, Some((position, _))) = (&branch.fault, visit.unvouched.first_key_value()) {
                let message = "the line is masked, and no redaction vouches for it";
                branch.fault = Some(Problem::of(branch.need.conversation, Some(*position), message));
                branch.lacks_a_record = true;
            }
            for (undo, id) in stack.pop().and_then(|visit| visit.undo).into_iter().flatten().rev() {
                self.state.rules.undo(undo);
                id.map(|id| self.state.ids.remove(&id));
            }
        }
        Ok(())
    }

    fn enter(&self, number: usize, link: Option<Link>) -> Visit {
        let Need { conversation, tip, .. } = self.tree.branches[number].need;
        Visit {
            number,
            history: History::at_tip(self.log, conversation, tip.clone()),
            link,
            unvouched: BTreeMap::new(),
            undo: Some(Vec::new()),
        }
    }

    /// Checks a branch's lines from where the visit stands, and gives the first problem.
    fn check_up_to(&mut self, visit: &mut Visit, last: Position) -> Result<Option<Problem>> {
        const WRONG_HEAD: &str = "the stored head is not the hash of the lines up to here";
        let Branch { need: Need { conversation, tip, floor, .. }, after, .. } =
            self.tree.branches[visit.number];
        let problem = |position, message: &str| Ok(Some(Problem::of(conversation, Some(position), message)));
        if last > tip.end.position {
            return problem(last, &format!("a fork starts here, but `{conversation}` ends before"));
        }
        let mut link = match visit.link {
            Some(link) => link,
            None => visit.history.link_at(after)?,
        };
        while link.position < last {
            let lines = visit.history.lines(link.position.next(), last)?.clone();
            if lines.start.position == link.position && lines.start != link {
                return problem(link.position, WRONG_HEAD);
            }
            let mut bytes = 0;
            while link.position < last.min(lines.end.position) {
                let position = link.position.next();
                let line = lines.at(position);
                let event = match read(line, conversation, link, tip, floor) {
                    Ok(event) => event,
                    Err(fault) => return problem(position, &fault),
                };
                if let Some(fault) = self.admit(visit, &event, position)? {
                    return problem(position, &fault);
                }
                link = link.after(line);
                bytes += line.len() as u64 + 1;
            }
            (self.advance)(bytes);
            if link.position == lines.end.position && link != lines.end {
                return problem(link.position, WRONG_HEAD);
            }
        }
        visit.link = Some(link);
        if last == tip.end.position && link != tip.end { problem(last, WRONG_HEAD) } else { Ok(None) }
    }

    fn admit(&mut self, visit: &mut Visit, event: &Event, position: Position) -> Result<Option<String>> {
        let undo = match self.state.rules.admit(event) {
            Ok(undo) => undo,
            Err(refusal) => return Ok(Some(refusal.to_string())),
        };
        if let Body::Redacted(record) = event.body() {
            for line in &record.lines {
                if visit.unvouched.get(&line.position) == Some(&line.sha256) {
                    visit.unvouched.remove(&line.position);
                }
            }
        }
        if event.is_redacted() {
            visit.unvouched.insert(position, MaskedLine::hash(event.as_json()));
        }
        let hash = self.state.hasher.hash_one(event.id());
        let is_new = self.state.ids.insert(hash);
        if let Some(undos) = &mut visit.undo {
            undos.push((undo, is_new.then_some(hash)));
        }
        if !is_new && has_id(visit.history.clone(), event.id(), position.previous())? {
            return Ok(Some("an earlier event has this event's ID".into()));
        }
        Ok(None)
    }
}

/// Equal hashes are no proof, so the lines decide.
fn has_id(mut history: History, id: &EventId, last: Position) -> Result<bool> {
    let mut has_id = false;
    history.replay(Position::ZERO, last, |record| has_id |= record.event.id() == id)?;
    Ok(has_id)
}

/// Reads one of a conversation's own lines, which follows `link`, and holds it against what the log says of it.
fn read(
    line: &str,
    conversation: &ConversationId,
    link: Link,
    tip: &Tip,
    floor: Position,
) -> Result<Event, String> {
    let event = Event::restore(line).map_err(|refusal| refusal.to_string())?;
    if event.as_json() != line {
        return Err("the line is not in the form that is stored".into());
    }
    lifecycle::belongs_to(conversation, &event).map_err(|refusal| refusal.to_string())?;
    let (claimed, follows) = match event.body() {
        Body::Fork(fork) => (
            Origin::Fork { parent: fork.parent.clone(), position: fork.position },
            Link { position: fork.position, head: fork.head },
        ),
        Body::Erased(erased) => (Origin::Erased, Link { position: erased.position, head: erased.head }),
        Body::Deleted(deleted) => (Origin::Root, Link { position: deleted.position, head: deleted.head }),
        _ => (Origin::Root, link),
    };
    // Readers trust the marks, so those must not hide events, or a redaction, on their own authority.
    let position = link.position.next();
    let is_unmarked_redaction = matches!(event.body(), Body::Redacted(_)) && position > tip.marks.redaction;
    if matches!(event.body(), Body::Deleted(_)) != (position == floor) || is_unmarked_redaction {
        return Err("the line and the log disagree on what was deleted or redacted".into());
    }
    let origin = if link.position == tip.base() { &tip.origin } else { &Origin::Root };
    if follows != link || claimed != *origin {
        return Err("the line and the log disagree on what comes before it".into());
    }
    Ok(event)
}
