//! The connection to the API server, and the checks that it can serve the agent.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use super::errors::{describe, has_code};
use super::object::{Kind, Object};
use super::wire::NodeSpec;

/// Where the credentials are. By default: `KUBECONFIG`, `~/.kube/config`, then the Pod's own.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    server: String,
    /// Of the node that this agent serves.
    pub(super) node_uid: String,
}

impl Cluster {
    pub async fn connect(access: &Access) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: access.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&access.kubeconfig, &access.context) {
            (Some(path), _) => {
                let load = async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
                // A parser's message quotes the file, which holds secrets.
                load.await.map_err(|error| {
                    let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
                    anyhow!("cannot use the kubeconfig {}: {cause}; check --kubeconfig", path.display())
                })?
            }
            (None, Some(context)) => Config::from_kubeconfig(&options)
                .await
                .map_err(|error| anyhow!("cannot use the context {context}: {error}"))?,
            (None, None) => Config::infer().await.map_err(|_| {
                anyhow!("found no usable kubeconfig and no service account; pass --kubeconfig, or set KUBECONFIG")
            })?,
        };
        // Callers retry by themselves, from a fresh look at the Pod.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config).map_err(|error| anyhow!(describe(&error)));
        Ok(Self { client: client.context("cannot use the kubeconfig's credentials")?, server, node_uid: String::new() })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(super) fn api<K: Kind>(&self, namespace: Option<&str>) -> Api<Object<K>> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &()),
            None => Api::all(self.client.clone()),
        }
    }

    pub(super) fn explain(&self, error: &kube::Error) -> anyhow::Error {
        let (server, cause) = (&self.server, describe(error));
        match error {
            _ if has_code(error, 401) => {
                anyhow!("{server} refuses the credentials ({cause}); renew those in the kubeconfig")
            }
            _ if has_code(error, 403) => anyhow!("{cause}; grant that right with RBAC"),
            kube::Error::Api(_) => anyhow!(cause),
            _ => anyhow!("cannot reach the API server at {server}: {cause}; check the kubeconfig and the network"),
        }
    }

    /// Fails unless Pods have the `/resize` subresource. Returns the server's version.
    pub async fn check_resize(&self) -> anyhow::Result<String> {
        let resources = self.client.list_core_api_resources("v1").await.map_err(|error| self.explain(&error))?;
        let version = self.client.apiserver_version().await.map_err(|error| self.explain(&error))?.git_version;
        if !resources.resources.iter().any(|resource| resource.name == "pods/resize") {
            bail!(
                "Kubernetes {version} has no pods/resize subresource; upgrade to 1.33 or later, with InPlacePodVerticalScaling on"
            );
        }
        Ok(version)
    }

    /// Fails unless the node exists.
    pub async fn settle_on(&mut self, name: &str) -> anyhow::Result<()> {
        match self.api::<NodeSpec>(None).get(name).await {
            Ok(node) => {
                self.node_uid = node.metadata.uid.unwrap_or_default();
                Ok(())
            }
            Err(error) if has_code(&error, 404) => {
                bail!("the node \"{name}\" was not found; set --node-name to a name from `kubectl get nodes`")
            }
            Err(error) => Err(self.explain(&error)),
        }
    }
}
