//! Makes the Rust blocks of the README and of every page under docs/ into doctests.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    println!("cargo::rerun-if-changed=../docs");
    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    let module = |page: &PathBuf| {
        let name =
            page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace('-', "_");
        format!("#[doc = include_str!({page:?})]\nmod {name} {{}}\n")
    };
    let modules: String = pages
        .iter()
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
        .map(module)
        .collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("manual.rs"), modules)
}
