//! A Prometheus server on loopback, which `promtool` has filled.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::run;

pub struct Server {
    process: Child,
    /// Its host and its port.
    pub address: String,
}

/// `samples` are in the text format that `promtool` reads.
pub fn fill(directory: &Path, samples: &str) {
    std::fs::write(directory.join("samples"), format!("{samples}# EOF\n")).unwrap();
    std::fs::write(directory.join("config.yaml"), "{}").unwrap();
    let backfill = ["tsdb", "create-blocks-from", "openmetrics", "samples", "data"];
    run(Command::new("promtool").current_dir(directory).args(backfill));
}

impl Server {
    pub fn start(directory: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new("prometheus");
        command.current_dir(directory).stderr(Stdio::piped()).args(flags);
        command.args(["--config.file=config.yaml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]);
        let mut server = Self { process: command.spawn().expect("prometheus; see tests/run"), address: String::new() };
        let mut lines = BufReader::new(server.process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let (mut log, mut is_ready) = (String::new(), false);
        while !is_ready || server.address.is_empty() {
            let line = lines.next().unwrap_or_else(|| panic!("Prometheus has ended:\n{log}"));
            if line.contains("Listening on") {
                server.address = line.rsplit_once("address=").unwrap().1.into();
            }
            is_ready |= line.contains("Server is ready");
            log.extend([&line, "\n"]);
        }
        // A full pipe would stop it.
        std::thread::spawn(move || lines.count());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
