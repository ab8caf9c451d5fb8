//! Messages that one conversation shows and another has in the index.
//!
//! A message that forks share is indexed once. Each fork *borrows* it from a *lender*, which as a rule is its parent,
//! and which may have borrowed it too:
//!
//! ```text
//! parent   1 2 3 4 5        holds 1 to 5
//! fork     . . . 6 7        holds 6 and 7, and borrows what the parent shows before 4
//! fork's   . x . . 8        holds 8, and borrows what the fork shows before 7, except 2, which it has hidden
//! ```
//!
//! A loan names no documents, so it is right only while the lender shows the same there. The commit of the index that
//! changes a lent message therefore indexes its borrowers again. So each commit is true in itself, and a search that
//! reads a lender's news from the log need not read its borrowers.

use std::collections::{BTreeSet, HashMap, HashSet};

use bincode::{Decode, Encode};

use super::generation::Generation;
use super::revision::Outdated;
use crate::event::{ConversationId, Position};
use crate::views::feed::Fault;

/// Which of a lender's messages a fork shows too. Messages are named by the positions that made them.
#[derive(Clone, Encode, Decode)]
pub(super) struct Loan {
    pub lender: ConversationId,
    pub before: Position,
    pub except: BTreeSet<Position>,
}

impl Loan {
    pub fn covers(&self, message: Position) -> bool {
        message < self.before && !self.except.contains(&message)
    }

    /// What is left of it once the borrower has changed or hidden these messages.
    pub fn without(mut self, messages: &BTreeSet<Position>) -> Self {
        self.except.extend(messages.range(..self.before));
        self
    }
}

/// The loans that one search has looked up, by lender.
pub(super) struct Loans<'a> {
    generation: &'a Generation,
    by_lender: HashMap<ConversationId, Vec<(ConversationId, Loan)>>,
    /// Whether those are all that matter.
    is_complete: bool,
}

impl<'a> Loans<'a> {
    /// All of them, each looked up when it is first needed.
    pub fn all(generation: &'a Generation) -> Self {
        Self { generation, by_lender: HashMap::new(), is_complete: false }
    }

    /// Only these, and those by which their lenders borrow in turn.
    pub fn leading_to(
        generation: &'a Generation,
        mut loans: Vec<(ConversationId, Loan)>,
    ) -> Result<Self, Fault> {
        let mut known = HashSet::<_>::from_iter(loans.iter().map(|(borrower, _)| borrower.clone()));
        let mut by_lender = HashMap::<_, Vec<_>>::new();
        while let Some((borrower, loan)) = loans.pop() {
            if known.insert(loan.lender.clone()) {
                loans.extend(generation.loan_to(&loan.lender)?.map(|next| (loan.lender.clone(), next)));
            }
            by_lender.entry(loan.lender.clone()).or_default().push((borrower, loan));
        }
        Ok(Self { generation, by_lender, is_complete: true })
    }

    /// Those that are known so far.
    pub fn lenders(&self) -> impl Iterator<Item = &ConversationId> {
        self.by_lender.keys()
    }

    pub fn made_by(&mut self, lender: &ConversationId) -> Result<&[(ConversationId, Loan)], Fault> {
        if !self.is_complete && !self.by_lender.contains_key(lender) {
            self.by_lender.insert(lender.clone(), self.generation.loans_from(lender)?);
        }
        Ok(self.by_lender.get(lender).map_or(&[], Vec::as_slice))
    }

    /// Up to `limit` of the conversations that show a message and are wanted. Its holder comes first.
    pub fn showing(
        &mut self,
        holder: &ConversationId,
        message: Position,
        is_wanted: impl Fn(&ConversationId) -> bool,
        limit: usize,
    ) -> Result<Vec<ConversationId>, Fault> {
        let mut showing = Vec::new();
        let mut unvisited = vec![holder.clone()];
        while showing.len() < limit
            && let Some(conversation) = unvisited.pop()
        {
            // Each has one lender, so only a circle through the holder could keep this going.
            let loans = self.made_by(&conversation)?.iter().rev();
            let borrowers = loans.filter(|(borrower, loan)| loan.covers(message) && borrower != holder);
            unvisited.extend(borrowers.map(|(borrower, _)| borrower.clone()));
            if is_wanted(&conversation) {
                showing.push(conversation);
            }
        }
        Ok(showing)
    }
}

/// Adds to `broken` those who borrow any of a lender's outdated messages, and all who borrow from them.
pub fn note_broken(
    generation: &Generation,
    lender: &ConversationId,
    outdated: &Outdated,
    broken: &mut BTreeSet<ConversationId>,
) -> Result<(), Fault> {
    let mut loans = generation.loans_from(lender)?;
    if let Outdated::These(messages) = outdated {
        loans.retain(|(_, loan)| messages.iter().any(|message| loan.covers(*message)));
    }
    while let Some((borrower, _)) = loans.pop() {
        if broken.insert(borrower.clone()) {
            loans.extend(generation.loans_from(&borrower)?);
        }
    }
    Ok(())
}
