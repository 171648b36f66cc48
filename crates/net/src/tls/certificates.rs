//! Certificates and keys: whom to trust, and who to be.

use std::path::Path;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::{fmt, fs, io};

use rustls::client::ResolvesClientCert;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, SignatureScheme};

use super::{invalid, provider};

/// The certificate authorities that a peer's chain may end in.
#[derive(Clone)]
pub struct Roots(pub(super) Arc<RootCertStore>);

/// A certificate chain with its private key. Clones share it, also when it is
/// [replaced](Identity::replace).
#[derive(Clone)]
pub struct Identity(pub(super) Arc<Current>);

pub(super) type Current = RwLock<Arc<CertifiedKey>>;

impl Roots {
    /// The system's, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` name. The first call in a
    /// process reads them from disk, and later calls share them.
    ///
    /// # Errors
    /// If there are none.
    pub fn system() -> io::Result<Roots> {
        static SYSTEM: LazyLock<Result<Roots, String>> = LazyLock::new(|| {
            let found = rustls_native_certs::load_native_certs();
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(found.certs);
            if !store.is_empty() {
                return Ok(Roots(Arc::new(store)));
            }
            let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
            Err(format!(
                "the system has no root certificates{cause}; install ca-certificates, or give a CA"
            ))
        });
        SYSTEM.clone().map_err(|problem| io::Error::new(io::ErrorKind::NotFound, problem))
    }

    /// Every certificate in this PEM text.
    ///
    /// # Errors
    /// If it has none, or a malformed one.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> io::Result<Roots> {
        let mut store = RootCertStore::empty();
        for certificate in certificates(pem.as_ref())? {
            store.add(certificate).map_err(|error| invalid(format!("unusable CA: {error}")))?;
        }
        Ok(Roots(Arc::new(store)))
    }

    /// Like [`from_pem`](Roots::from_pem). It blocks while it reads, so call it at start-up.
    pub fn from_pem_file(path: impl AsRef<Path>) -> io::Result<Roots> {
        parse_file(path.as_ref(), |pem| Roots::from_pem(pem))
    }
}

impl Identity {
    /// From a PEM chain, its own certificate first, and a PEM key (PKCS #8, PKCS #1 or SEC1).
    /// One text that holds both can be given twice.
    ///
    /// # Errors
    /// If either is missing or malformed, the key is encrypted, or they do not belong together.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Identity> {
        Identity::new(certificates(chain.as_ref())?, private_key(key.as_ref())?)
    }

    /// Like [`from_pem`](Identity::from_pem). It blocks while it reads, so call it at start-up.
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Identity> {
        let chain = parse_file(chain.as_ref(), certificates)?;
        parse_file(key.as_ref(), |pem| Identity::new(chain, private_key(pem)?))
    }

    /// Makes every acceptor and connector that has this identity present what `new` is now, from its
    /// next handshake on.
    pub fn replace(&self, new: &Identity) {
        let new = new.current();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = new;
    }

    pub(super) fn current(&self) -> Arc<CertifiedKey> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> io::Result<Identity> {
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(certified) => Ok(Identity(Arc::new(RwLock::new(Arc::new(certified))))),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(invalid("the private key does not belong to the chain's first certificate"))
            }
            Err(error) => Err(invalid(format!("unusable certificate or key: {error}"))),
        }
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

fn parse_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> io::Result<T>) -> io::Result<T> {
    fs::read(path)
        .and_then(|pem| parse(&pem))
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// The parser's own message can quote a line, which may be part of a key.
fn malformed(_: pem::Error) -> io::Error {
    invalid("malformed PEM: a section has a broken BEGIN or END line, or is not base64")
}

fn certificates(pem: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    Some(found.map_err(malformed)?).filter(|found| !found.is_empty()).ok_or_else(|| {
        invalid("no certificate: expected PEM text with a -----BEGIN CERTIFICATE----- line")
    })
}

fn private_key(pem: &[u8]) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(without_bom(pem)).map_err(|error| match error {
        _ if String::from_utf8_lossy(pem).contains("ENCRYPTED") => {
            invalid("the private key is encrypted; decrypt it with `openssl pkey`")
        }
        pem::Error::NoItemsFound => {
            invalid("no private key: expected PEM text with a -----BEGIN PRIVATE KEY----- line")
        }
        error => malformed(error),
    })
}

impl fmt::Debug for Roots {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Roots").field("count", &self.0.len()).finish()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Identity").finish_non_exhaustive()
    }
}
