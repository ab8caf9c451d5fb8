//! Other programs' files, as events.
