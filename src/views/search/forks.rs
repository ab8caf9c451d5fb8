//! Indexing forks so that they cost what they add: in room, by a [`Loan`], and in time, by not replaying what they
//! inherit.
//!
//! A lender is replayed once for all its new borrowers, and notes its tail wherever one of them *parts* from it. Each
//! goes on from that tail, as a conversation does from its own after an append, and is then a lender to its own forks.
//! If either side has changed a message from before that tail, the fork is replayed whole, and still borrows the rest.
//!
//! A deleted parent has nothing to lend. The fork that inherits most from it is its *heir*, and lends to the others.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::loan::Loan;
use super::revision::{self, MessageSpan, Reindexing, Replayed, Tail, TitleChange};
use crate::error::Result;
use crate::event::{ConversationId, Key, Position, Space};
use crate::log::{History, Origin, Tip};
use crate::views::directory::Views;
use crate::views::feed::{self, Fault, Reading};

/// Forks of which the index has nothing, each with the tip at which it is to be taken in.
pub(super) type Forks = BTreeMap<ConversationId, Tip>;

/// Whether a conversation shows lines of another.
pub(super) fn inherits(tip: &Tip) -> bool {
    tip.is_live() && tip.floor() < tip.base()
}

/// Gives `put` each fork, after its lender. `indexed_end` says how far the index has any other conversation.
pub(super) fn read(
    views: &Views,
    forks: &Forks,
    indexed_end: impl Fn(&ConversationId, &Tip) -> Result<Option<Position>, Fault>,
    mut put: impl FnMut(&ConversationId, &Tip, Reading<Reindexing>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut plan = Plan::default();
    let mut latest_first = Vec::from_iter(forks);
    latest_first.sort_by_key(|(_, tip)| Reverse(tip.base()));
    for (fork, tip) in latest_first {
        match plan.find_lender(views, forks, &indexed_end, fork, tip)? {
            Some((lender, parting)) => plan.borrowers.entry(lender).or_default().push((fork, parting)),
            None => plan.without_lender.push(fork),
        }
    }

    let Plan { mut borrowers, without_lender, indexed_lenders, .. } = plan;
    let mut visited = 0;
    for root in without_lender.into_iter().chain(indexed_lenders.keys()) {
        let mut family = Family { views, ids: HashSet::new() };
        let mut unvisited = vec![(root, None)];
        while let Some((conversation, source)) = unvisited.pop() {
            let own_borrowers = borrowers.remove(conversation).unwrap_or_default();
            let partings = BTreeSet::from_iter(own_borrowers.iter().map(|(_, parting)| *parting));
            let lender = match indexed_lenders.get(conversation) {
                Some((tip, end)) => family.read_lender(conversation, tip, *end, &partings)?,
                None => {
                    let tip = &forks[conversation];
                    let (reading, lender) = family.read_fork(conversation, tip, source, &partings)?;
                    put(conversation, tip, reading)?;
                    visited += 1;
                    lender
                }
            };
            let lender = lender.map(Rc::new);
            for (borrower, parting) in own_borrowers {
                unvisited.push((borrower, lender.clone().map(|lender| Source { lender, parting })));
            }
        }
    }
    if visited == forks.len() { Ok(()) } else { Err(Fault::view("some forks descend from each other")) }
}

/// Who borrows from whom, and the last position that the two share.
#[derive(Default)]
struct Plan<'a> {
    borrowers: HashMap<ConversationId, Vec<(&'a ConversationId, Position)>>,
    without_lender: Vec<&'a ConversationId>,
    /// The lenders that are not among the forks, and how far the index has them.
    indexed_lenders: BTreeMap<ConversationId, (Tip, Position)>,
    /// By the ancestor and its floor, since an ID may be deleted many times.
    heirs: HashMap<(ConversationId, Position), (&'a ConversationId, Position)>,
}

impl<'a> Plan<'a> {
    /// The nearest ancestor that can lend, or the heir of one that cannot.
    fn find_lender(
        &mut self,
        views: &Views,
        forks: &Forks,
        indexed_end: impl Fn(&ConversationId, &Tip) -> Result<Option<Position>, Fault>,
        fork: &'a ConversationId,
        tip: &Tip,
    ) -> Result<Option<(ConversationId, Position)>, Fault> {
        let floor = tip.floor();
        let mut origin = tip.origin.clone();
        let mut parting = Position::MAX;
        let mut passed = HashSet::new();
        while let Origin::Fork { parent, position } = origin
            && position > floor
            && passed.insert(parent.clone())
        {
            parting = parting.min(position);
            let known = forks.get(&parent).cloned();
            let Some(parents) = known.map_or_else(|| views.log.tip(&parent), |tip| Ok(Some(tip)))? else {
                break;
            };
            origin = parents.origin.clone();
            // It wrote none of the lines that the fork has.
            if parting <= parents.base() {
                continue;
            }
            if parents.is_live() && parents.floor() == floor {
                if forks.contains_key(&parent) || self.indexed_lenders.contains_key(&parent) {
                    return Ok(Some((parent, parting)));
                }
                if let Some(end) = indexed_end(&parent, &parents)? {
                    self.indexed_lenders.insert(parent.clone(), (parents, end));
                    return Ok(Some((parent, parting)));
                }
            }
            let (heir, inherited) = *self.heirs.entry((parent, floor)).or_insert((fork, parting));
            if heir != fork {
                return Ok(Some((heir.clone(), parting.min(inherited))));
            }
        }
        Ok(None)
    }
}

/// A conversation as the index has it, for its borrowers to compare themselves with.
struct Lender {
    conversation: ConversationId,
    tip: Tip,
    end: Position,
    /// Its messages, but for the first `earlier`, which were not replayed.
    spans: Vec<MessageSpan>,
    earlier: u64,
    /// For each of those, the last position that changed it or one before it.
    changed_until: Vec<Position>,
    title: Option<Position>,
    partings: BTreeMap<Position, Parting>,
    /// All its messages, once a borrower has needed them. `None` if they cannot be read any more.
    all_spans: OnceCell<Option<Vec<MessageSpan>>>,
}

/// A lender as it was where a borrower parts from it.
struct Parting {
    tail: Tail,
    title: Option<TitleChange>,
}

struct Source {
    lender: Rc<Lender>,
    parting: Position,
}

/// A replay to a conversation's end, with what it noted on the way.
struct Pass {
    replayed: Replayed,
    partings: BTreeMap<Position, Parting>,
}

impl Pass {
    /// Goes on from a replay that has come as far as `after`. Partings before that are passed over.
    fn run(
        history: &mut History,
        mut replayed: Replayed,
        mut after: Position,
        end: Position,
        positions: &BTreeSet<Position>,
    ) -> Result<Self> {
        let mut partings = BTreeMap::new();
        for &position in positions.range(after..).take_while(|position| **position <= end) {
            replayed.read(history, after, position)?;
            partings.insert(position, Parting { tail: replayed.tail(), title: replayed.title.clone() });
            after = position;
        }
        replayed.read(history, after, end)?;
        Ok(Self { replayed, partings })
    }
}

/// The replays of one lender and of all who borrow from it.
struct Family<'a> {
    views: &'a Views,
    /// Those of all the messages that they have met.
    ids: HashSet<Key>,
}

impl Family<'_> {
    fn read_lender(
        &mut self,
        conversation: &ConversationId,
        tip: &Tip,
        end: Position,
        partings: &BTreeSet<Position>,
    ) -> Result<Option<Lender>> {
        let read = |mut history| Pass::run(&mut history, Replayed::default(), Position::ZERO, end, partings);
        Ok(match feed::read_one(self.views, conversation, tip, read)? {
            Reading::Read(pass) => Some(self.lender(conversation, tip, end, pass)),
            Reading::Gone | Reading::Damaged(_) => None,
        })
    }

    fn read_fork(
        &mut self,
        conversation: &ConversationId,
        tip: &Tip,
        source: Option<Source>,
        partings: &BTreeSet<Position>,
    ) -> Result<(Reading<Reindexing>, Option<Lender>)> {
        let end = tip.end.position;
        let read = |mut history: History| {
            if let Some(source) = &source
                && let Some(pass) = self.go_on_from(source, &mut history, partings)?
            {
                let loan = source.loan(&pass.replayed, &source.lender.spans);
                return Ok((pass, loan));
            }
            let pass = Pass::run(&mut history, Replayed::default(), Position::ZERO, end, partings)?;
            let Some(source) = &source else { return Ok((pass, None)) };
            let loan = source.lender.all_spans(self.views)?.and_then(|all| source.loan(&pass.replayed, all));
            Ok((pass, loan))
        };
        Ok(match feed::read_one(self.views, conversation, tip, read)? {
            Reading::Read((pass, loan)) => {
                let reindexing = Reindexing::anew(conversation, tip, &pass.replayed, loan);
                let lender = (!partings.is_empty()).then(|| self.lender(conversation, tip, end, pass));
                (Reading::Read(reindexing), lender)
            }
            Reading::Gone => (Reading::Gone, None),
            Reading::Damaged(damage) => (Reading::Damaged(damage), None),
        })
    }

    /// Replays a fork from its lender's tail. `None` if either has changed a message from before that.
    fn go_on_from(
        &self,
        Source { lender, parting }: &Source,
        history: &mut History,
        partings: &BTreeSet<Position>,
    ) -> Result<Option<Pass>> {
        let Some(Parting { tail, title }) = lender.partings.get(parting) else { return Ok(None) };
        // A hidden message never comes back, so as many as then are the same as then.
        let before_tail = lender.spans.partition_point(|span| span.first < tail.start);
        let is_unchanged = lender.changed_until[..before_tail].last().is_none_or(|last| last <= parting);
        if lender.earlier + before_tail as u64 != tail.earlier || !is_unchanged {
            return Ok(None);
        }
        let Some(mut replayed) = tail.replay(history, *parting)? else { return Ok(None) };
        replayed.title.clone_from(title);
        let pass = Pass::run(history, replayed, *parting, history.end(), partings)?;
        Ok(pass.replayed.transcript.is_exact_after(*parting, |id| self.ids.contains(&id)).then_some(pass))
    }

    fn lender(&mut self, conversation: &ConversationId, tip: &Tip, end: Position, pass: Pass) -> Lender {
        let Pass { replayed, partings } = pass;
        self.ids.extend(replayed.transcript.messages().map(|message| Key::of(Space::Message, &message.id)));
        let spans = Vec::from_iter(replayed.spans());
        let changed_until = spans.iter().scan(Position::ZERO, |last, span| {
            *last = span.last.max(*last);
            Some(*last)
        });
        Lender {
            conversation: conversation.clone(),
            tip: tip.clone(),
            end,
            changed_until: changed_until.collect(),
            spans,
            earlier: replayed.earlier,
            title: replayed.title.map(|title| title.position),
            partings,
            all_spans: OnceCell::new(),
        }
    }
}

impl Lender {
    fn all_spans(&self, views: &Views) -> Result<Option<&[MessageSpan]>> {
        if self.earlier == 0 {
            return Ok(Some(&self.spans));
        }
        if let Some(known) = self.all_spans.get() {
            return Ok(known.as_deref());
        }
        let read = |mut history| revision::replay_up_to(&mut history, self.end);
        let spans = match feed::read_one(views, &self.conversation, &self.tip, read)? {
            Reading::Read(replayed) => Some(replayed.spans().collect()),
            Reading::Gone | Reading::Damaged(_) => None,
        };
        Ok(self.all_spans.get_or_init(|| spans).as_deref())
    }
}

impl Source {
    /// A fork borrows all from before its replay, and of the rest what neither side has touched since they parted.
    fn loan(&self, fork: &Replayed, lenders: &[MessageSpan]) -> Option<Loan> {
        let is_shared = |span: &MessageSpan| span.last <= self.parting && lenders.binary_search(span).is_ok();
        let shared = BTreeSet::from_iter(fork.spans().filter(is_shared).map(|span| span.first));
        if shared.is_empty() && fork.earlier == 0 {
            return None;
        }
        let before = shared.last().map_or(fork.start, |last| last.next());
        let compared = &lenders[lenders.partition_point(|span| span.first < fork.start)..];
        // The fork holds what the lender has changed or hidden, and must not show what only the lender does.
        let either = compared.iter().copied().chain(fork.spans()).map(|span| span.first);
        let mut except =
            BTreeSet::from_iter(either.filter(|first| *first < before && !shared.contains(first)));
        // Each holds its own title, so that renaming a parent does not index its forks again.
        except.extend(self.lender.title.filter(|title| *title < before));
        Some(Loan { lender: self.lender.conversation.clone(), before, except })
    }
}
