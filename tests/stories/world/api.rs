//! A model of the API server.

use resize_agent::model::{Amounts, Call, CallError, Owner, Pod, Publication, Sizes, annotations};

use super::World;
use super::kubelet::LAG;
use super::pod::sizes;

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

    pub(super) fn call(&mut self, known: &Pod, call: &Call) -> Result<Option<Owner>, CallError> {
        self.faults.api.clone().map_or(Ok(()), Err)?;
        let name = &known.id.name;
        if *call == Call::FindOwner {
            return Ok(self.pod(name).grandparent.clone());
        }
        self.pod(name).api_writes += 1;
        if self.pod(name).api.resource_version != known.resource_version {
            return Err(CallError::Stale);
        }
        match call {
            Call::Validate(changes) => self.admit(known, changes)?,
            Call::Resize(changes) => {
                self.admit(known, changes)?;
                self.resize(name, changes);
            }
            Call::RemoveRequest => self.pod(name).remove("request"),
            Call::FindOwner => {}
        }
        Ok(None)
    }

    fn admit(&self, pod: &Pod, changes: &Sizes) -> Result<(), CallError> {
        let used = self.pods.values().fold(Amounts::default(), |sum, pod| sum + pod.api.room_desired());
        let extra = pod.room_for(&pod.spec().with(changes)) - pod.room_desired();
        match self.quota {
            Some(quota) if !extra.fits_in(quota - used) => Err(CallError::OverQuota("exceeded quota: team".into())),
            _ => Ok(()),
        }
    }

    pub(super) fn publish(&mut self, name: &str, publication: Publication) -> Result<(), CallError> {
        self.faults.api.clone().map_or(Ok(()), Err)?;
        let now = self.now;
        let pod = self.pod(name);
        pod.api_writes += 1;
        match publication {
            Publication::Report(report) => {
                pod.annotations.insert(annotations::STATUS.into(), serde_json::to_string(&report.status).unwrap());
                pod.verdicts.push(report.status.outcome.because(report.message));
                pod.api.condition = pod.verdicts.last().cloned();
            }
            Publication::Floors(floors) => {
                for (container, floor) in floors {
                    let key = format!("{}{container}", annotations::FLOOR_PREFIX);
                    pod.annotations.remove(&key);
                    pod.annotations.extend(floor.map(|floor| (key, floor.to_string())));
                }
            }
        }
        // Any change of an annotation makes the kubelet try again.
        pod.sync_at = pod.sync_at.map(|due| due.min(now + LAG));
        pod.touch();
        Ok(())
    }
}
