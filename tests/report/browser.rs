//! The page in Chromium, at the widths of a phone and of a desktop, and on paper.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::inventory::requests;
use crate::run;

/// An owner reference may have any text for its name.
const HOSTILE: &str = "<img src=x onerror=alert(1)>'&\"-and-then-a-very-long-name-with-no-room-to-break-it-anywhere";

/// The report allows no script, so a page around it does the looking.
const FRAME: &str = r"<iframe src=report.html style='width: WIDTHpx; height: 800px' onload='
    const page = contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const isCut = element => element.scrollWidth > element.clientWidth + 1;
    document.body.textContent = JSON.stringify({
        cut: all(`html, td, th, p, h3`).filter(isCut).map(element => element.textContent),
        foreign: all(`script, img, iframe, [src]`).length + contentWindow.performance.getEntriesByType(`resource`).length,
        charts: all(`figure svg`).length,
        drawn: all(`figure .used, figure .requested`).filter(path => path.getBoundingClientRect().width > 150).length,
        names: all(`h3`).map(heading => encodeURIComponent(heading.textContent)),
    })'></iframe>";

fn chromium(directory: &Path, args: &[&str]) -> String {
    let quiet =
        ["--headless", "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"];
    let profile = format!("--user-data-dir={}/profile", directory.display());
    run(Command::new("chromium").current_dir(directory).args(quiet).arg(profile).args(args))
}

#[test]
fn the_page_fits_draws_each_workload_loads_nothing_and_keeps_names_as_text() {
    let api = crate::load::cluster(6);
    let path = "/api/v1/namespaces/team-0/pods/app-0-6d5f7c9b8-x0000";
    api.state().objects.get_mut(path).unwrap()["metadata"]["ownerReferences"][0]["name"] = HOSTILE.into();
    api.add_workload("Deployment", ("team-0", "unseen"), 1, &requests("1", "1Gi"));
    let directory = tempfile::tempdir().unwrap();
    let page = api.run(&format!("report -A --prometheus {} --since 2d -o html", api.url)).unwrap();
    std::fs::write(directory.path().join("report.html"), &page).unwrap();
    // To look at it.
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("report.html"), page).unwrap();

    for width in ["340", "1200"] {
        std::fs::write(directory.path().join("frame.html"), FRAME.replace("WIDTH", width)).unwrap();
        let dump = chromium(directory.path(), &["--allow-file-access-from-files", "--dump-dom", "frame.html"]);
        let body = dump.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).unwrap().0;
        let seen: Value = serde_json::from_str(body).unwrap_or_else(|error| panic!("{error}: {dump}"));
        assert_eq!(
            ["cut", "foreign", "charts", "drawn"].map(|key| &seen[key]),
            [&json!([]), &json!(0), &json!(14), &json!(28)]
        );
        let names = percent_encoding::percent_decode_str(&seen["names"].to_string()).decode_utf8_lossy().into_owned();
        assert!(names.contains(HOSTILE), "{names}");
    }
    chromium(directory.path(), &["--print-to-pdf=report.pdf", "report.html"]);
    let printed = String::from_utf8_lossy(&std::fs::read(directory.path().join("report.pdf")).unwrap()).into_owned();
    assert!((2..=4).contains(&printed.matches("/Type /Page\n").count()), "it is not two to four pages");
}
