//! What the log has and the catalog on disk lacks.
//!
//! The rows lie in the order of their commits, and any beginning of them is a whole catalog. So they need no cursor of
//! their own: the last row says which commit the catalog has come to, and what that wrote.

use crate::event::ConversationId;
use crate::log::{Changed, Commit, Tip};
use crate::views::directory::Views;
use crate::views::feed::{self, Fault, Seen};

/// What the rows say about themselves.
pub(super) trait Coverage {
    /// They have taken in every commit up to this one.
    fn cursor(&self) -> Commit;

    fn seen(&self, conversation: &ConversationId) -> Result<Option<Seen>, Fault>;

    /// Last written first. Only the first is asked for, as a rule.
    fn newest(&self) -> impl Iterator<Item = Result<Seen, Fault>>;
}

/// The conversations that were written after the rows' cursor, last written last.
pub(super) fn of(views: &Views, rows: &impl Coverage) -> Result<Vec<(ConversationId, Tip)>, Fault> {
    let mut moment = None;
    for seen in rows.newest() {
        let seen = seen?;
        // A row whose text has been removed no longer shows whether the log was restored, so an earlier one must.
        if !seen.is_withdrawn_by(&views.log.tip(&seen.conversation)?.ok_or(Fault::Diverged)?) {
            moment = views.log.moment_of(&seen.conversation, seen.end, seen.stamp);
            break;
        }
    }
    let mut backlog = Vec::new();
    for Changed { conversation, tip, .. } in feed::since(views, moment.as_ref())?.changed {
        if tip.stamp.commit > rows.cursor() {
            backlog.push((conversation, tip));
        } else if !feed::covers(rows.seen(&conversation)?, &tip) {
            return Err(Fault::Diverged);
        }
    }
    Ok(backlog)
}
