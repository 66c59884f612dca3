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
    /// The node, and the Pods that are bound to it.
    pub fn watch_node(&self, name: &str) -> impl Stream<Item = NodeEvent> + Send + use<> {
        let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let node = self.watch::<NodeSpec, _>(None, only, Node::from).map(NodeEvent::Node);
        let pods = self
            .watch::<PodSpec, _>(None, Selection::on_node(name).config(), |pod| Box::new(pod.into()))
            .map(NodeEvent::Pod);
        stream::select(node, pods)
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
    backing_off(watcher(objects, selection.page_size(PAGE).timeout(WATCH_SECONDS))).map(move |event| match event {
        Ok(watcher::Event::Init) => WatchEvent::ListBegan,
        Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => WatchEvent::Present(convert(object)),
        Ok(watcher::Event::InitDone) => WatchEvent::ListEnded,
        Ok(watcher::Event::Delete(object)) => WatchEvent::Gone(convert(object)),
        Err(error) if cause(&error).is_some_and(|cause| has_code(cause, 404)) => WatchEvent::Unserved,
        Err(error) => WatchEvent::Trouble(describe_failure(&error)),
    })
}

pub(super) fn describe_failure(error: &watcher::Error) -> String {
    cause(error).map_or_else(|| error.to_string(), describe)
}
