//! Range queries to a Prometheus server. It gets none of the kubeconfig's credentials.

mod answer;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue, RETRY_AFTER};
use http::{StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use kube::{Client, Config};

pub use self::answer::{Point, Series, matrix};
use super::errors::describe;
use super::{kubeconfig, proxy};

const LARGEST_ANSWER: usize = 48 << 20;
const ATTEMPTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// People copy an address from their browser, or from another tool's settings.
const PAGES: [&str; 5] = ["/api/v1/query_range", "/api/v1/query", "/api/v1", "/graph", "/query"];
/// In the words with which Prometheus, Thanos, Mimir and VictoriaMetrics refuse a query for its size.
const TOO_LARGE: [&str; 5] = ["too many samples", "exceed", "limit", "more than", "query timed out"];

// How to reach the server.
#[derive(Args)]
pub struct Server {
    /// Replay the use that this Prometheus server has recorded, and say what a policy would save
    #[arg(long = "prometheus", id = "prometheus", value_name = "URL")]
    url: Option<String>,
    /// A bearer token for it
    #[arg(long = "prometheus-token", id = "prometheus_token", value_name = "TOKEN")]
    #[arg(env = "PROMETHEUS_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The certificate authority that has signed its certificate, as PEM
    #[arg(long = "prometheus-ca", value_name = "FILE", requires = "prometheus")]
    authority: Option<PathBuf>,
    /// A further header, such as 'X-Scope-OrgID: team'. It may be repeated
    #[arg(long = "prometheus-header", value_name = "NAME: VALUE", requires = "prometheus")]
    headers: Vec<String>,
    /// How long it may take for one query
    #[arg(long = "prometheus-timeout", value_name = "DURATION", default_value = "1m")]
    #[arg(value_parser = humantime::parse_duration)]
    patience: Duration,
}

pub struct Prometheus {
    client: Client,
    /// Without any password.
    address: String,
    /// A server may quote what it was sent.
    secrets: Vec<String>,
    patience: Duration,
}

/// The times are since 1970.
#[derive(Clone, Copy)]
pub struct Range {
    pub start: Duration,
    pub end: Duration,
    pub step: Duration,
}

pub enum QueryError {
    /// A shorter range may do.
    TooLarge(anyhow::Error),
    Failed(anyhow::Error),
}

impl Server {
    /// `None` if no server is named.
    pub fn open(&self) -> anyhow::Result<Option<Prometheus>> {
        let Some(url) = &self.url else { return Ok(None) };
        let (uri, login) = address(url).context("--prometheus takes a URL, such as http://localhost:9090")?;
        let mut config = Config::new(uri.clone());
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.proxy_url = proxy::choose(&uri, None, |name| std::env::var(name).ok())?;
        config.headers = self.headers.iter().map(|line| header(line)).collect::<anyhow::Result<_>>()?;
        if let Some(token) = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            let token = token.strip_prefix("Bearer ").unwrap_or(token);
            config
                .headers
                .push(header(&format!("Authorization: Bearer {token}")).ok().context("the token is not text")?);
        } else if let Some((user, password)) = login {
            (config.auth_info.username, config.auth_info.password) = (Some(user), Some(password.into()));
        }
        if let Some(file) = &self.authority {
            let read = || anyhow::Ok(kubeconfig::certificates(&std::fs::read(file)?)?);
            let certificates = read().with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(!certificates.is_empty(), "{} has no certificate in the PEM format", file.display());
            config.root_cert = Some(certificates);
        }
        let credentials = config.headers.iter().filter(|(name, _)| name == AUTHORIZATION);
        let secrets =
            credentials.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next().map(Into::into)).collect();
        let client = Client::try_from(config).map_err(|error| anyhow!(describe(&error)))?;
        Ok(Some(Prometheus {
            client,
            secrets,
            address: uri.to_string().trim_end_matches('/').into(),
            patience: self.patience,
        }))
    }
}

/// The server's root, and the user and the password that the URL has. No error quotes it.
fn address(url: &str) -> anyhow::Result<(Uri, Option<(String, String)>)> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
    let scheme = scheme.to_lowercase();
    ensure!(["http", "https"].contains(&scheme.as_str()), "its scheme is neither http nor https");
    let beyond_the_host = rest.split_once(['/', '?', '#']).map_or("", |(_, path)| path);
    ensure!(!beyond_the_host.contains('@'), "a /, ? or # in its password must be percent-encoded");
    let whole: Uri = format!("{scheme}://{rest}").parse()?;
    // The page of Prometheus keeps its graphs there.
    let is_of_page = |query: &str| query.starts_with("g0.");
    ensure!(whole.query().is_none_or(is_of_page), "it may have no parameters; see --prometheus-labels");
    let authority = whole.authority().context("it has no host")?.as_str();
    let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
    let path = whole.path().trim_end_matches('/');
    let root = PAGES.iter().find_map(|page| path.strip_suffix(page)).unwrap_or(path);
    Ok((format!("{scheme}://{host}{root}").parse()?, login.map(|(user, password)| (decoded(user), decoded(password)))))
}

/// No error quotes it, because it may hold a secret.
fn header(line: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let read = || {
        let (name, value) = line.split_once([':', '='])?;
        Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
    };
    read().context("--prometheus-header takes a name and a value, such as 'X-Scope-OrgID: team'")
}

/// A whole answer.
struct Reply {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Prometheus {
    pub fn address(&self) -> &str {
        &self.address
    }

    /// It tries again where the server is busy.
    pub async fn range(&self, query: &str, range: Range) -> Result<Vec<Series>, QueryError> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("query", query).append_pair("partial_response", "false");
        for (name, time) in [("start", range.start), ("end", range.end), ("step", range.step)] {
            form.append_pair(name, &time.as_secs().to_string());
        }
        let (path, address) = (format!("/api/v1/query_range?{}", form.finish()), &self.address);
        let mut attempt = 1;
        loop {
            let Reply { status, retry_after, body } = self.get(&path).await?;
            if status.is_success() {
                return matrix(&body)
                    .with_context(|| format!("cannot use what {address} says"))
                    .map_err(QueryError::Failed);
            }
            let words = answer::complaint(&body, &self.secrets);
            let refusal = |advice: &str| anyhow!("{address} answers {status} ({words}){advice}");
            return Err(match status.as_u16() {
                400 | 413 | 422 | 500 | 503 if TOO_LARGE.iter().any(|sign| words.contains(sign)) => {
                    QueryError::TooLarge(refusal(""))
                }
                429 | 502..=504 if attempt < ATTEMPTS => {
                    let wait = retry_after.unwrap_or(Duration::from_millis(250) * 2_u32.pow(attempt));
                    tokio::time::sleep(wait.min(LONGEST_WAIT)).await;
                    attempt += 1;
                    continue;
                }
                429 | 502..=504 => {
                    QueryError::Failed(refusal(&format!(", {ATTEMPTS} times in a row; try again later")))
                }
                300..=399 | 401 | 403 => {
                    QueryError::Failed(refusal("; it may want --prometheus-token or a --prometheus-header"))
                }
                404 => QueryError::Failed(refusal("; give the URL that /api/v1/query_range is under")),
                _ => QueryError::Failed(refusal("")),
            });
        }
    }

    async fn get(&self, path: &str) -> Result<Reply, QueryError> {
        let address = &self.address;
        let unreachable = |cause: String| {
            let advice = if cause.contains("certificate") { "; --prometheus-ca names its authority" } else { "" };
            QueryError::Failed(anyhow!("cannot reach Prometheus at {address}: {cause}{advice}"))
        };
        let exchange = async {
            let request =
                http::Request::get(path).body(Body::empty()).map_err(|error| unreachable(error.to_string()))?;
            let (head, body) =
                self.client.send(request).await.map_err(|error| unreachable(describe(&error)))?.into_parts();
            let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            match Limited::new(body, LARGEST_ANSWER).collect().await {
                Ok(body) => Ok(Reply {
                    status: head.status,
                    retry_after: seconds.map(Duration::from_secs),
                    body: body.to_bytes().into(),
                }),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(QueryError::TooLarge(anyhow!("{address} answers with more than {} MiB", LARGEST_ANSWER >> 20)))
                }
                Err(error) => Err(unreachable(format!("its answer broke off ({error})"))),
            }
        };
        tokio::time::timeout(self.patience, exchange).await.unwrap_or_else(|_| {
            let patience = humantime::format_duration(self.patience);
            Err(QueryError::Failed(anyhow!("{address} has not answered within {patience}; raise --prometheus-timeout")))
        })
    }
}
