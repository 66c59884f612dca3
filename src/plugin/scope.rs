//! `-n NS | -A`.

use anyhow::bail;
use clap::Args;

// The flag that widens a command from one namespace to all.
#[derive(Args, Clone, Copy)]
pub struct Scope {
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

impl Scope {
    /// `None` is all.
    pub fn or_in(self, namespace: &str) -> Option<&str> {
        (!self.all_namespaces).then_some(namespace)
    }

    /// For a command that must not fall back on the context's namespace. `given` is the value of `-n`.
    pub fn stated(self, given: Option<&str>) -> anyhow::Result<Option<&str>> {
        match (given, self.all_namespaces) {
            (Some(_), true) => bail!("give either -n NAMESPACE or -A"),
            (None | Some(""), false) => bail!("say where: -n NAMESPACE, or -A for every namespace"),
            (given, _) => Ok(given),
        }
    }
}
