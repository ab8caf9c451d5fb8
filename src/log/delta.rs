//! Asking a log what has committed since some moment. The [feed](crate::views::feed) is built on this.

use bincode::{Decode, Encode};

use super::chain::Tip;
use crate::event::{ConversationId, Position};

/// All that had committed at some time to the conversations with some prefix. Each log lays it out in its own way.
///
/// It goes out to users in cursors, so one that comes back may be any bytes.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Moment(pub Vec<u8>);

impl Moment {
    /// A cursor has room for two.
    pub const MOST_BYTES: usize = 72;
}

/// Which conversations a [`Delta`] is to have.
#[derive(Clone, Copy)]
pub(crate) struct DeltaQuery<'a> {
    /// Only those whose IDs start with this.
    pub prefix: &'a str,
    /// Only those whose IDs do not sort before this.
    pub from: &'a str,
    /// Only those with a commit that this moment did not see. It is one of the same prefix.
    pub since: Option<&'a Moment>,
    /// Only the first so many.
    pub limit: usize,
}

/// One consistent look at the log.
pub(crate) struct Delta {
    /// In the order of their IDs, deleted and erased ones too.
    pub changed: Vec<Changed>,
    pub now: Moment,
}

pub(crate) struct Changed {
    pub conversation: ConversationId,
    pub tip: Tip,
    /// Its lines up to here had committed at the moment that was asked about. So may some later ones, since a block
    /// does not keep the commit of each line.
    pub known: Position,
}
