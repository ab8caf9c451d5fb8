//! Keeps what clients have not read yet within a budget of memory that all answers share.
//!
//! An answer is made at the store's speed and read at the client's. Each large part of a body, be it a whole answer or
//! a batch of a stream, stays in memory only if the budget has room for it. Otherwise it is *spooled*: it goes to a
//! temporary file, and comes back piece by piece as the client reads. So nobody waits for a slow client.
//!
//! The file belongs to one answer. It has no name, and its key is in memory only. So the text of an encrypted store
//! does not reach the disk in the clear, and no removed text can be recovered from there.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

const BUDGET_BYTES: usize = 32 << 20;
/// A part up to this size is free, since a connection's own buffer takes about as much.
pub(super) const FREE_BYTES: usize = 512 << 10;
const PIECE_BYTES: usize = 64 << 10;

type Pieces = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone)]
pub(super) struct AnswerBudget(Arc<Semaphore>);

/// A part with its share of the budget, which goes back once the last of it has been sent.
struct Paid {
    part: Bytes,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Paid {
    fn as_ref(&self) -> &[u8] {
        &self.part
    }
}

pub(super) async fn within_budget(State(budget): State<AnswerBudget>, mut response: Response) -> Response {
    if let Some(len) = response.body().size_hint().exact() {
        if len <= FREE_BYTES as u64 {
            return response;
        }
        response.headers_mut().insert(CONTENT_LENGTH, len.into());
    }
    response.map(|body| {
        let parts = body.into_data_stream().map_err(io::Error::other);
        Body::from_stream(parts.and_then(move |part| budget.clone().hold(part)).try_flatten())
    })
}

impl AnswerBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }

    async fn hold(self, part: Bytes) -> io::Result<Pieces> {
        let in_memory = |part| stream::iter([Ok(part)]).boxed();
        if part.len() <= FREE_BYTES {
            return Ok(in_memory(part));
        }
        if let Ok(share) = self.0.try_acquire_many_owned(u32::try_from(part.len()).unwrap_or(u32::MAX)) {
            return Ok(in_memory(Bytes::from_owner(Paid { part, _share: share })));
        }
        let spool = move || match Spool::write(&part) {
            Ok(spool) => spool.into_pieces(),
            Err(error) => {
                tracing::warn!("a large answer stays in memory, for want of a temporary file: {error}");
                in_memory(part)
            }
        };
        Ok(spawn_blocking(spool).await?)
    }
}

/// A file of encrypted pieces, each with its tag.
struct Spool {
    file: File,
    key: LessSafeKey,
    len: usize,
    read_len: usize,
}

/// The key is the file's own, so a piece's offset in the text is a nonce that never repeats.
fn nonce_at(offset: usize) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[..size_of::<usize>()].copy_from_slice(&offset.to_le_bytes());
    Nonce::assume_unique_for_key(nonce)
}

fn cipher_failed(_: ring::error::Unspecified) -> io::Error {
    io::Error::other("a temporary file could not be encrypted or decrypted")
}

impl Spool {
    fn write(text: &[u8]) -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &secret).map_err(cipher_failed)?);
        let mut file = tempfile::tempfile()?;
        let mut piece = Vec::new();
        for (number, plain) in text.chunks(PIECE_BYTES).enumerate() {
            plain.clone_into(&mut piece);
            key.seal_in_place_append_tag(nonce_at(number * PIECE_BYTES), Aad::empty(), &mut piece)
                .map_err(cipher_failed)?;
            file.write_all(&piece)?;
        }
        file.rewind()?;
        Ok(Self { file, key, len: text.len(), read_len: 0 })
    }

    fn read_piece(&mut self) -> io::Result<Bytes> {
        let len = PIECE_BYTES.min(self.len - self.read_len);
        let mut piece = vec![0; len + MAX_TAG_LEN];
        self.file.read_exact(&mut piece)?;
        self.key.open_in_place(nonce_at(self.read_len), Aad::empty(), &mut piece).map_err(cipher_failed)?;
        piece.truncate(len);
        self.read_len += len;
        Ok(piece.into())
    }

    fn into_pieces(self) -> Pieces {
        let next = async |mut spool: Self| {
            if spool.read_len == spool.len {
                return Ok(None);
            }
            spawn_blocking(move || Ok(Some((spool.read_piece()?, spool)))).await?
        };
        stream::try_unfold(self, next).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_part_is_spooled_only_while_the_budget_is_used_up() {
        let budget = AnswerBudget::new();
        let pieces = async |part: &[u8]| -> Vec<Bytes> {
            budget.clone().hold(Bytes::copy_from_slice(part)).await.unwrap().try_collect().await.unwrap()
        };
        let text = "0123456".repeat(FREE_BYTES / 6).into_bytes();
        let unsent = pieces(&vec![0; BUDGET_BYTES]).await;
        assert_eq!([unsent.len(), pieces(&text[..FREE_BYTES]).await.len()], [1, 1]);

        let spooled = pieces(&text).await;
        assert!(spooled.len() > 1 && spooled.concat() == text);
        drop(unsent);
        assert_eq!(pieces(&text).await.len(), 1);
    }

    #[test]
    fn the_file_does_not_have_the_text() {
        let mut stored = Vec::new();
        Spool::write("secret ".repeat(1000).as_bytes()).unwrap().file.read_to_end(&mut stored).unwrap();
        assert!(stored.len() > 7000 && memchr::memmem::find(&stored, b"secret ").is_none());
    }
}
