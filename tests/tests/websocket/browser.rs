//! The `browser_chat` example in two pages of Chromium, driven by its DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use corering_tests::{example, wait_until};
use serde_json::{Value, json};

/// The server and the browser share a network that has only loopback, and end with its namespace.
const SCRIPT: &str = r#"
    ip link set lo up
    "$0" 127.0.0.1:8080 >&2 &
    until ss -Hlt | grep -q .; do sleep 0.1; done
    exec timeout 200 chromium --headless --no-sandbox --disable-gpu --no-proxy-server \
        --user-data-dir="$HOME" --remote-debugging-pipe 3<&0 4>&1 >&2
"#;

struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    fn call(&mut self, page: Option<&Value>, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        page.into_iter().for_each(|page| request["sessionId"] = page.clone());
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        let answers = (&mut self.answers).split(0);
        let mut answers =
            answers.map(|text| serde_json::from_slice::<Value>(&text.unwrap()).unwrap());
        answers.find(|answer| answer["id"] == 1).expect("Chromium has ended")["result"].take()
    }

    fn open(&mut self, name: &str) -> Value {
        let url = format!("http://127.0.0.1:8080/?name={name}");
        let mut target = self.call(None, "Target.createTarget", json!({ "url": url }));
        target["flatten"] = true.into();
        self.call(None, "Target.attachToTarget", target)["sessionId"].take()
    }

    fn evaluate(&mut self, page: &Value, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true });
        self.call(Some(page), "Runtime.evaluate", params)["result"]["value"].take()
    }

    fn say(&mut self, page: &Value, text: &str) {
        let script = "document.querySelector('button').click()";
        self.evaluate(
            page,
            &format!("document.querySelector('input').value = {}; {script}", json!(text)),
        );
    }

    #[track_caller]
    fn shows(&mut self, page: &Value, lines: &[&str]) {
        let script = "[...document.querySelectorAll('li')].map(line => line.textContent)";
        wait_until(&format!("a page shows {lines:?}"), || {
            std::thread::sleep(crate::SHORT);
            self.evaluate(page, script) == json!(lines)
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn two_pages_chat_and_what_they_type_stays_text() {
    let home = tempfile::tempdir().unwrap();
    let mut process = Command::new("unshare")
        .args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .args(["sh", "-c", SCRIPT])
        .arg(example("browser_chat").get_program())
        .env("HOME", home.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut browser = Browser { answers: BufReader::new(process.stdout.take().unwrap()), process };

    let first = browser.open("Zo%C3%AB");
    browser.shows(&first, &["Zoë joined"]);
    let second = browser.open("<b>Al");
    browser.shows(&second, &["<b>Al joined"]);
    browser.say(&first, "<img src=x onerror=alert(1)> & 🦀");
    let said = "Zoë: <img src=x onerror=alert(1)> & 🦀";
    browser.shows(&second, &["<b>Al joined", said]);
    browser.say(&second, "hi");
    browser.shows(&second, &["<b>Al joined", said, "<b>Al: hi"]);
    browser.evaluate(&second, "location = 'about:blank'");
    browser.shows(&first, &["Zoë joined", "<b>Al joined", said, "<b>Al: hi", "<b>Al left"]);
    assert_eq!(browser.evaluate(&first, "document.querySelectorAll('li *').length"), 0);
}
