//! Parsing a host and a port.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use corering::net::{Address, ToAddress};
use proptest::prelude::*;

use crate::seeded;

#[test]
fn a_bad_address_names_its_fault() {
    for (text, fault) in [
        ("localhost", "needs a host and a port"),
        ("[::1]", "needs a host and a port"),
        ("8080", "needs a host and a port"),
        (":8080", "host is empty"),
        ("::1:8080", "brackets"),
        ("localhost:", "port is not a number"),
        ("localhost:65536", "port is not a number"),
        ("localhost:+80", "port is not a number"),
        ("http://localhost:80", "URL"),
        ("127.0.0.256:80", "not a valid IPv4"),
        ("127.1:80", "not a valid IPv4"),
        ("[web]:80", "not a name"),
        ("web\r\n:80", "not a name"),
        ("bücher.test:80", "xn--"),
    ] {
        let error = text.to_address().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(fault), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn every_form_of_an_ip_address_agrees(ip: IpAddr, port: u16) {
        let address = SocketAddr::new(ip, port);
        let (text, host) = (address.to_string(), ip.to_string());
        let bracketed = text.rsplit_once(':').unwrap().0;
        for parsed in [text.to_address(), (host, port).to_address(), (bracketed, port).to_address()] {
            prop_assert_eq!(parsed.unwrap(), Address::Ip(address));
        }
    }

    #[test]
    fn a_name_stays_as_it_was_written(
        host in r"([a-zA-Z0-9_-]{1,63}\.){0,2}[a-z][a-z0-9]{0,9}\.?",
        port: u16,
    ) {
        let parsed = format!("{host}:{port}").to_address().unwrap();
        prop_assert_eq!(&parsed, &(host.as_str(), port).to_address().unwrap());
        prop_assert_eq!(parsed, Address::Name(host, port));
    }

    #[test]
    fn any_text_is_refused_or_survives_being_printed(
        text in r"([\[\]:.%0-2af /+é-]{0,10}|.{0,10})(:[0-9]{1,5})?",
    ) {
        match text.to_address() {
            Ok(address) => prop_assert_eq!(address.to_string().to_address().unwrap(), address),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::InvalidInput),
        }
    }
}
