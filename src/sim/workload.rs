//! A Deployment of one Pod, which plays a trace.

use std::time::Duration;

use super::api::{NodeId, Template};
use super::clock::BEAT;
use super::cluster::{Cluster, Sizer};
use super::player::{Fixed, Player, Traits};
use super::trace::Sample;
use super::vpa::Recommender;
use crate::features::right_size::replay::Replay;
use crate::model::{Amounts, Time, Uid};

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

/// Who sets its requests, if the agent on its node does not.
enum Adviser {
    Nobody,
    Vpa(Recommender),
    /// For a Guaranteed Pod.
    Own(Box<Replay>),
}

pub struct Workload<'a> {
    template: Template,
    fixed: Fixed,
    /// Those that have yet to be played.
    samples: &'a [Sample],
    replica: Replica,
    /// It holds until the next sample that has values.
    used: Amounts,
    last_request: Amounts,
    unreported: Option<Replacement>,
    adviser: Adviser,
}

impl<'a> Workload<'a> {
    pub fn new(index: usize, player: &Player<'a>, sizer: Sizer) -> Self {
        let Player { trace, request, traits } = *player;
        let (adviser, for_the_agent) = match sizer {
            Sizer::Vpa => (Adviser::Vpa(Recommender::default()), traits),
            Sizer::Agent(block) if traits.is_guaranteed => {
                let own = Box::new(Replay::new(block, player.as_guaranteed()));
                (Adviser::Own(own), Traits { fixed: Fixed::BOTH, ..traits })
            }
            Sizer::Agent(_) | Sizer::Template => (Adviser::Nobody, traits),
        };
        Self {
            template: Template { workload: index, revision: 1, request, traits: for_the_agent },
            fixed: traits.fixed,
            samples: &trace.0,
            replica: Replica::Missing(None),
            used: Amounts::default(),
            last_request: request,
            unreported: None,
            adviser,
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
        } else if let Adviser::Vpa(vpa) = &mut self.adviser {
            let target = vpa.update(self.last_request, at, |wanted| self.fixed.hold(wanted, self.template.request));
            if target.is_some_and(|target| !cluster.resize_if_it_fits(uid, target)) {
                self.replace(cluster, Replacement::Moved);
            }
        } else if let Some(advice) = self.own_advice().filter(|advice| *advice != self.last_request) {
            cluster.resize_if_it_fits(uid, advice);
        }
    }

    fn own_advice(&self) -> Option<Amounts> {
        let Adviser::Own(own) = &self.adviser else { return None };
        Some(self.fixed.hold(own.size().requests.amounts(), self.template.request))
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
        let advice = if let Adviser::Vpa(vpa) = &mut self.adviser { vpa.admit(at) } else { self.own_advice() };
        let request = advice.map_or(self.template.request, |advice| self.fixed.hold(advice, self.template.request));
        self.unreported = why;
        self.replica = Replica::Running(cluster.create(Template { request, ..self.template }));
    }

    /// Plays the samples of the beat that begins at `at`. Of several, the highest counts for the whole beat.
    pub fn play(&mut self, cluster: &mut Cluster, at: Duration, on_row: &mut impl FnMut(Row)) {
        let Replica::Running(uid) = &self.replica else { return };
        let due;
        (due, self.samples) = self.samples.split_at(self.samples.iter().take_while(|it| it.at < at + BEAT).count());
        let seen = due.iter().filter_map(|sample| sample.used).reduce(Amounts::max);
        self.used = seen.unwrap_or(self.used);
        let Some((node, request)) = cluster.run_program(uid, self.used) else { return };
        self.last_request = request;
        let workload = self.template.workload;
        for sample in due {
            on_row(Row { at: sample.at, workload, node, request, replacement: self.unreported.take() });
        }
        match (&mut self.adviser, seen) {
            (Adviser::Vpa(vpa), Some(used)) => vpa.see(used, at),
            (Adviser::Own(own), _) => own.see(self.used, BEAT, Time::default() + at),
            _ => {}
        }
    }
}
