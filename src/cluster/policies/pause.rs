//! The `ResizePause` in the API.

use futures::{Stream, StreamExt};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Resource;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::runtime::watcher;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::cluster::Cluster;
use crate::cluster::backoff::{backing_off, cause};
use crate::cluster::connect::api;
use crate::cluster::errors::has_code;
use crate::cluster::object::{Kind, Object};
use crate::cluster::watch::{WATCH_SECONDS, seen};
use crate::model::policy::{GROUP, Pause, PauseLevel, Pauses, VERSION};
use crate::model::{CallError, Time, WatchEvent};

impl Kind for Pauses {
    const NAMES: [&'static str; 4] = [GROUP, VERSION, "ResizePause", "resizepauses"];
    type Status = IgnoredAny;
}

fn objects() -> Request {
    Request::new(Object::<Pauses>::url_path(&(), None))
}

impl Cluster {
    /// Manifests that give no right to read it have no such kind either. But once it has been read, a refusal ends no pause.
    pub fn watch_pauses(&self) -> impl Stream<Item = WatchEvent<Pauses>> + Send + use<> {
        let only = watcher::Config::default().fields(&format!("metadata.name={}", Pauses::NAME)).timeout(WATCH_SECONDS);
        let mut was_read = false;
        backing_off(watcher(api::<Pauses>(&self.watch_client, None), only)).map(move |event| {
            was_read |= matches!(event, Ok(watcher::Event::InitDone));
            let is_refused = event.as_ref().err().and_then(cause).is_some_and(|cause| has_code(cause, 403));
            if is_refused && !was_read { WatchEvent::Unserved } else { seen(event, |object| object.spec) }
        })
    }

    /// There are none if the cluster lacks the kind.
    pub async fn pauses(&self) -> Result<Pauses, CallError> {
        match self.stored_pauses().await {
            Err(CallError::Unauthorized(_)) => Ok(Pauses::default()),
            other => other.map(Option::unwrap_or_default),
        }
    }

    /// `None` if there is no such object.
    pub async fn stored_pauses(&self) -> Result<Option<Pauses>, CallError> {
        match self.fetch::<Object<Pauses>>(objects().get(Pauses::NAME, &GetParams::default())).await {
            Err(CallError::Stale) => Ok(None),
            other => other.map(|object| Some(object.spec)),
        }
    }

    /// The object is created if there is none. A manager's apply drops what it has applied before.
    async fn apply_pauses(&self, manager: &str, namespaces: Value) -> Result<(), CallError> {
        let object = json!({
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": "ResizePause",
            "metadata": {"name": Pauses::NAME},
            "spec": {"namespaces": namespaces},
        });
        self.send(objects().patch(Pauses::NAME, &PatchParams::apply(manager).force(), &Patch::Apply(object))).await
    }

    /// Agents remember an uninstall whose object is gone, until they see another.
    pub async fn create_empty_pauses(&self) -> Result<(), CallError> {
        self.apply_pauses("resize-agent-resume", json!({})).await
    }

    /// Writes one entry in the caller's name.
    pub async fn pause(&self, entry: &str, level: PauseLevel, reason: &str, now: Time) -> anyhow::Result<Pause> {
        let pause = Pause { level, by: self.user_name().await?, since: now.to_string(), reason: reason.into() };
        let is_same = |old: &Pause| (old.level, &old.by, &old.reason) == (level, &pause.by, &pause.reason);
        if let Some(standing) = self.pauses().await?.namespaces.remove(entry).filter(is_same) {
            return Ok(standing);
        }
        match self.apply_pauses(&format!("resize-agent-pause-{entry}"), json!({entry: pause})).await {
            Ok(()) => Ok(pause),
            Err(CallError::Stale | CallError::Unauthorized(_)) => {
                anyhow::bail!("the cluster lacks the kind ResizePause or its role; apply this version's manifests")
            }
            Err(error) => Err(error.into()),
        }
    }

    pub async fn resume(&self, entries: &[&String]) -> Result<(), CallError> {
        let removed: Map<_, _> = entries.iter().map(|entry| ((*entry).clone(), Value::Null)).collect();
        let patch = Patch::Merge(json!({"spec": {"namespaces": removed}}));
        self.send(objects().patch(Pauses::NAME, &PatchParams::default(), &patch)).await
    }

    pub async fn delete_pauses(&self) -> Result<(), CallError> {
        self.send(objects().delete(Pauses::NAME, &DeleteParams::default())).await
    }

    async fn user_name(&self) -> anyhow::Result<String> {
        let body = serde_json::to_vec(&SelfSubjectReview::default())?;
        let request = Request::new(SelfSubjectReview::url_path(&(), None)).create(&PostParams::default(), body);
        let review: SelfSubjectReview = self.fetch(request).await?;
        Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
    }
}
