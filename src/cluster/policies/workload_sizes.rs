//! `WorkloadSize` in the API.

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::core::request::Error::SerializeBody;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::cluster::object::{Kind, List, Metadata, Object};
use crate::cluster::patch::{self, metadata_path};
use crate::model::policy::workload::{WorkloadRef, WorkloadSize, WorkloadSpec, WorkloadStatus};
use crate::model::policy::{GROUP, OwnerRef, VERSION};
use crate::model::{CallError, Event, HandedHours, Time, text};

/// The admission policy reads only the objects that have this label, because each one costs every new Pod some time.
pub(super) const MARK: &str = "resize-agent/sizes-new-pods";
const HANDED: &str = "resize-agent/hours";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const MANAGER: &str = "resize-agent";
/// How many labels are removed at a time.
const AT_ONCE: usize = 4;

/// A spec stays unparsed here, so that one that cannot be read does not stop the list.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct UnparsedSpec(Value);

impl Kind for UnparsedSpec {
    const NAMES: [&'static str; 4] = [GROUP, VERSION, "WorkloadSize", "workloadsizes"];
    type Status = Value;
}

pub fn workload_size(mut object: Object<UnparsedSpec>) -> WorkloadSize {
    let mut written = object.spec.0.take();
    quote_numbers(&mut written);
    let workload = WorkloadRef::deserialize(&written["workload"]).unwrap_or_default();
    let spec = WorkloadSpec::deserialize(written).map_err(|error| text::plain(&error.to_string(), 300));
    WorkloadSize {
        namespace: object.namespace().unwrap_or_default(),
        name: object.name_any(),
        uid: object.uid().unwrap_or_default().into(),
        resource_version: object.resource_version().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
        has_owner: !object.owner_references().is_empty(),
        is_automatic: object.labels().get(MANAGED_BY).is_some_and(|manager| manager == MANAGER),
        is_marked: object.labels().contains_key(MARK),
        handed: object.annotations().get(HANDED).and_then(|text| HandedHours::parse(text)),
        mistake: spec.as_ref().err().cloned(),
        spec: spec.unwrap_or(WorkloadSpec { workload, containers: Vec::new() }),
        status: WorkloadStatus::deserialize(&object.status).ok(),
    }
}

/// In a custom resource, a quantity that was typed as a number stays one.
fn quote_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(quote_numbers),
        Value::Object(fields) => fields.values_mut().for_each(quote_numbers),
        _ => {}
    }
}

fn objects(namespace: &str) -> Request {
    Request::new(Object::<UnparsedSpec>::url_path(&(), Some(namespace)))
}

fn owned_by(OwnerRef { api_version, owner, uid }: &OwnerRef) -> Value {
    json!([{"apiVersion": api_version, "kind": owner.kind, "name": owner.name, "uid": uid}])
}

impl Cluster {
    /// `None` if there is none, or the cluster lacks the kind.
    pub async fn workload_size(
        &self,
        namespace: &str,
        workload: &WorkloadRef,
    ) -> Result<Option<WorkloadSize>, CallError> {
        match self.fetch(objects(namespace).get(&workload.object_name(), &GetParams::default())).await {
            Err(CallError::Stale) => Ok(None),
            other => other.map(|object| Some(workload_size(object))),
        }
    }

    /// Those of one namespace, or of all. There are none if the cluster lacks the kind.
    pub async fn workload_sizes(&self, namespace: Option<&str>) -> Result<Vec<WorkloadSize>, CallError> {
        Ok(self.list_all(namespace).await?.into_iter().map(workload_size).collect())
    }

    async fn create(
        &self,
        namespace: &str,
        mut metadata: Value,
        spec: &WorkloadSpec,
        dry_run: bool,
    ) -> Result<(), CallError> {
        metadata["name"] = spec.workload.object_name().into();
        let object = json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": "WorkloadSize", "metadata": metadata, "spec": spec});
        let params = PostParams { dry_run, ..PostParams::default() };
        let body = serde_json::to_vec(&object).map_err(SerializeBody);
        self.send(body.and_then(|body| objects(namespace).create(&params, body))).await
    }

    /// For the controller.
    pub async fn create_workload_size(&self, namespace: &str, workload: &OwnerRef) -> Result<(), CallError> {
        let metadata = json!({"labels": {MANAGED_BY: MANAGER}, "ownerReferences": owned_by(workload)});
        let spec = WorkloadSpec { workload: (&workload.owner).into(), containers: Vec::new() };
        self.create(namespace, metadata, &spec, false).await
    }

    /// For a user. It holds only if the spec is still that of `present`, or there still is no such object.
    pub async fn write_workload_spec(
        &self,
        namespace: &str,
        present: Option<&WorkloadSize>,
        spec: &WorkloadSpec,
        dry_run: bool,
    ) -> Result<(), CallError> {
        let Some(object) = present else { return self.create(namespace, json!({}), spec, dry_run).await };
        let patch = patch::json(vec![
            patch::test(metadata_path("generation"), object.generation),
            patch::add(json_patch::jsonptr::PointerBuf::from_tokens(["spec"]), json!(spec)),
        ]);
        let params = PatchParams { dry_run, ..PatchParams::default() };
        self.send(objects(namespace).patch(&object.name, &params, &patch)).await
    }

    /// It holds only for the version that the status was made from.
    pub async fn write_workload_status(&self, object: &WorkloadSize, status: &WorkloadStatus) -> Result<(), CallError> {
        let patch = patch::json(vec![
            patch::test(metadata_path("resourceVersion"), object.resource_version.as_str()),
            patch::add(json_patch::jsonptr::PointerBuf::from_tokens(["status"]), json!(status)),
        ]);
        let request =
            objects(&object.namespace).patch_subresource("status", &object.name, &PatchParams::default(), &patch);
        self.send(request).await
    }

    pub async fn write_workload_metadata(
        &self,
        object: &WorkloadSize,
        owner: Option<&OwnerRef>,
        is_marked: bool,
    ) -> Result<(), CallError> {
        let mut metadata = json!({"uid": object.uid, "labels": {MARK: is_marked.then_some("true")}});
        if let Some(owner) = owner {
            metadata["ownerReferences"] = owned_by(owner);
        }
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.send(objects(&object.namespace).patch(&object.name, &PatchParams::default(), &patch)).await
    }

    /// `None` takes them away again. That holds only for this version, so that later ones are not lost.
    pub async fn hand_hours(&self, object: &WorkloadSize, hours: Option<&HandedHours>) -> Result<(), CallError> {
        let mut metadata = json!({"annotations": {HANDED: hours.map(HandedHours::to_text)}});
        if hours.is_none() {
            metadata["resourceVersion"] = object.resource_version.as_str().into();
        }
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.send(objects(&object.namespace).patch(&object.name, &PatchParams::default(), &patch)).await
    }

    /// Takes the label of the admission policy from the WorkloadSizes of one namespace or of all, and returns how many
    /// had it.
    pub async fn stop_sizing_new_pods(&self, namespace: Option<&str>) -> Result<usize, CallError> {
        let all = Request::new(Object::<UnparsedSpec>::url_path(&(), namespace));
        let marked = match self.fetch::<List<Metadata>>(all.list_metadata(&ListParams::default().labels(MARK))).await {
            Err(CallError::Stale) => return Ok(0),
            other => other?.into_items(),
        };
        let count = marked.len();
        let unmark = |Metadata { metadata }| async move {
            let [namespace, name] = [metadata.namespace, metadata.name].map(Option::unwrap_or_default);
            let patch = Patch::Merge(json!({"metadata": {"labels": {MARK: null}}}));
            match self.send(objects(&namespace).patch(&name, &PatchParams::default(), &patch)).await {
                Err(CallError::Stale) => Ok(()),
                other => other,
            }
        };
        stream::iter(marked).map(Ok).try_for_each_concurrent(AT_ONCE, unmark).await.map(|()| count)
    }

    /// Whatever its version. One that is gone already is no error.
    pub async fn drop_workload_size(&self, object: &WorkloadSize) -> Result<(), CallError> {
        match self.send(objects(&object.namespace).delete(&object.name, &DeleteParams::default())).await {
            Err(CallError::Stale) => Ok(()),
            other => other,
        }
    }

    /// It holds only for this version, so that a size that has just been kept is not lost.
    pub async fn delete_workload_size(&self, object: &WorkloadSize) -> Result<(), CallError> {
        let version = Preconditions { resource_version: Some(object.resource_version.clone()), uid: None };
        self.send(objects(&object.namespace).delete(&object.name, &DeleteParams::default().preconditions(version)))
            .await
    }

    pub async fn record_on_workload(&self, object: &WorkloadSize, event: &Event, at: Time) -> Result<(), CallError> {
        let subject = json!({
            "apiVersion": format!("{GROUP}/{VERSION}"), "kind": "WorkloadSize",
            "namespace": object.namespace, "name": object.name, "uid": object.uid,
        });
        self.record_on(subject, "controller", event, at).await
    }
}
