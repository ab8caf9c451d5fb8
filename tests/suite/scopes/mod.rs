//! Scopes, and the server's tokens for them.

mod every_operation;
mod handles;
mod tokens;
