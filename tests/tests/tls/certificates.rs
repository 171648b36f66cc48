//! PEM files as people save them.

use std::fs::read_to_string;

use corering::net::tls::{Identity, Roots};
use corering_tests::Authority;

#[test]
fn line_ends_titles_and_a_byte_order_mark_do_not_matter() {
    let authority = Authority::generate();
    let files = authority.localhost();
    let both = read_to_string(files.cert_file).unwrap() + &read_to_string(files.key_file).unwrap();
    for pem in [
        both.replace('\n', "\r\n"),
        format!("\u{feff}{both}"),
        format!("subject=CN = localhost\n\n{both}\n\n"),
        both.trim_end().to_owned(),
    ] {
        Identity::from_pem(&pem, &pem).unwrap();
        Roots::from_pem(&pem).unwrap();
    }
}

#[test]
fn a_wrong_file_is_named_with_the_cause_and_no_key_is_quoted() {
    let authority = Authority::generate();
    let (one, two) = (authority.localhost(), authority.localhost());
    let missing = one.cert_file.with_file_name("missing.pem");
    for (chain, key, blamed, cause) in [
        (&one.key_file, &one.cert_file, &one.key_file, "no certificate"),
        (&one.cert_file, &two.cert_file, &two.cert_file, "no private key"),
        (&one.cert_file, &two.key_file, &two.key_file, "does not belong"),
        (&missing, &one.key_file, &missing, "No such file"),
    ] {
        let error = Identity::from_pem_files(chain, key).unwrap_err().to_string();
        assert!(error.starts_with(blamed.to_str().unwrap()) && error.contains(cause), "{error}");
    }
    let (chain, key) = (read_to_string(one.cert_file).unwrap(), read_to_string(one.key_file));
    let key = key.unwrap();
    let encrypted = Identity::from_pem(&chain, key.replace("PRIVATE", "ENCRYPTED PRIVATE"));
    assert!(encrypted.unwrap_err().to_string().contains("is encrypted"));
    let on_one_line = Identity::from_pem(&chain, key.replace('\n', " ")).unwrap_err().to_string();
    assert!(on_one_line.contains("PEM") && on_one_line.len() < 100, "{on_one_line}");
}
