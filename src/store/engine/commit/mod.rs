//! The one way to write: callers queue jobs, and one committer at a time makes many of them durable with one sync.
//!
//! ```text
//! caller's thread      committer                                        worker threads
//! ---------------      ---------                                        --------------
//! parse, digest  --->  plan: which jobs can go into this commit?  --->  load or replay an index
//!    (a Job)           judge: duplicate? lifecycle rules?         <---
//!                      compare-and-append, sync
//!        receipt <---  answer, tell followers                     --->  write checkpoints
//! ```
//!
//! The committer does only what must be in series. It judges events against each conversation's cached index, which
//! another process may have overtaken, or which may have seen events that the log has since lost. So the log adds the
//! lines only if each chain still ends at the link that the index has reached. That goes for conversations that gain
//! nothing too, since a refusal or a `duplicate` rests on the index as much as a new line does. After a conflict the
//! committer takes its judgements back, and plans again.
//!
//! Whatever could take long is left to a worker: loading an index, replaying more than a few lines, or waiting for a
//! reader to finish with it. That job then waits, with the later jobs for the same conversations, and the others go
//! on. So each conversation's events are stored in the order in which they were queued.
//!
//! | File | Holds |
//! |---|---|
//! | `submission.rs`, `job.rs`, `recording.rs` | What a caller asks for |
//! | `committer.rs`, `relay.rs` | The queue, who commits when, and who wakes the callers |
//! | `plan.rs`, `load.rs`, `inheritance.rs` | What becomes of each job in the next commit, and the work that some must wait for |
//! | `staged.rs`, `carry_over.rs` | Judging one conversation's events, in a way that can be taken back |
//! | `batch.rs`, `repeat.rs` | One commit, from plan to answers, and the next try if its outcome is unknown |
//! | `fence.rs` | How late work is kept out of a conversation that was deleted or rewound meanwhile |
//! | `turn.rs` | How an async call that reads first keeps its place in the order |

mod batch;
mod carry_over;
mod committer;
mod fence;
mod inheritance;
mod job;
mod load;
mod plan;
mod recording;
mod relay;
mod repeat;
mod staged;
mod submission;
mod turn;

pub(in crate::store) use self::committer::{Caller, Committer};
pub(in crate::store) use self::fence::{Basis, Fence};
pub(in crate::store) use self::job::{Answers, Job, Policy, only_receipt};
pub use self::job::{Expect, OnRefusal};
pub(in crate::store) use self::recording::{Recording, RecordingRole};
pub(in crate::store) use self::submission::{Removal, Submission};
