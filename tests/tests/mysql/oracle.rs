//! The MySQL client against Oracle's MySQL, which alone has `caching_sha2_password`.

mod suite;

use corering::mysql::Client;
use corering_tests::{Flavor, MySqlServer, run};

const FLAVOR: Flavor = Flavor::Oracle;

#[test]
fn caching_sha2_password_works_cold_and_warm_on_every_transport() {
    // Under the second policy the greeting names another method, so the server must ask to switch.
    for policy in ["caching_sha2_password", "sha256_password"] {
        let server = MySqlServer::start(FLAVOR, &[&format!("--authentication-policy=*:{policy}")]);
        let folder = server.folder.display();
        run(async {
            let root = Client::new(&format!("mysql://root@/?socket={folder}/socket")).unwrap();
            let transports = [
                String::new(),
                format!("ssl_ca={folder}/ca.pem"),
                format!("socket={folder}/socket"),
            ];
            for (index, transport) in transports.iter().enumerate() {
                // Longer than the nonce that masks it.
                let password = "long-password-".repeat(5);
                let user = format!("user{index}");
                let create = format!(
                    "CREATE USER {user} IDENTIFIED WITH caching_sha2_password BY '{password}'"
                );
                root.text(&create).execute().await.unwrap();
                let login = async |password: &str| {
                    let url =
                        format!("mysql://{user}:{password}@127.0.0.1:{}?{transport}", server.port);
                    Client::new(&url).unwrap().text("SELECT CURRENT_USER()").one::<String>().await
                };
                for cache in ["cold", "warm", "flushed"] {
                    if cache == "flushed" {
                        root.text("FLUSH PRIVILEGES").execute().await.unwrap();
                    }
                    assert_eq!(
                        login("wrong").await.unwrap_err().code(),
                        Some(1045),
                        "{cache} {transport}"
                    );
                    assert_eq!(
                        login(&password).await.unwrap(),
                        format!("{user}@%"),
                        "{cache} {transport}"
                    );
                }
            }
        });
    }
}
