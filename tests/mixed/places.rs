//! Where the store, its copy and the tables are, and what can be read there without the library.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use chatledger::{Store, Uuid};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls};

use crate::build::{files, tiny};
use crate::step::{Number, words_in};

#[derive(Clone, Serialize, Deserialize)]
pub struct Places {
    pub store: Place,
    pub copy: Place,
    pub dir: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// The store, or for PostgreSQL the machines' caches.
    dir: PathBuf,
    /// The server and the schema.
    postgres: Option<(String, String)>,
    pub is_encrypted: bool,
}

impl Places {
    /// The seed's lowest bits choose which store is encrypted, and whether the copy is in PostgreSQL too.
    pub fn new(dir: PathBuf, seed: u64, server: Option<&str>) -> Self {
        let place = |name, server: Option<&str>, is_encrypted| Place {
            dir: dir.join(name),
            postgres: server.map(|url| (url.into(), format!("test_{}", Uuid::generate()).replace('-', "_"))),
            is_encrypted,
        };
        let store = place("store", server, seed & 1 == 1);
        let copy = place("copy", server.filter(|_| seed & 2 == 0), (seed ^ seed >> 2) & 1 == 1);
        fs::create_dir(dir.join("tables")).unwrap();
        Self { store, copy, dir }
    }

    pub fn tables(&self) -> PathBuf {
        self.dir.join("tables/chats.db")
    }
}

impl Place {
    pub fn is_on_disk(&self) -> bool {
        self.postgres.is_none()
    }

    /// The first two workers share a machine.
    fn dir_of(&self, worker: usize) -> PathBuf {
        if self.is_on_disk() { self.dir.clone() } else { self.dir.join(format!("machine{}", worker / 2)) }
    }

    pub fn open(&self, worker: usize, key: u8) -> chatledger::Result<Store> {
        let options = tiny().key(self.is_encrypted.then(|| [key; 32].into()));
        let Some((server, schema)) = &self.postgres else { return options.open(&self.dir) };
        let joint = if server.contains('?') { '&' } else { '?' };
        let name = application_name(std::process::id());
        let url = format!("{server}{joint}schema={schema}&application_name={name}");
        options.cache_dir(self.dir_of(worker)).connect(&url)
    }

    /// The words in the files of a worker's machine, and in the database's blocks and listings.
    pub fn words(&self, worker: usize, database: Option<&Database>) -> Vec<(String, BTreeSet<Number>)> {
        let mut found = words_in_files(self.dir_of(worker));
        if let Some(((_, schema), database)) = self.postgres.as_ref().zip(database) {
            for (table, column) in
                [("loose_blocks", "body"), ("packed_blocks", "body"), ("listings", "listing")]
            {
                let rows = database.query(&format!("select {column} from {schema}.{table}"));
                found.push((table.into(), rows.iter().flat_map(|row| words_in(row.get(0))).collect()));
            }
        }
        found
    }
}

pub fn words_in_files(dir: PathBuf) -> Vec<(String, BTreeSet<Number>)> {
    // A segment may be sealed and removed meanwhile.
    let words = |file: PathBuf| (file.display().to_string(), words_in(&fs::read(file).unwrap_or_default()));
    files(&dir).into_iter().map(words).collect()
}

fn application_name(process: u32) -> String {
    format!("mixed{process}")
}

pub struct Database {
    runtime: Runtime,
    client: Client,
}

impl Database {
    pub fn connect(server: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (client, connection) = runtime.block_on(tokio_postgres::connect(server, NoTls)).unwrap();
        runtime.spawn(connection);
        Self { runtime, client }
    }

    fn query(&self, query: &str) -> Vec<tokio_postgres::Row> {
        self.runtime.block_on(self.client.query(query, &[])).unwrap()
    }

    /// The server may still carry out a commit whose sender is dead.
    pub fn wait_until_rid_of(&self, process: u32) {
        let name = application_name(process);
        while !self
            .query(&format!("select from pg_stat_activity where application_name = '{name}'"))
            .is_empty()
        {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }
}
