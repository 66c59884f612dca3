//! The JSON of Prometheus' query API.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Deserializer, de};

use crate::model::text;

#[derive(Debug, Deserialize)]
pub struct Series {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    #[serde(default)]
    pub values: Vec<Point>,
}

impl Series {
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Since 1970.
    pub at: Duration,
    pub value: f64,
}

impl<'de> Deserialize<'de> for Point {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (seconds, value) = <(f64, Cow<str>)>::deserialize(deserializer)?;
        let at = Duration::try_from_secs_f64(seconds).map_err(de::Error::custom)?;
        Ok(Self { at, value: value.parse().map_err(de::Error::custom)? })
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics says this where others warn.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "resultType")]
    kind: String,
    result: Option<Vec<Series>>,
}

/// What the server says against a query, in a body that may be JSON or text.
pub(super) fn complaint(body: &[u8], secrets: &[String]) -> String {
    let error = serde_json::from_slice::<Answer>(body).ok().and_then(|answer| answer.error);
    let words = error.unwrap_or_else(|| String::from_utf8_lossy(body).into_owned());
    text::plain(secrets.iter().fold(words, |words, secret| words.replace(secret, "...")).trim(), 300)
}

/// The series in the answer to a range query.
pub fn matrix(body: &[u8]) -> anyhow::Result<Vec<Series>> {
    let answer = serde_json::from_slice::<Answer>(body);
    let Answer { data, error, warnings, is_partial } = answer.map_err(|cause| {
        anyhow::anyhow!("it is not the answer to a range query of Prometheus: {}", text::plain(&cause.to_string(), 200))
    })?;
    if let Some(error) = error {
        bail!("the query has failed: {}", text::plain(&error, 300));
    }
    if is_partial || !warnings.is_empty() {
        bail!("the answer may lack some of the data: {}", text::plain(&warnings.join("; "), 300));
    }
    let Data { kind, result } =
        data.context("it is not the answer to a range query of Prometheus, for it has no data")?;
    ensure!(kind == "matrix", "it has one moment and no range; use /api/v1/query_range");
    Ok(result.unwrap_or_default())
}
