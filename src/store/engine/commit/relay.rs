//! Waking the callers who block, without holding up the next commit.
//!
//! Waking a thread takes longer than judging its event. So the background thread wakes one caller and goes on, and
//! that caller wakes the others while the next commit is being synced.

use super::job::Answers;
use super::submission::Submission;
use crate::store::pending::Responder;

/// What a caller gets back.
pub(super) struct Answered {
    pub answers: Answers,
    /// Freeing these is left to the caller's thread, which made them. The committer is what all others wait for.
    _submissions: Vec<Submission>,
    /// They are sent when this is dropped, be it by a caller who has given up.
    others: Vec<Reply>,
}

/// An answer that is sent when it is dropped.
pub(super) struct Reply(Option<(Responder<Answered>, Answered)>);

impl Reply {
    pub fn new(to: Responder<Answered>, answers: Answers, submissions: Vec<Submission>) -> Self {
        Self(Some((to, Answered { answers, _submissions: submissions, others: Vec::new() })))
    }

    pub fn send(self) {
        drop(self);
    }

    /// Sends one of the replies, and the others with it. Their callers must be waiting, and doing nothing else.
    pub fn relay(mut replies: Vec<Self>) {
        if let Some(Self(Some((_, answered)))) = &mut replies.pop() {
            answered.others = replies;
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some((to, answered)) = self.0.take() {
            // The caller may have dropped its end.
            let _ = to.send(Ok(answered));
        }
    }
}
