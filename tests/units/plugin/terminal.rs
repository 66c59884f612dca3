//! The plugin on a terminal of 80 columns, which util-linux's `script` provides.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod, report};
use super::set::served;
use super::top::measured;

const SHRINK: &str = "set db-0 --limits memory=256Mi";
const CTRL_C: &str = "\x03";
const KILLED_BY_SIGINT: i32 = 130;

struct Terminal {
    child: Child,
    screen: Vec<u8>,
}

impl Terminal {
    fn open(api: &Api, args: &str) -> Self {
        let line = format!("stty cols 80 rows 24; {}", api.line(args));
        let mut script = Api::command("script");
        script.env("TERM", "xterm").args(["-qefc", &line, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { child: script.spawn().unwrap(), screen: Vec::new() }
    }

    /// Types the keys as soon as the words appear.
    fn answer(mut self, words: &str, keys: &str) -> Self {
        let start = self.screen.len();
        while !self.screen[start..].ends_with(words.as_bytes()) {
            let mut byte = [0];
            let read = self.child.stdout.as_mut().unwrap().read_exact(&mut byte);
            assert!(read.is_ok(), "no {words:?} in: {}", String::from_utf8_lossy(&self.screen));
            self.screen.extend(byte);
        }
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn ends_with(mut self, code: i32) -> String {
        self.child.stdout.as_mut().unwrap().read_to_end(&mut self.screen).unwrap();
        let screen = String::from_utf8_lossy(&self.screen).into_owned();
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{screen}");
        screen
    }
}

#[test]
fn a_risk_needs_a_yes_or_the_flag() {
    let api = served(Api::with([pod("db-0", "1Gi")]));
    let screen = Terminal::open(&api, SHRINK).answer("[y/N] ", "Yes\n").ends_with(0);
    mentions_in_order(&screen, &["Risk: app peaked", "anyway?", "Completed"]);
    let screen = Terminal::open(&api, &format!("{SHRINK} --yes")).ends_with(0);
    mentions_in_order(&screen, &["Risk: app peaked", "Completed"]);
}

#[test]
fn any_other_answer_leaves_the_annotations_as_they_were() {
    let earlier = "app: {limits: {cpu: 2}}";
    for (keys, code, words) in
        [("\n", 1, "not confirmed"), ("\x04", 1, "not confirmed"), (CTRL_C, KILLED_BY_SIGINT, "interrupted")]
    {
        let mut pod = pod("db-0", "1Gi");
        pod["metadata"]["annotations"] = json!({"resize-agent/request": earlier, "resize-agent/gates": "budget"});
        let api = served(Api::with([pod]));
        let screen = Terminal::open(&api, SHRINK).answer("[y/N] ", keys).ends_with(code);
        mentions_in_order(&screen, &[words, "taken back"]);
        let left = ["request", "request-id", "gates"].map(|key| api.annotation("db-0", key));
        assert_eq!(left, [json!(earlier), Value::Null, json!("budget")]);
    }
}

#[test]
fn one_answer_can_stand_for_a_whole_workload() {
    let workload = || served(Api::with_workload((0..5).map(|index| pod(&format!("db-{index}"), "1Gi")), json!({})));
    let shrink = "set sts/db --limits memory=256Mi";

    let screen = Terminal::open(&workload(), shrink).answer("all] ", "y\n").answer("all] ", "all\n").ends_with(0);
    assert_eq!((screen.matches("Risk: ").count(), screen.matches("anyway?").count()), (5, 2), "{screen}");

    let api = workload();
    let screen = Terminal::open(&api, shrink).answer("all] ", "n\n").ends_with(1);
    mentions_in_order(&screen, &["0 of 5 Pods are resized, and 2 were not tried"]);
    for name in (0..5).map(|index| format!("db-{index}")) {
        assert_eq!(["request", "gates"].map(|key| api.annotation(&name, key)), [Value::Null, Value::Null]);
    }
}

#[test]
fn ctrl_c_says_that_the_agent_goes_on() {
    let api = Api::with([pod("db-0", "1Gi")]);
    api.state().agent = |pod| report(pod, "ResizePending", "Deferred", "No room.", &json!({}));
    let terminal = Terminal::open(&api, "set db-0 --limits memory=2Gi").answer("No room.", CTRL_C);
    let words = ["interrupted. Deferred: No room. The agent goes on", "kubectl resize cancel db-0 -n default"];
    mentions_in_order(&terminal.ends_with(KILLED_BY_SIGINT), &words);
    assert!(api.annotation("db-0", "request").is_string());
}

#[test]
fn the_status_of_all_namespaces_is_a_table_that_fits() {
    let mut pod = pod("checkout-7d4b9c6f5d-x2k9p", "1536Mi");
    report(&mut pod, "ResizeInProgress", "WaitingForKubelet", "", &json!({}));
    let screen = Terminal::open(&Api::with([pod]), "status -A").ends_with(0);
    mentions_in_order(&screen, &["NAMESPACE", "DESIRED", "STATE", "checkout-7d4b9c6f5d-x2k9p", "WaitingForKubelet"]);
    assert!(!screen.contains('=') && screen.lines().all(|line| line.len() <= 80), "{screen}");
}

#[test]
fn top_has_bars_and_fits_eighty_columns() {
    let pods = [measured("checkout-7d4b9c6f5d-x2k9p", 256, false), measured("db-0", 900, true)];
    let screen = Terminal::open(&Api::with(pods), "top -A").ends_with(0);
    mentions_in_order(&screen, &["checkout-7d4b9c6f5d-x2k9p", "██████░░  75%", "db-0", "█░░░░░░░  12%", "TOTAL"]);
    assert!(screen.lines().all(|line| line.trim_end().chars().count() <= 80), "{screen}");
}
