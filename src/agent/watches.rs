//! The watches, merged into one stream. Those of a namespace come and go with its Pods.

use std::collections::BTreeMap;

use futures::stream::{AbortHandle, BoxStream, SelectAll, abortable};
use futures::{Stream, StreamExt};

use crate::cluster::Cluster;
use crate::model::NodeEvent;

/// The running watches, with a handle to stop those of each namespace.
pub struct Watches {
    cluster: Cluster,
    streams: SelectAll<BoxStream<'static, NodeEvent>>,
    namespaces: BTreeMap<String, AbortHandle>,
}

impl Watches {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, streams: SelectAll::new(), namespaces: BTreeMap::new() }
    }

    pub fn add(&mut self, stream: impl Stream<Item = NodeEvent> + Send + 'static) {
        self.streams.push(stream.boxed());
    }

    /// Starts a namespace's watches afresh, or stops them.
    pub fn set(&mut self, namespace: String, wanted: bool) {
        if let Some(earlier) = self.namespaces.remove(&namespace) {
            earlier.abort();
        }
        if wanted {
            let (stream, handle) = abortable(self.cluster.watch_namespace(&namespace));
            self.add(stream);
            self.namespaces.insert(namespace, handle);
        }
    }

    pub async fn next(&mut self) -> Option<NodeEvent> {
        self.streams.next().await
    }
}
