//! The size that each of a Pod's containers had at admission, and the kept sizes that it has had since.

use super::{Change, Intent};
use crate::model::policy::workload::Keep;
use crate::model::{Annotate, Bytes, MilliCpu, Pod, Resources, Role, Sizes, Source, TemplateRecord, Unit, annotations};
use crate::node::step::{Input, support};

/// In the order of the Pod's containers. It is empty for a bare Pod, for one with a size of its own, and for one whose
/// first size is not known.
#[derive(Debug, Default)]
pub struct Templates(Vec<TemplateRecord>);

impl Templates {
    pub fn recover(pod: &Pod) -> Self {
        if pod.owner.is_none() || pod.pod_level().is_some() {
            return Self::default();
        }
        let mut stored = pod.annotations.template.as_deref().map(TemplateRecord::parse_all).unwrap_or_default();
        if pod.generation <= 1 {
            // Any other line says nothing new, or was copied from another Pod.
            stored.retain(|record| record.given.is_some_and(|given| given.size == pod.spec().of(&record.container)));
        }
        let first = first_spec(pod);
        let record = |name: &String| {
            let found = stored.iter().find(|record| record.container == *name).cloned();
            found.or_else(|| Some(TemplateRecord::new(name, first.as_ref()?.of(name))))
        };
        let records: Option<Vec<_>> = pod.containers.iter().map(|container| record(&container.name)).collect();
        // The admission policy's lines still give the baseline.
        Self(records.unwrap_or(stored))
    }

    pub fn get(&self, container: &str) -> Option<&TemplateRecord> {
        self.0.iter().find(|record| record.container == container)
    }

    /// Whether the admission policy has given the Pod a size that no user chose.
    pub fn has_learned_size(&self) -> bool {
        self.0.iter().filter_map(|record| record.given).any(|given| given.size != given.chosen)
    }

    /// For a Pod that the agent has never resized.
    pub fn first_intent(&self, spec: &Sizes) -> Intent {
        let (mut chosen, mut admitted) = (spec.clone(), spec.clone());
        for record in self.0.iter().filter(|record| spec.contains_key(&record.container)) {
            if let Some(given) = record.given {
                chosen.insert(record.container.clone(), given.chosen);
                admitted.insert(record.container.clone(), given.size);
            }
        }
        let mut intent = Intent::new(chosen);
        intent.apply(Change::Resized { by: Source::Spec, old: &admitted, was_applied: false }, spec);
        intent
    }

    /// Notes the images, and each kept size that its container now has. One that it has only by a rescue or by
    /// right-sizing becomes its baseline.
    pub fn update(&mut self, input: &Input, intent: &mut Intent) {
        let baseline = intent.baseline();
        let mut chosen = Sizes::default();
        for record in &mut self.0 {
            let Some(container) = input.pod.container(&record.container) else { continue };
            record.init = container.role == Role::Init;
            record.image = Some(container.image.clone());
            if let Some(Keep { kept, .. }) =
                keep_for(record, input).filter(|keep| record.kept.as_ref() != Some(&keep.kept))
                && [baseline.of(&container.name), container.spec].iter().any(|size| kept.over(*size) == *size)
            {
                record.kept = Some(kept.clone());
                chosen.insert(container.name.clone(), kept.size);
            }
        }
        if !chosen.changes_from(baseline).is_empty() {
            intent.apply(Change::Chosen(&chosen), &input.pod.spec());
        }
    }

    /// For each container that has yet to get its kept size, the request and the limit of the resources that it names.
    pub fn unmet_keeps(&self, input: &Input) -> Sizes {
        fn take<U: Unit>(wanted: &mut Resources, keep: &Keep) {
            if keep.kept.size.pair::<U>() != (None, None) {
                wanted.copy::<U>(keep.kept.over(keep.template));
            }
        }
        let unmet = |record: &TemplateRecord| {
            let keep = keep_for(record, input).filter(|keep| record.kept.as_ref() != Some(&keep.kept))?;
            let mut wanted = Resources::default();
            take::<MilliCpu>(&mut wanted, keep);
            take::<Bytes>(&mut wanted, keep);
            Some((record.container.clone(), wanted))
        };
        self.0.iter().filter_map(unmet).collect()
    }

    /// The annotation, for a Pod that the controller looks at, or that has left its template and may be kept later.
    /// A Pod that the agent could not resize gets none, so that its workload's new Pods get no size.
    pub fn annotation(&self, input: &Input, baseline: &Sizes) -> Option<Annotate> {
        let pod = input.pod;
        let is_complete = self.0.len() == pod.containers.len();
        let is_needed = input.settings.policy().is_some() || *baseline != TemplateRecord::templates(&self.0);
        let is_resizable = pod.phase.is_live() && pod.kueue.is_none() && support::unsupported(pod).is_none();
        let text = || self.0.iter().map(TemplateRecord::to_line).collect();
        (is_complete && is_needed && is_resizable).then(|| Annotate { key: annotations::TEMPLATE, value: Some(text()) })
    }
}

fn keep_for<'a>(record: &TemplateRecord, input: &Input<'a>) -> Option<&'a Keep> {
    let mut keeps = input.settings.workload()?.keep.iter();
    keeps.find(|keep| keep.container == record.container && keep.template == record.template)
}

/// The sizes that the Pod was created with, if it has had no resize or only one that its status tells of.
fn first_spec(pod: &Pod) -> Option<Sizes> {
    let spec = pod.spec();
    if pod.generation <= 1 {
        return Some(spec);
    }
    let status = pod.status().filter(|status| pod.generation == 2 && status.target == spec)?;
    Some(status.previous).filter(|previous| *previous != spec)
}
