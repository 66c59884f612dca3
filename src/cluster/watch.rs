//! Watches, which mend themselves with a jittered back-off.

use std::fmt::Debug;

use futures::{Stream, StreamExt, stream};
use kube::runtime::watcher;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::backoff::{backing_off, cause};
use super::connect::api;
use super::errors::{describe, has_code};
use super::object::{Kind, Object};
use super::wire::{NodeSpec, PodSpec};
use super::{Cluster, Selection};
use crate::model::{Node, NodeEvent, WatchEvent};

/// Bounds the memory that a list takes.
const PAGE: u32 = 50;
/// The API server ends each watch after this many seconds, and kube takes one that is quiet for five more as dead.
/// Either way it resumes at the last resource version, with no list.
pub(super) const WATCH_SECONDS: u32 = 45;

impl Cluster {
    /// The node, the Pods that are bound to it, and those that are about to be.
    pub fn watch_node(&self, name: &str) -> impl Stream<Item = NodeEvent> + Send + use<> {
        let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let node = self.watch::<NodeSpec, _>(None, only, Node::from).map(NodeEvent::Node);
        let pods = self
            .watch::<PodSpec, _>(None, Selection::on_node(name).config(), |pod| Box::new(pod.into()))
            .map(NodeEvent::Pod);
        // The API server indexes Pods by `spec.nodeName`, so with it this watch costs nothing for those that are bound.
        let unbound = watcher::Config::default().fields(&format!("spec.nodeName=,status.nominatedNodeName={name}"));
        let nominees = self.watch::<PodSpec, _>(None, unbound, |pod| Box::new(pod.into())).map(NodeEvent::Nominee);
        stream::select(node, stream::select(pods, nominees))
    }

    pub(super) fn watch<K: Kind, T>(
        &self,
        namespace: Option<&str>,
        selection: watcher::Config,
        convert: fn(Object<K>) -> T,
    ) -> impl Stream<Item = WatchEvent<T>> + Send + use<K, T> {
        watch(api::<K>(&self.watch_client, namespace), selection, convert)
    }
}

pub(super) fn watch<O: Resource + Clone + DeserializeOwned + Debug + Send + 'static, T>(
    objects: Api<O>,
    selection: watcher::Config,
    convert: fn(O) -> T,
) -> impl Stream<Item = WatchEvent<T>> + Send + use<O, T> {
    backing_off(watcher(objects, selection.page_size(PAGE).timeout(WATCH_SECONDS)))
        .map(move |event| seen(event, convert))
}

pub(super) fn seen<O, T>(event: Result<watcher::Event<O>, watcher::Error>, convert: fn(O) -> T) -> WatchEvent<T> {
    match event {
        Ok(watcher::Event::Init) => WatchEvent::ListBegan,
        Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => WatchEvent::Present(convert(object)),
        Ok(watcher::Event::InitDone) => WatchEvent::ListEnded,
        Ok(watcher::Event::Delete(object)) => WatchEvent::Gone(convert(object)),
        Err(error) if cause(&error).is_some_and(|cause| has_code(cause, 404)) => WatchEvent::Unserved,
        Err(error) => WatchEvent::Trouble(describe_failure(&error)),
    }
}

pub(super) fn describe_failure(error: &watcher::Error) -> String {
    cause(error).map_or_else(|| error.to_string(), describe)
}
