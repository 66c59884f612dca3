//! What the Debian package and the image archive hold. The end-to-end cases run them.

use std::process::Command;

use tempfile::TempDir;

use crate::{ROOT, attempt, read, run, text, yaml};

const PROGRAMS: [&str; 2] = ["resize-agent", "kubectl-resize"];

/// Stand-ins for the static programs, which are slow to build. Each holds its own name.
fn programs() -> TempDir {
    let directory = TempDir::new().unwrap();
    for name in PROGRAMS {
        std::fs::write(directory.path().join(name), name).unwrap();
    }
    directory
}

fn build(script: &str, directory: &TempDir) -> Result<String, String> {
    let mut script = Command::new(format!("{ROOT}/packaging/{script}"));
    attempt(script.arg(directory.path()).env("OUT_DIR", directory.path())).map(|path| path.trim_end().to_owned())
}

#[test]
fn the_package_holds_what_its_unit_needs() {
    let directory = programs();
    let (package, root) = (build("build-deb", &directory).unwrap(), format!("{}/root", directory.path().display()));
    run("dpkg-deb", &["--raw-extract", &package, &root]);
    let packed = |path: &str| read(&format!("{root}/{path}"));

    assert_eq!(run("dpkg-deb", &["--field", &package, "Version"]).trim(), env!("CARGO_PKG_VERSION").replace('-', "~"));
    let listing = run("dpkg-deb", &["--contents", &package]);
    for name in PROGRAMS {
        assert_eq!(packed(&format!("usr/bin/{name}")), name);
        let line = listing.lines().find(|line| line.ends_with(&format!("./usr/bin/{name}"))).unwrap();
        assert!(line.starts_with("-rwxr-xr-x root/root"), "{line}");
    }
    for (path, source) in [
        ("usr/lib/systemd/system/resize-agent.service", "systemd/resize-agent.service"),
        ("usr/share/resize-agent/rbac.yaml", "systemd/rbac.yaml"),
        ("usr/share/resize-agent/confinement.yaml", "deploy/confinement.yaml"),
        ("usr/share/resize-agent/pause.yaml", "deploy/pause.yaml"),
        ("usr/share/resize-agent/resizepauses.yaml", "deploy/crds/resizepauses.yaml"),
        ("usr/share/resize-agent/user.yaml", "deploy/user.yaml"),
        ("etc/resize-agent/config.yaml", "deploy/config.yaml"),
    ] {
        assert_eq!(packed(path), read(source), "{path}");
    }
    assert_eq!(packed("DEBIAN/conffiles"), "/etc/resize-agent/config.yaml\n/etc/resize-agent/resize-agent.env\n");
    assert!(
        packed("etc/resize-agent/resize-agent.env").contains("\nRESIZE_AGENT_CONFIG=/etc/resize-agent/config.yaml")
    );
}

#[test]
fn the_image_is_the_one_that_the_daemon_set_names() {
    let directory = programs();
    let (archive, root) = (build("build-image", &directory).unwrap(), directory.path().to_str().unwrap());
    run("tar", &["-C", root, "-xf", &archive]);
    let manifest = yaml(&read(&format!("{root}/manifest.json")))[0].take();
    let daemon_set = yaml(&read("deploy/daemonset.yaml"));
    assert_eq!(text(&manifest["RepoTags"][0]), daemon_set["spec"]["template"]["spec"]["containers"][0]["image"]);

    let config = yaml(&read(&format!("{root}/{}", text(&manifest["Config"]))));
    let entry = format!(".{}", text(&config["config"]["Entrypoint"][0]));
    assert_eq!(run("tar", &["-xOf", &format!("{root}/{}", text(&manifest["Layers"][0])), &entry]), "resize-agent");
}

#[test]
fn a_program_that_needs_shared_libraries_is_refused() {
    let directory = programs();
    std::fs::copy("/bin/bash", directory.path().join("resize-agent")).unwrap();
    for script in ["build-deb", "build-image"] {
        let complaint = build(script, &directory).expect_err(script);
        assert!(complaint.contains("needs shared libraries"), "{complaint}");
    }
}
