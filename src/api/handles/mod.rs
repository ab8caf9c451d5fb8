//! What a package for another language needs besides [`call`](super::call): the things that last longer than one
//! request. They too take and give JSON, so a package only wraps each in an object of its language.

mod feed;
mod follower;
mod keeper;
mod memo;
mod open;
#[cfg(feature = "tokio")]
mod queue;
#[cfg(feature = "tokio")]
mod queued;
mod reducer;
mod replay;
#[cfg(feature = "tokio")]
mod run;
#[cfg(feature = "tokio")]
mod stream;
#[cfg(feature = "tokio")]
mod turn;

pub use self::feed::{ChangeLine, Feed, ReadChanges};
pub use self::follower::Follower;
pub use self::keeper::Keeper;
pub use self::memo::Memo;
pub use self::open::open;
#[cfg(feature = "tokio")]
pub use self::queue::{queue, queue_events};
#[cfg(feature = "tokio")]
pub use self::queued::Queued;
pub use self::reducer::Reducer;
pub use self::replay::Replay;
#[cfg(feature = "tokio")]
pub use self::run::RunHandle;
#[cfg(feature = "tokio")]
pub use self::stream::StreamHandle;
#[cfg(feature = "tokio")]
pub use self::turn::TurnFollower;
