//! The files of a release, and the workflows that make and test it.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{ROOT, attempt, list, read, run, text, yaml};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const IMAGE: &str = "registry.example/team/resize-agent";
const PLATFORMS: [&str; 3] = ["darwin-arm64", "linux-amd64", "linux-arm64"];

/// Builds a release from stand-ins for the programs, each of which holds its platform and its name.
fn release(tag: &str, image: &str) -> (TempDir, Result<String, String>) {
    let work = TempDir::new().unwrap();
    let programs = work.path().join("programs");
    for platform in PLATFORMS {
        std::fs::create_dir_all(programs.join(platform)).unwrap();
        for name in ["resize-agent", "kubectl-resize"] {
            std::fs::write(programs.join(platform).join(name), format!("{platform} {name}")).unwrap();
        }
    }
    let mut script = Command::new(format!("{ROOT}/packaging/build-release"));
    script.arg(tag).arg(programs).env("OUT_DIR", work.path().join("out"));
    script.env("IMAGE_REPOSITORY", image).env("DOWNLOAD_URL", "https://files.example/v/");
    let out = attempt(&mut script).map(|path| path.trim_end().to_owned());
    (work, out)
}

fn shell(script: &str) -> String {
    run("bash", &["-euo", "pipefail", "-c", script])
}

fn has_notices(text: &str) {
    assert!(text.contains("== tokio v") && text.contains("Tokio Contributors"), "a linked crate is missing");
    assert!(!text.contains("== proptest v"), "a crate of the tests is named");
}

/// Unpacks the image, and follows its digests to the program of each architecture.
fn programs_in_the_image(out: &str) -> Vec<(String, String)> {
    shell(&format!("mkdir {out}/image; tar -C {out}/image -xf {out}/resize-agent-{VERSION}.oci.tar"));
    let blob = |descriptor: &Value| {
        let sum = text(&descriptor["digest"]).strip_prefix("sha256:").unwrap();
        let path = format!("{out}/image/blobs/sha256/{sum}");
        assert!(run("sha256sum", &[&path]).starts_with(sum));
        assert_eq!(descriptor["size"], std::fs::metadata(&path).unwrap().len());
        path
    };
    let image = &yaml(&read(&format!("{out}/image/index.json")))["manifests"][0];
    assert_eq!(image["annotations"]["io.containerd.image.name"], format!("{IMAGE}:{VERSION}"));
    let index = yaml(&read(&blob(image)));
    let program = |entry: &Value| {
        let manifest = yaml(&read(&blob(entry)));
        let config = yaml(&read(&blob(&manifest["config"])));
        assert_eq!(config["architecture"], entry["platform"]["architecture"]);
        has_notices(&run("tar", &["-xzOf", &blob(&manifest["layers"][0]), "NOTICES"]));
        let path = text(&config["config"]["Entrypoint"][0]).trim_start_matches('/');
        (text(&config["architecture"]).to_owned(), run("tar", &["-xzOf", &blob(&manifest["layers"][0]), path]))
    };
    list(&index["manifests"]).iter().map(program).collect()
}

#[test]
fn each_file_is_for_its_platform_and_names_the_given_addresses() {
    let (_work, out) = release(&format!("v{VERSION}"), IMAGE);
    let out = out.unwrap();
    assert_eq!(shell(&format!("cd {out}; sha256sum --check SHA256SUMS")).lines().count(), 9);

    let images = |manifests: &str| {
        let lines = manifests.lines().filter_map(|line| line.trim().trim_start_matches("- ").strip_prefix("image: "));
        lines.map(|image| image.trim_matches('"').to_owned()).collect::<Vec<_>>()
    };
    let image = format!("{IMAGE}:{VERSION}");
    assert_eq!(images(&read(&format!("{out}/install.yaml"))), [&*image; 2]);
    // The chart has the uninstall's hook too.
    assert_eq!(images(&run("helm", &["template", "r", &format!("{out}/resize-agent-{VERSION}.tgz")])), [&*image; 3]);

    let krew = yaml(&read(&format!("{out}/resize.yaml")));
    assert_eq!(list(&krew["spec"]["platforms"]).len(), PLATFORMS.len());
    for (entry, platform) in list(&krew["spec"]["platforms"]).iter().zip(PLATFORMS) {
        let labels = &entry["selector"]["matchLabels"];
        assert_eq!(format!("{}-{}", text(&labels["os"]), text(&labels["arch"])), platform);
        let archive = text(&entry["uri"]).replace("https://files.example/v", &out);
        assert!(run("sha256sum", &[&archive]).starts_with(text(&entry["sha256"])));
        assert_eq!(run("tar", &["-xzOf", &archive, text(&entry["bin"])]), format!("{platform} kubectl-resize"));
        has_notices(&run("tar", &["-xzOf", &archive, "NOTICES"]));
    }

    let agents = ["amd64", "arm64"].map(|arch| (arch.to_owned(), format!("linux-{arch} resize-agent")));
    assert_eq!(programs_in_the_image(&out), agents);
    for (arch, agent) in agents {
        let package = format!("{out}/resize-agent_{VERSION}_{arch}.deb");
        assert_eq!(run("dpkg-deb", &["--field", &package, "Architecture"]).trim(), arch);
        let packed = |path| shell(&format!("dpkg-deb --fsys-tarfile {package} | tar -xO ./usr/{path}"));
        assert_eq!(packed("bin/resize-agent"), agent);
        has_notices(&packed("share/doc/resize-agent/NOTICES"));
    }
}

#[test]
fn a_tag_of_another_version_and_a_repository_with_a_tag_are_refused() {
    assert!(release("v999.0.0", IMAGE).1.unwrap_err().contains("the tag must be"));
    assert!(release(&format!("v{VERSION}"), &format!("{IMAGE}:1")).1.unwrap_err().contains("with no tag"));
}

#[test]
fn a_bad_place_for_the_chart_is_refused_before_any_upload() {
    let no_files = TempDir::new().unwrap();
    for (place, cause) in [
        ("registry.example/team", "would replace the image"),
        ("registry.example/Team/charts", "lower case"),
        ("oci://registry.example/team/charts", "HOST/PATH"),
    ] {
        let mut script = Command::new(format!("{ROOT}/packaging/publish"));
        script.arg(format!("v{VERSION}")).arg(no_files.path());
        let error = attempt(script.env("IMAGE_REPOSITORY", IMAGE).env("CHART_REPOSITORY", place)).unwrap_err();
        assert!(error.contains(cause), "{place}: {error}");
    }
}

#[test]
fn the_workflows_pass_actionlint() {
    assert_eq!(run("actionlint", &[".github/workflows/ci.yaml", ".github/workflows/release.yaml"]), "");
}
