//! The operations that the built-in viewer reads with. They are shaped for that page, and change with it.
//!
//! A page has to stay quick whatever the store holds, so no answer here grows with the length of a conversation or
//! of a text. And it shows evidence, so JSON from the log travels as text, which a browser cannot respell.
//!
//! | File | Job |
//! |---|---|
//! | `standing.rs` | Whether conversations have changed or gone. |
//! | `relatives.rs` | A conversation's forks and subagents. |
//! | `sections.rs` | A transcript cut into messages, each with the events that follow it. |
//! | `window.rs` | The messages around a position, without those that the page has already. |
//! | `block.rs`, `mark.rs` | What the page shows of a message, and of the events between messages. |
//! | `events.rs` | A list of the events behind a message. |
//! | `request.rs` | A provider's history, item by item. |
//! | `excerpt.rs`, `text.rs` | The start of a long text, and the rest on request. |
//! | `models.rs` | Tokens and cost by model. |
//! | `wanted.rs` | What was typed into the search box, and the filters. |
//! | `find.rs`, `hits.rs`, `row.rs` | The conversations and the messages that fit that. |
//! | `locate.rs` | Where in a message its match is. |

mod block;
mod events;
mod excerpt;
mod find;
mod hits;
mod locate;
mod mark;
mod models;
mod relatives;
mod request;
mod row;
mod sections;
mod standing;
mod text;
mod wanted;
mod window;

pub use self::events::ListEvents;
pub use self::find::Find;
pub use self::hits::FindMessages;
pub use self::locate::Locate;
pub use self::models::ListModels;
pub use self::relatives::{FindStarter, Relatives};
pub use self::request::ShowRequest;
pub use self::standing::{ListEnds, Standing};
pub use self::text::ReadText;
pub use self::window::ShowSections;
