//! The agent's watches: what they show, and how late.

use super::World;
use crate::engine::{Engine, WatchCommand};
use crate::model::policy::{Pause, PauseLevel};
use crate::model::{NodeEvent, Vpa, WatchEvent};

impl World {
    pub fn tell(&mut self, news: NodeEvent) {
        self.news.push(news);
    }

    /// Creates or replaces the VPA that every later list shows too.
    pub fn set_vpa(&mut self, vpa: Vpa) {
        self.vpa = Some(vpa.clone());
        self.tell(NodeEvent::Vpa("default".into(), WatchEvent::Present(Box::new(vpa))));
    }

    /// Replaces the pauses with this one, or with none.
    pub fn set_pause(&mut self, namespace: &str, level: Option<PauseLevel>) {
        let pause = |level| Pause { level, by: "admin".into(), since: String::new(), reason: String::new() };
        self.pauses.namespaces = level.map(|level| (namespace.into(), pause(level))).into_iter().collect();
        self.tell(NodeEvent::Pause(WatchEvent::Present(self.pauses.clone())));
    }

    pub(super) fn deliver_news(&mut self, engine: &mut Engine) {
        engine.on_event(NodeEvent::Node(WatchEvent::Present(self.node)), self.now);
        let due = self.now + self.faults.watch_lag;
        for pod in self.pods.values_mut().filter(|pod| pod.dirty && !self.faults.watch_down) {
            pod.dirty = false;
            self.lagging.push_back((due, NodeEvent::Pod(WatchEvent::Present(pod.version()))));
        }
        self.lagging.extend(self.news.drain(..).map(|news| (due, news)));
        while let Some((_, news)) = self.lagging.pop_front_if(|(due, _)| *due <= self.now) {
            self.deliver(engine, news);
        }
    }

    pub(super) fn deliver(&mut self, engine: &mut Engine, news: NodeEvent) {
        for command in engine.on_event(news, self.now) {
            match command {
                WatchCommand::Watch(namespace) => self.list_namespace(engine, namespace),
                WatchCommand::Unwatch(namespace) => self.watched.retain(|watched| *watched != namespace),
                WatchCommand::Forget(_) => {}
            }
        }
    }

    fn list_namespace(&mut self, engine: &mut Engine, namespace: String) {
        if let Some(vpa) = self.vpa.clone() {
            engine.on_event(NodeEvent::Vpa(namespace.clone(), WatchEvent::Present(Box::new(vpa))), self.now);
        }
        engine.on_event(NodeEvent::Vpa(namespace.clone(), WatchEvent::ListEnded), self.now);
        if let Some(range) = self.limit_range.clone() {
            engine.on_event(NodeEvent::LimitRange(namespace.clone(), WatchEvent::Present(range)), self.now);
        }
        engine.on_event(NodeEvent::LimitRange(namespace.clone(), WatchEvent::ListEnded), self.now);
        self.watched.push(namespace);
    }
}
