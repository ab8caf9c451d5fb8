//! The values that statements take. Each knows its SQL type, so a statement can be sent without asking the server first.

use tokio_postgres::types::{ToSql, Type};

pub(crate) type Parameters<'a> = &'a [&'a dyn Parameter];

pub(crate) trait Parameter: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

macro_rules! parameters {
    ($($sql_type:ident: $($rust_type:ty),+;)+) => {$($(
        impl Parameter for $rust_type {
            fn sql_type(&self) -> Type {
                Type::$sql_type
            }
        }
    )+)+};
}

parameters! {
    INT8: i64;
    TEXT: &str, String;
    BYTEA: &[u8];
    BOOL_ARRAY: Vec<bool>;
    INT8_ARRAY: Vec<i64>, Vec<Option<i64>>;
    INT4_ARRAY: Vec<i32>;
    TEXT_ARRAY: Vec<&str>, Vec<String>, Vec<Option<&str>>, Option<Vec<String>>;
    BYTEA_ARRAY: Vec<&[u8]>, Vec<Vec<u8>>, Vec<Option<&[u8]>>;
}
