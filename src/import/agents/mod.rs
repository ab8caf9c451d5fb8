//! Coding agents' session files: Claude Code's and Codex's.
//!
//! Each reader goes through a file once and builds a [`Session`](super::sessions::Session). Its entries say only where
//! their lines are, so memory does not follow the file's size.

pub(super) mod claude;
pub(super) mod codex;
pub(super) mod lines;
mod title;
