//! From kubeconfig files and flags to a client's settings, by kubectl's rules.

use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use kube::Config;
use kube::config::{self, AuthInfo, ExecAuthCluster, Kubeconfig, KubeconfigError};

use super::proxy;

/// Where the credentials are. By default: `KUBECONFIG`, `~/.kube/config`, then the Pod's own.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// What kubectl's flags lay over a kubeconfig.
#[derive(Clone, Default)]
pub struct Overrides {
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
    pub as_uid: Option<String>,
}

pub fn load(access: &Access, overrides: &Overrides) -> anyhow::Result<Config> {
    let is_chosen = [&overrides.cluster, &overrides.user, &overrides.server].iter().any(|flag| flag.is_some());
    let (mut config, proxy_url) = match (&access.kubeconfig, &access.context, from_files(access, overrides)) {
        (_, _, Ok(found)) => found,
        (Some(path), _, Err(error)) => {
            bail!("cannot use the kubeconfig {}: {}; check --kubeconfig", path.display(), first_line(&error))
        }
        (None, Some(context), Err(error)) => bail!("cannot use the context {context}: {}", first_line(&error)),
        (None, None, Err(error)) if is_chosen => bail!("cannot use the kubeconfig: {}", first_line(&error)),
        // A Pod reaches its API server over the cluster's own network, whatever proxy its environment names.
        (None, None, Err(error)) => return with_identity(in_pod(&error)?, overrides),
    };
    if access.kubeconfig.is_none() && access.context.is_none() {
        config.apply_debug_overrides();
    }
    config.proxy_url = proxy::choose(&config.cluster_url, proxy_url.as_deref(), |name| env::var(name).ok())?;
    with_identity(config, overrides)
}

/// A parser's message goes on to quote the file, which holds secrets.
fn first_line(error: &anyhow::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

fn in_pod(no_kubeconfig: &anyhow::Error) -> anyhow::Result<Config> {
    let cause = first_line(no_kubeconfig);
    let mut config = Config::incluster().map_err(|_| {
        anyhow!("found no usable kubeconfig and no service account; pass --kubeconfig, or set KUBECONFIG ({cause})")
    })?;
    config.apply_debug_overrides();
    Ok(config)
}

fn read(access: &Access) -> Result<Kubeconfig, KubeconfigError> {
    if let Some(path) = &access.kubeconfig {
        return Kubeconfig::read_from(path);
    }
    let list = env::var_os("KUBECONFIG").unwrap_or_default();
    let paths: Vec<_> = env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        return or_empty(Kubeconfig::read());
    }
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| merged.merge(or_empty(Kubeconfig::read_from(path))?))
}

/// A file that is missing, or that names no current context, leaves the choice to the next.
fn or_empty(file: Result<Kubeconfig, KubeconfigError>) -> Result<Kubeconfig, KubeconfigError> {
    match file {
        Ok(file) => Ok(Kubeconfig { current_context: file.current_context.filter(|name| !name.is_empty()), ..file }),
        Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => Ok(Kubeconfig::default()),
        Err(KubeconfigError::FindPath) => Ok(Kubeconfig::default()),
        Err(error) => Err(error),
    }
}

/// With the cluster's `proxy-url`. kube's own loader is of no use here, as it fails on proxy variables that Go accepts.
fn from_files(access: &Access, overrides: &Overrides) -> anyhow::Result<(Config, Option<String>)> {
    let file = read(access)?;
    let context = match access.context.as_ref().or(file.current_context.as_ref()) {
        Some(name) => {
            let named = file.contexts.into_iter().find(|context| context.name == *name);
            named.and_then(|named| named.context).with_context(|| format!("there is no context \"{name}\""))?
        }
        None if overrides.cluster.is_some() || overrides.server.is_some() => config::Context::default(),
        None => bail!("no current context is set"),
    };

    let name = overrides.cluster.as_ref().unwrap_or(&context.cluster);
    let mut cluster = match file.clusters.into_iter().find(|cluster| cluster.name == *name) {
        Some(named) => named.cluster.unwrap_or_default(),
        None if name.is_empty() => config::Cluster::default(),
        None => bail!("there is no cluster \"{name}\""),
    };
    if overrides.server.is_some() {
        cluster.server.clone_from(&overrides.server);
        cluster.tls_server_name = None;
    }

    let name = overrides.user.as_ref().or(context.user.as_ref());
    let user = match (file.auth_infos.into_iter().find(|user| Some(&user.name) == name), &overrides.user) {
        (Some(named), _) => named.auth_info.unwrap_or_default(),
        (None, Some(name)) => bail!("there is no user \"{name}\""),
        (None, None) => AuthInfo::default(),
    };

    let mut config = settings(&cluster, user)?;
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    Ok((config, cluster.proxy_url))
}

pub(super) fn certificates(bundle: &[u8]) -> Result<Vec<Vec<u8>>, pem::PemError> {
    let blocks = pem::parse_many(bundle)?.into_iter();
    Ok(blocks.filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect())
}

fn settings(cluster: &config::Cluster, mut user: AuthInfo) -> anyhow::Result<Config> {
    let server = cluster.server.as_ref().context("its cluster has no server")?;
    let mut config = Config::new(server.parse().context("its cluster's server is not a URL")?);
    // This form has the authority's certificates loaded, be they in a file or inline.
    let loaded = ExecAuthCluster::try_from(cluster)?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        config.root_cert = Some(certificates(bundle).context("its certificate authority is not PEM")?);
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.auth_info = user;
    Ok(config)
}

fn with_identity(mut config: Config, overrides: &Overrides) -> anyhow::Result<Config> {
    let user = &mut config.auth_info;
    if let Some(token) = &overrides.token {
        user.token = Some(token.clone().into());
        // kube would prefer some of these to the token.
        user.token_file = None;
        user.auth_provider = None;
        user.exec = None;
        user.username = None;
    }
    user.impersonate = overrides.as_user.clone().or(user.impersonate.take());
    user.impersonate_uid = overrides.as_uid.clone().or(user.impersonate_uid.take());
    if !overrides.as_groups.is_empty() {
        user.impersonate_groups = Some(overrides.as_groups.clone());
    }
    if user.impersonate.is_none() && (overrides.as_uid.is_some() || !overrides.as_groups.is_empty()) {
        bail!("--as-group and --as-uid need a user; add --as");
    }
    Ok(config)
}
