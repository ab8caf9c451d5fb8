//! A transcript as a provider's message history, with the repairs that it took.
