//! A Deployment of one Pod, which plays a trace.

use std::time::Duration;

use super::api::{NodeId, Template};
use super::clock::BEAT;
use super::cluster::{Cluster, Sizer};
use super::trace::{Sample, Trace};
use super::vpa::Recommender;
use crate::model::{Amounts, Uid};

/// Why a Pod has been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Replacement {
    Rollout,
    /// The node autoscaler has drained its node.
    Consolidated,
    /// Its sizer has evicted it.
    Moved,
}

/// How a workload stood just before one of its samples was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub at: Duration,
    /// The index of its trace.
    pub workload: usize,
    pub node: NodeId,
    pub request: Amounts,
    /// The last since the row before.
    pub replacement: Option<Replacement>,
}

/// Where the workload's Pod stands.
enum Replica {
    /// With why the last one has gone, if there was one.
    Missing(Option<Replacement>),
    Running(Uid),
    /// It gets no successor if there is no reason for one.
    Leaving(Uid, Option<Replacement>),
}

pub struct Workload<'a> {
    template: Template,
    /// Those that have yet to be played.
    samples: &'a [Sample],
    replica: Replica,
    /// It holds until the next sample that has values.
    used: Amounts,
    last_request: Amounts,
    unreported: Option<Replacement>,
    recommender: Option<Recommender>,
}

impl<'a> Workload<'a> {
    pub fn new(index: usize, trace: &'a Trace, sizer: Sizer) -> Self {
        let request = trace.template();
        Self {
            template: Template { workload: index, revision: 1, request },
            samples: &trace.0,
            replica: Replica::Missing(None),
            used: Amounts::default(),
            last_request: request,
            unreported: None,
            recommender: matches!(sizer, Sizer::Vpa).then(Recommender::default),
        }
    }

    pub fn last_request(&self) -> Amounts {
        self.last_request
    }

    /// Whether its next Pod replaces one for another reason than a rollout.
    pub fn is_moving(&self) -> bool {
        matches!(self.replica, Replica::Missing(Some(Replacement::Consolidated | Replacement::Moved)))
    }

    /// What the workload's owner and VPA's updater do at the start of a beat.
    pub fn change(&mut self, cluster: &mut Cluster, at: Duration, has_rollout: bool) {
        let Replica::Running(uid) = &self.replica else { return };
        if self.samples.is_empty() {
            cluster.terminate(uid);
            self.replica = Replica::Leaving(uid.clone(), None);
        } else if has_rollout {
            self.template.revision += 1;
            self.replace(cluster, Replacement::Rollout);
        } else if let Some(target) = self.recommender.as_mut().and_then(|vpa| vpa.update(self.last_request, at))
            && !cluster.resize_if_it_fits(uid, target)
        {
            self.replace(cluster, Replacement::Moved);
        }
    }

    pub fn replace(&mut self, cluster: &mut Cluster, why: Replacement) {
        if let Replica::Running(uid) = &self.replica {
            match why {
                Replacement::Rollout => cluster.terminate(uid),
                Replacement::Consolidated | Replacement::Moved => cluster.evict(uid),
            }
            self.replica = Replica::Leaving(uid.clone(), Some(why));
        }
    }

    pub fn remove_leaving_pod(&mut self, cluster: &mut Cluster) {
        if let Replica::Leaving(uid, why) = &self.replica {
            self.last_request = cluster.delete(uid).unwrap_or(self.last_request);
            self.replica = Replica::Missing(*why);
        }
    }

    pub fn lacks_pod(&self, at: Duration) -> bool {
        let Replica::Missing(why) = self.replica else { return false };
        self.samples.first().is_some_and(|next| why.is_some() || next.at < at + BEAT)
    }

    pub fn create_pod(&mut self, cluster: &mut Cluster, at: Duration) {
        let Replica::Missing(why) = self.replica else { return };
        let by_vpa = self.recommender.as_mut().and_then(|vpa| vpa.admit(at));
        let request = by_vpa.unwrap_or(self.template.request);
        self.unreported = why;
        self.replica = Replica::Running(cluster.create(Template { request, ..self.template }));
    }

    /// Plays the samples of the beat that begins at `at`. Of several, the highest counts for the whole beat.
    pub fn play(&mut self, cluster: &mut Cluster, at: Duration, rows: &mut Vec<Row>) {
        let Replica::Running(uid) = &self.replica else { return };
        let due;
        (due, self.samples) = self.samples.split_at(self.samples.iter().take_while(|it| it.at < at + BEAT).count());
        let seen = due.iter().filter_map(|sample| sample.used).reduce(Amounts::max);
        self.used = seen.unwrap_or(self.used);
        let Some((node, request)) = cluster.run_program(uid, self.used) else { return };
        self.last_request = request;
        let workload = self.template.workload;
        rows.extend(due.iter().map(|it| Row {
            at: it.at,
            workload,
            node,
            request,
            replacement: self.unreported.take(),
        }));
        if let Some((recommender, used)) = self.recommender.as_mut().zip(seen) {
            recommender.see(used, at);
        }
    }
}
