//! kubectl's flags that say which cluster to ask, and as whom.

use std::path::PathBuf;

use clap::Args;

use crate::cluster::{Access, Cluster, Overrides};

// kubectl's flags that choose a cluster and an identity.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's cluster to use
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true)]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true)]
    token: Option<String>,
    /// The user or service account to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; repeat it for several
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
}

impl Connection {
    pub fn open(self) -> anyhow::Result<Cluster> {
        // As for kubectl, a flag with an empty value is a flag left out.
        let given = |flag: Option<String>| flag.filter(|value| !value.is_empty());
        let access = Access { kubeconfig: self.kubeconfig, context: given(self.context) };
        let overrides = Overrides {
            cluster: given(self.cluster),
            user: given(self.user),
            server: given(self.server),
            token: given(self.token),
            as_user: given(self.as_user),
            as_groups: self.as_group,
            as_uid: given(self.as_uid),
        };
        Cluster::for_command(&access, &overrides)
    }
}
