//! The agent's watches: what they show, and how late.

use super::World;
use crate::decide::engine::{Chore, Engine};
use crate::model::{News, Seen, Vpa};

impl World {
    pub fn tell(&mut self, news: News) {
        self.news.push(news);
    }

    /// Creates or replaces the VPA that every later list shows too.
    pub fn set_vpa(&mut self, vpa: Vpa) {
        self.vpa = Some(vpa.clone());
        self.tell(News::Vpa("default".into(), Seen::Present(Box::new(vpa))));
    }

    pub(super) fn deliver_news(&mut self, engine: &mut Engine) {
        engine.hear(News::Node(Seen::Present(self.node)), self.now);
        let due = self.now + self.faults.watch_lag;
        for pod in self.pods.values_mut().filter(|pod| pod.dirty && !self.faults.watch_down) {
            pod.dirty = false;
            self.lagging.push_back((due, News::Pod(Seen::Present(pod.version()))));
        }
        self.lagging.extend(self.news.drain(..).map(|news| (due, news)));
        while let Some((_, news)) = self.lagging.pop_front_if(|(due, _)| *due <= self.now) {
            self.deliver(engine, news);
        }
    }

    pub(super) fn deliver(&mut self, engine: &mut Engine, news: News) {
        for chore in engine.hear(news, self.now) {
            match chore {
                Chore::Watch(namespace) => self.list_namespace(engine, namespace),
                Chore::Unwatch(namespace) => self.watched.retain(|watched| *watched != namespace),
                Chore::Forget(_) => {}
            }
        }
    }

    fn list_namespace(&mut self, engine: &mut Engine, namespace: String) {
        if let Some(vpa) = self.vpa.clone() {
            engine.hear(News::Vpa(namespace.clone(), Seen::Present(Box::new(vpa))), self.now);
        }
        engine.hear(News::Vpa(namespace.clone(), Seen::ListEnded), self.now);
        if let Some(range) = self.limit_range.clone() {
            engine.hear(News::LimitRange(namespace.clone(), Seen::Present(range)), self.now);
        }
        engine.hear(News::LimitRange(namespace.clone(), Seen::ListEnded), self.now);
        self.watched.push(namespace);
    }
}
