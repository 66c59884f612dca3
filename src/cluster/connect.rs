//! The connection to the API server, and the checks that it can serve the agent.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::header::{CONNECTION, HeaderValue};
use kube::{Api, Client, Config};

use super::errors::{describe, has_code};
use super::kubeconfig::{self, Access, Overrides};
use super::object::{Kind, Object};
use super::wire::NodeSpec;

/// Just over the minute after which the API server gives up on a list itself.
const LIST_TIMEOUT: Duration = Duration::from_secs(65);

/// The clients for one API server. Every call and watch is a method of it.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    pub(super) watch_client: Client,
    server: String,
    /// Of the node that this agent serves.
    pub(super) node_uid: String,
}

fn client(mut config: Config) -> anyhow::Result<Client> {
    // Callers retry by themselves, from a fresh look at the Pod.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    Client::try_from(config)
        .map_err(|error| anyhow!(describe(&error)))
        .context("cannot use the kubeconfig's credentials")
}

pub(super) fn api<K: Kind>(client: &Client, namespace: Option<&str>) -> Api<Object<K>> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &()),
        None => Api::all(client.clone()),
    }
}

impl Cluster {
    #[allow(clippy::unused_async, reason = "the signature is public")]
    pub async fn connect(access: &Access) -> anyhow::Result<Self> {
        Self::for_agent(kubeconfig::load(access, &Overrides::default())?)
    }

    /// Each watch gets a connection of its own. One from a pool may have died along with the watch that went silent.
    pub(super) fn for_agent(config: Config) -> anyhow::Result<Self> {
        let mut unpooled = config.clone();
        unpooled.headers.push((CONNECTION, HeaderValue::from_static("close")));
        unpooled.read_timeout = Some(LIST_TIMEOUT);
        Ok(Self { watch_client: client(unpooled)?, ..Self::with_one_client(config)? })
    }

    /// For a command that a person runs. A second client would run their credential plugin again.
    pub fn for_command(access: &Access, overrides: &Overrides) -> anyhow::Result<Self> {
        Self::with_one_client(kubeconfig::load(access, overrides)?)
    }

    fn with_one_client(config: Config) -> anyhow::Result<Self> {
        let server = config.cluster_url.to_string();
        let client = client(config)?;
        Ok(Self { watch_client: client.clone(), client, server, node_uid: String::new() })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(super) fn api<K: Kind>(&self, namespace: Option<&str>) -> Api<Object<K>> {
        api(&self.client, namespace)
    }

    pub(super) fn explain(&self, error: &kube::Error) -> anyhow::Error {
        let server = &self.server;
        let cause = describe(error);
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
