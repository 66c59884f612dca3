//! The files that configure a program.
//!
//! Argument types have plain comments, because clap would put a doc comment into `--help`.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;

use crate::model::Config;

// The kubeconfig and the config.
#[derive(Args)]
pub struct Files {
    /// The credentials [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The config file
    #[arg(long, env = "RESIZE_AGENT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Files {
    pub fn read_config(&self) -> anyhow::Result<Config> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        let read = || {
            let mut text = String::new();
            std::fs::File::open(path)?.take(1 << 20).read_to_string(&mut text)?;
            Config::parse(&text).map_err(|cause| anyhow!(cause))
        };
        read().with_context(|| format!("cannot use the config file {}", path.display()))
    }
}
