//! Watches whether a Pod restarts or turns unready soon after the agent has lowered its size.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::policy::Mode;
use crate::model::{
    Annotate, Container, HarmReport, Incident, Pod, Role, SOON_AFTER, Sizes, Symptom, TROUBLE_COUNTS_FOR, Time,
    annotations,
};
use crate::node::status::info::ResizeInfo;
use crate::node::step::{Input, Plan};

/// A container that stays unready for this long has had a second incident.
const LASTING: Duration = Duration::from_secs(30);

/// How one run of a container has fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Readiness {
    Starting,
    Ready,
    Lost { since: Time },
    LostForLong,
}

/// Keeps the Pod's `resize-agent/harm` annotation.
#[derive(Debug)]
pub struct Witness {
    report: HarmReport,
    lowered_at: Option<Time>,
    /// By container: how many of its runs have ended, and how the present one stands.
    runs: BTreeMap<String, (u32, Readiness)>,
    /// The latest trouble that no change explains. The report follows it only now and then.
    failing_at: Option<Time>,
}

impl Witness {
    pub fn recover(pod: &Pod) -> Self {
        let blank = HarmReport { version: HarmReport::VERSION, uid: pod.id.uid.to_string(), ..HarmReport::default() };
        let report = pod.annotations.harm.clone().unwrap_or(blank);
        Self { failing_at: report.failing_at, report, lowered_at: None, runs: BTreeMap::new() }
    }

    /// `change` is the latest change of the spec.
    pub fn step(&mut self, input: &Input, change: Option<&ResizeInfo>, baseline: &Sizes, out: &mut Plan) {
        let Input { pod, now, .. } = *input;
        self.report.disrupted |= pod.is_disrupted
            && pod.owner.is_some()
            && (pod.generation > 1 || *baseline != pod.spec())
            && input.settings.policy().is_some();
        if !pod.phase.is_live() || pod.is_disrupted {
            return;
        }
        self.note_lowering(input, change, baseline);
        let lasting = pod.real_containers().filter(|each| each.role != Role::Init && !each.is_finished);
        for container in lasting {
            if let Some(incident) = self.look(container, input, out) {
                self.judge(incident);
            }
        }
        let is_applied =
            |each: &Container| input.settings.right_size(each).is_some_and(|it| it.value.mode() == Mode::Apply);
        let is_news = |at: &Time| self.report.failing_at.is_none_or(|told| at.since(told) >= TROUBLE_COUNTS_FOR / 2);
        if let Some(at) = self.failing_at.filter(is_news).filter(|at| now.since(*at) < TROUBLE_COUNTS_FOR)
            && pod.owner.is_some()
            && pod.containers.iter().any(is_applied)
        {
            self.report.failing_at = Some(at);
        }
    }

    fn note_lowering(&mut self, input: &Input, change: Option<&ResizeInfo>, baseline: &Sizes) {
        let pod = input.pod;
        let is_under = |other: &Sizes| {
            pod.containers
                .iter()
                .any(|each| !other.of(&each.name).requests.amounts().fits_in(each.spec.requests.amounts()))
        };
        let by_sizer = |info: &&ResizeInfo| info.rules().is_right_sizing;
        let latest = match change {
            // Only a learned size leaves a new Pod under its baseline.
            None if pod.generation <= 1 => input.pod.kubelet.admitted_at,
            _ => change.filter(by_sizer).filter(|info| is_under(info.previous())).map(ResizeInfo::since),
        };
        self.lowered_at = self.lowered_at.max(latest).filter(|_| is_under(baseline) || self.lowered_at.is_some());
    }

    /// What has happened to the container since the last step.
    fn look(&mut self, container: &Container, input: &Input, out: &mut Plan) -> Option<Incident> {
        let Input { now, .. } = *input;
        let past = container.past_runs.unwrap_or_default();
        let (ended, readiness) = self.runs.entry(container.name.clone()).or_insert((0, Readiness::Starting));
        if std::mem::replace(ended, past.count) < past.count {
            // A container is often unready on its way to a restart, which is then no second incident.
            let is_counted = matches!(std::mem::replace(readiness, Readiness::Starting), Readiness::Lost { .. });
            return (!is_counted).then_some(Incident { at: past.last_ended_at.min(now), symptom: Symptom::Restarted });
        }
        let next = match *readiness {
            _ if container.running.is_none() => return None,
            _ if !container.is_unready => Readiness::Ready,
            Readiness::Ready => Readiness::Lost { since: now },
            Readiness::Lost { since } if now >= since + LASTING => Readiness::LostForLong,
            unchanged => unchanged,
        };
        if let Readiness::Lost { since } = next {
            out.wake_by(since + LASTING);
        }
        let is_worse = std::mem::replace(readiness, next) != next && next != Readiness::Ready;
        is_worse.then_some(Incident { at: now, symptom: Symptom::Unready })
    }

    fn judge(&mut self, incident: Incident) {
        // After a restart the agent hears again of a container's last exit.
        if self.report.incidents.contains(&incident) {
            return;
        }
        let follows = |at: Time| at <= incident.at && incident.at.since(at) < SOON_AFTER;
        let was_well = self.failing_at.is_none_or(|at| incident.at.since(at) >= TROUBLE_COUNTS_FOR);
        if was_well && self.lowered_at.is_some_and(follows) {
            self.report.add(incident);
        } else {
            self.failing_at = self.failing_at.max(Some(incident.at));
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.runs.values().any(|(_, readiness)| matches!(readiness, Readiness::Lost { .. }))
    }

    /// `None` while there is nothing to tell.
    pub fn annotation(&self) -> Option<Annotate> {
        let HarmReport { incidents, failing_at, disrupted, .. } = &self.report;
        (!incidents.is_empty() || failing_at.is_some() || *disrupted)
            .then(|| Annotate { key: annotations::HARM, value: Some(self.report.to_text()) })
    }
}
