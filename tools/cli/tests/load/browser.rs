//! The HTML report, as Chromium draws it.

use crate::files::VERSION_1;
use crate::tool::Tool;

const LABEL: &str = "</title><img src=x onerror=alert(1)> & <b>";

#[test]
fn the_report_is_legible_in_light_and_dark_and_labels_stay_text() {
    let tool = Tool::new();
    tool.write("plain.json", VERSION_1);
    tool.write("probe.html", include_str!("probe.html"));
    tool.run(&format!(
        "corering report plain.json --from 1 --label '{LABEL}' --out odd.json --html one.html"
    ))
    .exits(0);
    tool.run("corering compare plain.json odd.json --html two.html").exits(0);
    // With no network at all, which also shows that the page needs none.
    let ran = tool.run(
        "HOME=$PWD timeout 120 unshare --map-root-user --net chromium --headless --no-sandbox --disable-gpu \
         --user-data-dir=profile --allow-file-access-from-files --dump-dom probe.html",
    );
    let findings: Vec<serde_json::Value> =
        ran.exits(0).out.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert_eq!(findings.len(), 4, "{ran:#?}");
    for found in findings {
        assert_eq!(found["dark"], found["scheme"] == "dark", "{found}");
        assert!(found["title"].as_str().unwrap().contains(LABEL), "{found}");
        assert_eq!([&found["charts"], &found["foreign"], &found["clipped"]], [4, 0, 0], "{found}");
        assert!(
            found["colours"].as_u64().unwrap() >= 2 && found["legendMatches"] == true,
            "{found}"
        );
        // The least that WCAG asks of text, and of graphics.
        assert!(
            found["textContrast"].as_f64().unwrap() >= 4.5
                && found["lineContrast"].as_f64().unwrap() >= 3.0,
            "{found}"
        );
    }
}
