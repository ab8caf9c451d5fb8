//! Finding secrets in lines, and what each turns into. It does no I/O.
//!
//! | File | Holds |
//! |---|---|
//! | `secrets.rs` | Finding a secret in a string, however it is escaped |
//! | `encodings.rs` | Its spellings in addresses and in base64 |
//! | `line.rs` | The masks for one line |
//! | `passages.rs`, `deltas.rs` | Text that lies in several parts or several lines |
//! | `structure.rs` | What is not the user's text, and is never masked |
//! | `stencil.rs`, `versions.rs` | Masking a later version of a masked message, with no secret at hand |

mod deltas;
mod encodings;
mod line;
mod passages;
mod secrets;
mod stencil;
mod structure;
mod versions;

pub(crate) use self::deltas::{DeltaStream, delta_of, member};
pub(crate) use self::line::{masks_in, without_overlaps};
pub(crate) use self::passages::{JoinedText, Passages};
pub(crate) use self::secrets::Secrets;
pub(crate) use self::stencil::{Stencil, punch};
pub(crate) use self::structure::Structure;
pub(crate) use self::versions::{MaskedLines, carry_over};
