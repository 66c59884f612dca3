//! The import rules of `docs/architecture.md`.

mod cycles;
mod modules;
mod resolve;

use std::fs;
use std::path::Path;

const IO: [&str; 8] = ["std::fs", "std::io", "std::net", "std::env", "std::thread", "tokio", "tracing", "::now("];
const KUBE: [&str; 2] = ["kube::", "k8s_openapi"];
const LINUX: [&str; 7] = ["nix::", "rustix", "procfs", "zbus", "cgroups_rs", "sd_notify", "os::unix"];

type Words = &'static [&'static str];

const PURE: &[Words] = &[&IO, &KUBE, &LINUX, &["fastrand"]];

/// Each folder, the folders that it may import, and the words that it must not hold.
const RULES: [(&str, Words, &[Words]); 14] = [
    ("model", &[], PURE),
    ("node", &["model"], PURE),
    ("features", &["model", "node"], PURE),
    ("engine", &["model", "node", "features"], PURE),
    ("fleet", &["model", "node", "features"], PURE),
    // Its chance comes from a seed.
    ("sim", &["model", "node", "features", "engine", "fleet"], &[&IO, &KUBE, &LINUX]),
    ("cgroup", &["model"], &[&KUBE, &["tokio"]]),
    ("runtime", &["model"], &[&KUBE, &["tokio"]]),
    ("cluster", &["model"], &[&LINUX]),
    ("reset", &["model", "node", "cluster"], &[&KUBE, &LINUX]),
    ("plugin", &["model", "node", "features", "sim", "cluster", "reset"], &[&KUBE, &LINUX]),
    ("daemon", &["model"], &[&KUBE]),
    ("controller", &["model", "fleet", "cluster", "daemon"], &[&["k8s_openapi"]]),
    // Its command line starts the controller too.
    (
        "agent",
        &["model", "node", "engine", "fleet", "cgroup", "runtime", "cluster", "daemon", "controller", "reset"],
        &[&KUBE],
    ),
];

fn sources(dir: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_none_or(|ending| ending == "rs"));
    let read = |path: &Path| vec![(path.display().to_string(), fs::read_to_string(path).unwrap())];
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { read(&path) }).collect()
}

#[test]
fn each_folder_imports_only_what_it_may() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folders =
        fs::read_dir(&src).unwrap().flatten().filter(|entry| entry.path().is_dir() && entry.file_name() != "bin");
    assert_eq!(folders.count(), RULES.len(), "a folder has no rule");
    for (folder, allowed, forbidden) in RULES {
        for (path, text) in sources(&src.join(folder)) {
            for import in text.split("crate::").skip(1) {
                let name = import.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                assert!(name == folder || allowed.contains(&name), "{path} imports crate::{import:.30}");
            }
            for word in forbidden.concat() {
                assert!(!text.contains(word), "{path} uses {word}");
            }
        }
    }
}

#[test]
fn no_folder_has_an_import_cycle() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = sources(&src);
    let below_src = files.iter().map(|(path, text)| (Path::new(path).strip_prefix(&src).unwrap(), text.as_str()));
    let library = below_src.filter(|(path, _)| !path.starts_with("bin") && !path.starts_with("main.rs"));
    let found = cycles::find(library);
    assert!(found.is_empty(), "these imports form cycles:\n{}", found.join("\n"));
}
