//! The search index as of one commit. It stays readable while any process writes further ones.

use std::collections::{HashMap, HashSet};
use std::ops::Bound;

use tantivy::collector::{DocSetCollector, TopDocs};
use tantivy::query::{
    Bm25StatisticsProvider, BooleanQuery, ConstScoreQuery, Occur, PhraseQuery, Query, RangeQuery, TermQuery,
    TermSetQuery,
};
use tantivy::schema::{Field, IndexRecordOption, Value};
use tantivy::{DocAddress, DocSet, ReloadPolicy, Searcher, TERMINATED, TantivyDocument, Term};

use super::files::IndexDirectory;
use super::loan::{Loan, Loans};
use super::pattern::Pattern;
use super::ranking::{PREFIX_SCORE, Ranked, Weights};
use super::revision::{IndexedConversation, MessageSpan, Outdated};
use super::schema::{
    self, BORROWER, CONVERSATION, FIRST, ID, IndexHeader, LAST, LENDER, STATE, STATE_OF, TEXT,
};
use crate::event::{ConversationId, Key, Position};
use crate::log::{StoreId, bytes};
use crate::views::feed::{Fault, Seen};

pub(super) struct Generation {
    /// The list of segments that it was opened from. While the file is the same, so is the index.
    pub meta: Vec<u8>,
    pub header: IndexHeader,
    searcher: Searcher,
}

fn malformed() -> Fault {
    Fault::view("a document is malformed")
}

impl Generation {
    /// `None` if the index was never finished, or is of another version or store.
    pub fn open(directory: &IndexDirectory, meta: Vec<u8>, store: StoreId) -> Result<Option<Self>, Fault> {
        let index = schema::open(directory.pinned_to(&meta))?;
        let Some(header) = index.load_metas()?.payload.and_then(|it| IndexHeader::from_payload(&it, store))
        else {
            return Ok(None);
        };
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Some(Self { meta, header, searcher: reader.searcher() }))
    }

    /// Whether its files hold words of documents that have been removed.
    pub fn has_leftovers(&self) -> bool {
        self.searcher.segment_readers().iter().any(|segment| segment.has_deletes())
    }

    pub fn indexed(&self, conversation: &ConversationId) -> Result<Option<IndexedConversation>, Fault> {
        Ok(self.indexed_with(STATE_OF, conversation)?.pop())
    }

    /// The conversations that have an ID in a field.
    fn indexed_with(&self, field: Field, id: &ConversationId) -> Result<Vec<IndexedConversation>, Fault> {
        let term = Term::from_field_text(field, id.as_str());
        let mut found = Vec::new();
        for (number, segment) in (0..).zip(self.searcher.segment_readers()) {
            let postings = segment.inverted_index(field)?.read_postings(&term, IndexRecordOption::Basic)?;
            let Some(mut postings) = postings else { continue };
            while postings.doc() != TERMINATED {
                if !segment.is_deleted(postings.doc()) {
                    found.push(self.indexed_at(DocAddress::new(number, postings.doc()))?);
                }
                postings.advance();
            }
        }
        Ok(found)
    }

    pub fn loan_to(&self, borrower: &ConversationId) -> Result<Option<Loan>, Fault> {
        Ok(self.indexed_with(BORROWER, borrower)?.pop().and_then(|indexed| indexed.loan))
    }

    /// Each comes with its borrower.
    pub fn loans_from(&self, lender: &ConversationId) -> Result<Vec<(ConversationId, Loan)>, Fault> {
        let borrowers = self.indexed_with(LENDER, lender)?.into_iter();
        Ok(borrowers.filter_map(|indexed| Some((indexed.seen.conversation, indexed.loan?))).collect())
    }

    /// A conversation's loan, its lender's, and so on.
    fn loans_behind(&self, conversation: &ConversationId) -> Result<Vec<Loan>, Fault> {
        let mut loans = Vec::<Loan>::new();
        while let Some(loan) = self.loan_to(loans.last().map_or(conversation, |loan| &loan.lender))? {
            if loans.len() as u64 > self.searcher.num_docs() {
                return Err(Fault::view("its loans lead in a circle"));
            }
            loans.push(loan);
        }
        Ok(loans)
    }

    /// Whether a message of a conversation may have an ID. One that was hidden or not borrowed can still count, and so
    /// can a failure to read: a false "yes" only costs a replay.
    pub fn may_have_id(&self, conversation: &ConversationId, id: Key) -> bool {
        let Ok(loans) = self.loans_behind(conversation) else { return true };
        loans.iter().map(|loan| &loan.lender).chain([conversation]).any(|holder| {
            let term = Term::from_field_u64(ID, schema::id_hash(holder, id));
            !self.searcher.doc_freq(&term).is_ok_and(|count| count == 0)
        })
    }

    fn indexed_at(&self, address: DocAddress) -> Result<IndexedConversation, Fault> {
        let document: TantivyDocument = self.searcher.doc(address)?;
        document.get_first(STATE).and_then(|state| bytes::decode(state.as_bytes()?)).ok_or_else(malformed)
    }

    pub fn seen(&self, conversation: &ConversationId) -> Result<Option<Seen>, Fault> {
        Ok(self.indexed(conversation)?.map(|indexed| indexed.seen))
    }

    /// The best of the messages that match, in the conversations `within` or in all, but for those that are outdated.
    pub fn best(
        &self,
        pattern: &Pattern,
        within: Option<&HashSet<&ConversationId>>,
        outdated: &HashMap<&ConversationId, Outdated>,
        limit: usize,
    ) -> Result<Vec<Ranked>, Fault> {
        let mut clauses = Vec::<(Occur, Box<dyn Query>)>::new();
        for phrase in &pattern.phrases {
            let mut terms = Vec::from_iter(phrase.words.iter().map(|word| Term::from_field_text(TEXT, word)));
            let query: Box<dyn Query> = match terms.len() {
                _ if phrase.is_prefix => {
                    // No word holds the last of all characters, so each that begins so sorts before this.
                    let end = Term::from_field_text(TEXT, &format!("{}{}", phrase.words[0], char::MAX));
                    let query = RangeQuery::new(Bound::Included(terms.remove(0)), Bound::Excluded(end));
                    Box::new(ConstScoreQuery::new(Box::new(query), PREFIX_SCORE))
                }
                1 => Box::new(TermQuery::new(terms.remove(0), IndexRecordOption::WithFreqs)),
                _ => Box::new(PhraseQuery::new(terms)),
            };
            clauses.push((Occur::Must, query));
        }
        let mut loans = Loans::all(self);
        if let Some(conversations) = within {
            let term = |field, id: &ConversationId| Term::from_field_text(field, id.as_str());
            let borrowers = TermSetQuery::new(conversations.iter().map(|id| term(BORROWER, id)));
            loans = Loans::leading_to(self, self.loans_matching(&borrowers)?)?;
            let holders = conversations.iter().copied().chain(loans.lenders());
            let held = TermSetQuery::new(holders.map(|id| term(CONVERSATION, id)));
            clauses.push((Occur::Must, Box::new(ConstScoreQuery::new(Box::new(held), 0.0))));
        }
        for (conversation, outdated) in outdated {
            // What is outdated for a lender is still true of its borrowers.
            if loans.made_by(conversation)?.is_empty() {
                clauses
                    .extend(schema::outdated_messages(conversation, outdated).map(|it| (Occur::MustNot, it)));
            }
        }
        let is_wanted = |conversation: &ConversationId, message| {
            within.is_none_or(|within| within.contains(conversation))
                && !outdated.get(conversation).is_some_and(|outdated| outdated.includes(message))
        };
        self.best_shown(&BooleanQuery::new(clauses), &mut loans, is_wanted, limit)
    }

    /// A document is a hit in each conversation that shows it, and that may be none of those that are wanted.
    fn best_shown(
        &self,
        query: &dyn Query,
        loans: &mut Loans<'_>,
        is_wanted: impl Fn(&ConversationId, Position) -> bool,
        limit: usize,
    ) -> Result<Vec<Ranked>, Fault> {
        // The collector makes room for its limit, and takes none below 1.
        let mut asked = limit.min(self.searcher.num_docs() as usize).max(1);
        loop {
            let found = self.searcher.search(query, &TopDocs::with_limit(asked).order_by_score())?;
            let mut best = Vec::new();
            for &(score, address) in &found {
                let (holder, span) = self.message_at(address)?;
                let showing =
                    loans.showing(&holder, span.first, |it| is_wanted(it, span.first), limit - best.len())?;
                best.extend(showing.into_iter().map(|conversation| Ranked { score, conversation, span }));
                if best.len() == limit {
                    return Ok(best);
                }
            }
            if found.len() < asked || asked as u64 >= self.searcher.num_docs() {
                return Ok(best);
            }
            asked *= 4;
        }
    }

    fn loans_matching(&self, query: &dyn Query) -> Result<Vec<(ConversationId, Loan)>, Fault> {
        let mut loans = Vec::new();
        for address in self.matching(query)? {
            let IndexedConversation { seen, loan, .. } = self.indexed_at(address)?;
            loans.extend(loan.map(|loan| (seen.conversation, loan)));
        }
        Ok(loans)
    }

    /// In the order of the files, so that those which lie together are read together.
    fn matching(&self, query: &dyn Query) -> Result<Vec<DocAddress>, Fault> {
        let mut addresses = Vec::from_iter(self.searcher.search(query, &DocSetCollector)?);
        addresses.sort();
        Ok(addresses)
    }

    fn message_at(&self, address: DocAddress) -> Result<(ConversationId, MessageSpan), Fault> {
        let document: TantivyDocument = self.searcher.doc(address)?;
        let position = |field| document.get_first(field).and_then(|it| it.as_u64()).ok_or_else(malformed);
        let conversation = document.get_first(CONVERSATION).and_then(|it| it.as_str()?.parse().ok());
        let span = MessageSpan { first: position(FIRST)?.into(), last: position(LAST)?.into() };
        Ok((conversation.ok_or_else(malformed)?, span))
    }

    /// Where the messages lie that a conversation holds or borrows, in order.
    pub fn spans(&self, conversation: &ConversationId) -> Result<Vec<MessageSpan>, Fault> {
        let mut spans = Vec::<MessageSpan>::new();
        for loan in self.loans_behind(conversation)?.iter().rev() {
            spans.extend(self.spans_held_by(&loan.lender)?);
            spans.retain(|span| loan.covers(span.first));
        }
        spans.extend(self.spans_held_by(conversation)?);
        spans.sort();
        Ok(spans)
    }

    fn spans_held_by(&self, holder: &ConversationId) -> Result<Vec<MessageSpan>, Fault> {
        let all = schema::having(Term::from_field_text(CONVERSATION, holder.as_str()));
        self.matching(&all)?.into_iter().map(|address| Ok(self.message_at(address)?.1)).collect()
    }

    /// The statistics by which it scores, so that messages outside it can be scored alike.
    pub fn weights(&self, pattern: &Pattern) -> Result<Weights, Fault> {
        let mut frequencies = Vec::new();
        for phrase in &pattern.phrases {
            let frequency = |word: &String| self.searcher.doc_freq(&Term::from_field_text(TEXT, word));
            frequencies.push(phrase.words.iter().map(frequency).collect::<Result<_, _>>()?);
        }
        Ok(Weights::new(self.searcher.total_num_docs()?, self.searcher.total_num_tokens(TEXT)?, &frequencies))
    }
}
