//! A model of the API server.

use super::World;
use super::formulas::{desired, room};
use super::kubelet::LAG;
use super::pod::sizes;
use crate::model::{
    Amounts, Annotate, Call, CallError, Charge, ChargeCall, ChargeState, NodeEvent, Phase, Pod, Publication, Reason,
    Sizes, WatchEvent, annotations,
};

impl World {
    /// `kubectl patch --subresource resize`.
    pub fn patch(&mut self, name: &str, text: &str) {
        self.resize(name, &sizes(text));
    }

    pub fn resize(&mut self, name: &str, changes: &Sizes) {
        let now = self.now;
        let pod = self.pod(name);
        let spec = pod.api.spec().with(changes);
        if spec == pod.api.spec() {
            return;
        }
        let api = pod.touch();
        api.generation += 1;
        for container in &mut api.containers {
            container.spec = spec.of(&container.name);
        }
        let due = pod.inbox.back().map_or(now, |(due, ..)| now.max(*due)) + LAG;
        pod.inbox.push_back((due, spec, pod.api.generation));
    }

    pub(super) fn call(&mut self, known: &Pod, call: &Call) -> Result<(), CallError> {
        self.faults.api.clone().map_or(Ok(()), Err)?;
        let name = &known.id.name;
        if !self.pods.contains_key(name) {
            return Err(CallError::Stale);
        }
        if *call == Call::FindOwner {
            return Ok(());
        }
        self.pod(name).api_writes += 1;
        let stored = &self.pod(name).api;
        let other_request = known.annotations.request.is_some()
            && stored.annotations.request_digest() != known.annotations.request_digest();
        if stored.generation != known.generation || other_request {
            return Err(CallError::Stale);
        }
        match call {
            Call::Validate(changes) => self.admit(known, changes)?,
            Call::Resize(changes) => {
                self.admit(known, changes)?;
                self.resize(name, changes);
            }
            Call::RemoveRequest => self.pod(name).remove("request"),
            Call::Evict { .. } if !self.pod(name).disruptable => {
                return Err(CallError::Rejected("it would violate the disruption budget".into()));
            }
            Call::Evict { dry_run: false } => self.pod(name).touch().phase = Phase::Terminating,
            Call::Charge(call) => self.charge(known, call),
            Call::FindOwner | Call::Evict { dry_run: true } => {}
        }
        Ok(())
    }

    pub(super) fn charge(&mut self, pod: &Pod, call: &ChargeCall) {
        match call {
            ChargeCall::Create(span) => {
                let (name, state) = (format!("{:?}", (span.from, span.to)), ChargeState::Pending);
                self.charges.retain(|charge| charge.name != name);
                self.charges.push(Charge {
                    namespace: "default".into(),
                    name,
                    pod: pod.id.uid.clone(),
                    span: span.clone(),
                    state,
                });
            }
            ChargeCall::MarkReady(name) => self
                .charges
                .iter_mut()
                .filter(|charge| charge.name == *name)
                .for_each(|charge| charge.state = ChargeState::Admitted { ready: true }),
            ChargeCall::Delete(name) => self.charges.retain(|charge| charge.name != *name),
        }
        self.list_charges();
    }

    /// On the latest Workload.
    pub fn kueue_decides(&mut self, state: ChargeState) {
        self.charges.last_mut().unwrap().state = state;
        self.list_charges();
    }

    pub(super) fn list_charges(&mut self) {
        let present: Vec<_> = self.charges.iter().cloned().map(WatchEvent::Present).collect();
        for seen in [WatchEvent::ListBegan].into_iter().chain(present).chain([WatchEvent::ListEnded]) {
            self.tell(NodeEvent::Charge(seen));
        }
    }

    fn admit(&self, pod: &Pod, changes: &Sizes) -> Result<(), CallError> {
        (self.admission)(&pod.spec().with(changes))?;
        let used = self.pods.values().fold(Amounts::default(), |sum, pod| sum + desired(&pod.api));
        let extra = room(pod, &pod.spec().with(changes)) - desired(pod);
        match self.quota.filter(|_| pod.refusal().is_none_or(|refusal| refusal.reason != Reason::Infeasible)) {
            Some(quota) if !extra.fits_in(quota - used) => Err(CallError::OverQuota("exceeded quota: team".into())),
            _ => Ok(()),
        }
    }

    pub(super) fn publish(&mut self, name: &str, publication: Publication) -> Result<(), CallError> {
        self.faults.api.clone().or(self.faults.publications.clone()).map_or(Ok(()), Err)?;
        let now = self.now;
        let pod = self.pods.get_mut(name).ok_or(CallError::Stale)?;
        pod.api_writes += 1;
        if let Some(key) = self.faults.refused_annotation
            && publication.annotations.iter().any(|annotation| annotation.key == key)
        {
            return Err(CallError::Rejected(format!("{key} is not allowed")));
        }
        if let Some(report) = publication.report {
            pod.annotations.insert(annotations::STATUS.into(), report.status.to_text());
            pod.sources.push(report.status.source.known());
            pod.verdicts.push(report.status.outcome.because(report.message));
            pod.api.condition = pod.verdicts.last().cloned();
        }
        for Annotate { key, value } in publication.annotations {
            pod.annotations.remove(key);
            pod.annotations.extend(value.map(|value| (key.to_owned(), value)));
        }
        for (container, floor) in publication.floors {
            let key = format!("{}{container}", annotations::FLOOR_PREFIX);
            pod.annotations.remove(&key);
            pod.annotations.extend(floor.map(|floor| (key, floor.to_string())));
        }
        // Any change of an annotation makes the kubelet try again.
        pod.sync_at = pod.sync_at.map(|due| due.min(now + LAG));
        pod.touch();
        Ok(())
    }
}
