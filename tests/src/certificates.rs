//! A throwaway certificate authority, and the certificates that it signs.

use std::fs;
use std::path::PathBuf;

use corering::net::tls::{Acceptor, Connector, Identity, Roots};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// A CA of its own, whose files last as long as it does.
#[derive(Debug)]
pub struct Authority {
    /// Its certificate, in PEM.
    pub ca_file: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

/// A certificate and its key, in PEM. It serves a server or a client.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The certificate.
    pub cert_file: PathBuf,
    /// Its private key.
    pub key_file: PathBuf,
}

impl Authority {
    /// Makes a CA that nobody trusts yet.
    pub fn generate() -> Authority {
        let folder = TempDir::new().expect("a temporary folder");
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("CA {:?}", folder.path()));
        let key = KeyPair::generate().expect("a key");
        let issuer = CertifiedIssuer::self_signed(params, key).expect("a CA");
        let ca_file = folder.path().join("ca.pem");
        fs::write(&ca_file, issuer.pem()).expect("write the CA");
        Authority { ca_file, issuer, folder }
    }

    /// A certificate for `localhost`, `127.0.0.1` and `::1`.
    pub fn localhost(&self) -> Certificate {
        self.issue(&["localhost", "127.0.0.1", "::1"])
    }

    /// A certificate for these names and IP addresses.
    pub fn issue(&self, names: &[&str]) -> Certificate {
        self.issue_with(names, |_| ())
    }

    /// A certificate that expired long ago.
    pub fn issue_expired(&self, names: &[&str]) -> Certificate {
        self.issue_with(names, |params| params.not_after = rcgen::date_time_ymd(2001, 1, 1))
    }

    fn issue_with(&self, names: &[&str], edit: impl FnOnce(&mut CertificateParams)) -> Certificate {
        let owned: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let mut params = CertificateParams::new(owned).expect("valid names");
        params.distinguished_name.push(DnType::CommonName, names[0]);
        params.use_authority_key_identifier_extension = true;
        edit(&mut params);
        let key = KeyPair::generate().expect("a key");
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate");
        let folder = TempDir::new_in(&self.folder).expect("a folder").keep();
        let (cert_file, key_file) = (folder.join("cert.pem"), folder.join("key.pem"));
        fs::write(&cert_file, certificate.pem()).expect("write the certificate");
        fs::write(&key_file, key.serialize_pem()).expect("write the key");
        Certificate { cert_file, key_file }
    }

    /// This CA alone.
    pub fn roots(&self) -> Roots {
        Roots::from_pem_file(&self.ca_file).expect("a usable CA")
    }

    /// A client that trusts this CA alone.
    pub fn connector(&self) -> Connector {
        Connector::builder().roots(self.roots()).build().expect("a connector")
    }

    /// A server with a certificate for [`localhost`](Authority::localhost).
    pub fn acceptor(&self) -> Acceptor {
        Acceptor::new(self.localhost().identity()).expect("an acceptor")
    }
}

impl Certificate {
    /// It, loaded.
    pub fn identity(&self) -> Identity {
        Identity::from_pem_files(&self.cert_file, &self.key_file).expect("a usable identity")
    }
}
