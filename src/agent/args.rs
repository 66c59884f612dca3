//! The arguments that several commands share.
//!
//! Argument types have plain comments, because clap would put a doc comment into `--help`.

use std::path::PathBuf;

use clap::Args;

// Where the cgroups and the journal are.
#[derive(Args)]
pub struct Paths {
    /// Where cgroup v2 is mounted
    #[arg(long, env = "RESIZE_AGENT_CGROUP_ROOT", default_value = "/sys/fs/cgroup", value_name = "DIR")]
    pub cgroup_root: PathBuf,
    /// Where the journal and the containers' history are kept
    #[arg(long, env = "RESIZE_AGENT_STATE_DIR", default_value = "/run/resize-agent", value_name = "DIR")]
    pub state_dir: PathBuf,
}
