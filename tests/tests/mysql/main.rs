//! The MySQL client against a real MariaDB, and against scripted servers for faults.

mod example;
mod faults;
mod suite;

const FLAVOR: corering_tests::Flavor = corering_tests::Flavor::MariaDb;
