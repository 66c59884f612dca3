//! The files of a container, and real child processes in the place of its own.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use resize_agent::internals::model::runtime::{OomScore, TrimRefusal};
use resize_agent::internals::runtime::process::{Process, open_small};
use resize_agent::internals::runtime::{Journal, Subject, set_oom_score};
use tempfile::{TempDir, tempdir};

#[test]
fn only_a_small_regular_file_inside_the_container_is_opened() {
    let outer = tempdir().unwrap();
    let root = outer.path().join("root");
    fs::create_dir(&root).unwrap();
    fs::write(outer.path().join("secret"), "outside").unwrap();
    fs::write(root.join("small"), "inside").unwrap();
    File::create(root.join("huge")).unwrap().set_len(1 << 40).unwrap();
    nix::unistd::mkfifo(&root.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _socket = UnixListener::bind(root.join("socket")).unwrap();
    symlink(outer.path().join("secret"), root.join("absolute")).unwrap();
    symlink("../secret", root.join("relative")).unwrap();
    symlink("circle", root.join("circle")).unwrap();
    symlink("/small", root.join("inner")).unwrap();
    let length =
        |path: &str| open_small(File::open(&root).unwrap(), Path::new(path), 100).ok().map(|(_, length)| length);
    assert_eq!(["/small", "/inner", "../small"].map(length), [Some(6); 3]);
    for path in ["/huge", "/fifo", "/socket", "/absolute", "/relative", "/circle", "/../secret", "/"] {
        assert_eq!(length(path), None, "{path}");
    }
}

/// Shells that wait for their input, and a directory that lists them as a cgroup would.
struct Container {
    shells: Vec<Child>,
    cgroup: TempDir,
}

impl Container {
    fn new(count: usize, arguments: &[&str]) -> Self {
        let start = |_| {
            let mut shell = Command::new("sh");
            shell.args(["-c", "echo; read -r line"]).args(arguments).env("PASSWORD", "maxmemory 9g");
            let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
            child
        };
        let (shells, cgroup): (Vec<_>, _) = ((0..count).map(start).collect(), tempdir().unwrap());
        let pids: Vec<_> = shells.iter().map(|shell| shell.id().to_string()).collect();
        fs::write(cgroup.path().join("cgroup.procs"), pids.join("\n")).unwrap();
        Self { shells, cgroup }
    }

    fn score_file(&self, index: usize) -> String {
        format!("/proc/{}/oom_score_adj", self.shells[index].id())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        for shell in &mut self.shells {
            // It closes the shell's input first.
            shell.wait().unwrap();
        }
    }
}

#[test]
fn a_program_that_calls_itself_java_is_no_runtime_and_gets_no_signal() {
    let mut container = Container::new(1, &["java", "-Xmx1g", "--maxmemory", "100mb"]);
    let mut subject = Subject::new(container.cgroup.path().into(), "1f0c".into(), Duration::ZERO);
    let seen = subject.look();
    assert_eq!(seen.runtime, None);
    assert_eq!(seen.settings.iter().map(|setting| &*setting.written).collect::<Vec<_>>(), ["maxmemory=100mb"]);
    let process = Process::open(container.shells[0].id().try_into().unwrap()).unwrap().id;
    let journal = Journal::new(container.cgroup.path());
    assert_eq!(subject.trim(process, 1, Duration::MAX, &journal), Err(TrimRefusal::Gone));
    assert!(container.shells[0].try_wait().unwrap().is_none());
}

#[test]
fn an_oom_score_goes_to_each_process_that_has_not_chosen_its_own() {
    let container = Container::new(3, &[]);
    for (index, score) in ["900", "950", "900"].into_iter().enumerate() {
        fs::write(container.score_file(index), score).unwrap();
    }
    let set = |score| set_oom_score(container.cgroup.path(), OomScore(score)).unwrap();
    assert_eq!((set(990), set(990)), (Some(OomScore(900)), None));
    assert_eq!(
        [0, 1, 2].map(|index| fs::read_to_string(container.score_file(index)).unwrap()),
        ["990\n", "950\n", "990\n"]
    );
    fs::write(container.score_file(0), "1000").unwrap();
    assert_eq!(set(995), None);
}
