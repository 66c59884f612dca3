//! Services under the model of an HPA on `sim/`, beside untouched twins.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::model::policy::Utilization;
use crate::model::{Amounts, Bytes, MilliCpu};
use crate::plugin::replay::policy_file::PolicyFile;
use crate::sim::services::{self, Comparison, HpaRules, Moment, Service};
use crate::sim::{Sample, Setup, Sizer, Trace};

const RULES: HpaRules =
    HpaRules { min_replicas: 3, max_replicas: 12, cpu: Some(Utilization(NonZeroU32::new(70).unwrap())), memory: None };
const REQUEST: Amounts = Amounts { cpu: MilliCpu(500), memory: Bytes::mib(128) };

/// `used` gives the millicores of all replicas in each minute. Returns the sized service and its twin.
fn play(minutes: u64, seed: u64, used: impl Fn(u64) -> u64) -> [Vec<Moment>; 2] {
    let sample = |minute| {
        let used = Some(Amounts { cpu: MilliCpu(used(minute)), memory: Bytes::mib(300) });
        Sample { at: Duration::from_mins(minute), used }
    };
    let trace = Trace((0..=minutes).map(sample).collect());
    let block = PolicyFile::parse("rightSize: {learn: 1m, horizon: 1h}").unwrap().block;
    [Sizer::Agent(block), Sizer::Template].map(|sizer| {
        let setup = Setup { node_size: REQUEST.scaled(12, 1), sizer, seed, sizes_at_creation: true };
        services::run(&[Service { trace: &trace, request: REQUEST, hpa: RULES }], setup, Duration::ZERO)
            .moments
            .concat()
    })
}

fn compared([sized, twin]: &[Vec<Moment>; 2]) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.add(sized, twin, Duration::ZERO);
    comparison
}

fn at(moments: &[Moment], minute: u64) -> (u32, u64) {
    let moment = moments.iter().find(|moment| moment.at >= Duration::from_mins(minute)).unwrap();
    (moment.replicas, moment.requested.cpu.0)
}

#[test]
fn a_day_in_small_has_the_twins_replicas_and_every_pod_above_the_minimum_has_its_baseline() {
    let both = play(150, 1, |minute| 15 + 100 * 20_u64.saturating_sub(minute.abs_diff(50)));
    assert_eq!([29, 51].map(|minute| at(&both[0], minute)), [(3, 150), (6, 3000)]);
    assert!(at(&both[0], 149).1 < 700 && compared(&both).saved::<MilliCpu>() > 0.25);
    assert!(both[0].iter().zip(&both[1]).all(|(sized, twin)| sized.replicas == twin.replicas));
    assert!(both[0].iter().all(|it| it.replicas == 3 || it.requested.cpu.0 == 500 * u64::from(it.replicas)));
}

#[test]
fn a_step_from_idle_ends_with_the_twins_replicas_whenever_the_hpa_looks() {
    for (seed, (load, replicas)) in (1..=12).zip([(1000, 3), (2100, 6)].into_iter().cycle()) {
        let both = play(40, seed, |minute| if minute < 30 { 15 } else { load });
        assert_eq!(
            [at(&both[0], 29).1, at(&both[0], 39).0.into(), at(&both[1], 39).0.into()],
            [150, replicas, replicas]
        );
        let comparison = compared(&both);
        assert!(
            comparison.most_extra_replicas <= 1 && comparison.longest_with_fewer.is_zero(),
            "{seed}: {comparison:?}"
        );
    }
}

#[test]
fn a_policy_file_may_have_an_hpa_as_people_write_or_export_it() {
    let rules = |text: &str| PolicyFile::parse(text).map(|file| file.hpa.unwrap().rules).map_err(|it| it.to_string());
    let hpa = |spec: &str| format!("kind: HorizontalPodAutoscaler\nspec: {{{spec}}}\n");
    let of_v1 = hpa("minReplicas: 3, maxReplicas: 12, targetCPUUtilizationPercentage: 70");
    let metric =
        "{type: ContainerResource, containerResource: {name: cpu, container: app, target: {averageUtilization: 70}}}";
    let of_v2 = hpa(&format!("minReplicas: 3, maxReplicas: 12, metrics: [{metric}, {{type: External}}]"));
    let listed = format!("kind: List\nitems:\n- {}", of_v1.replace("\nspec", "\n  spec"));
    for text in [&of_v1, &format!("---\nspec: {{rightSize: {{}}}}\n---\n{of_v2}---\n"), &listed] {
        assert_eq!(rules(text), Ok(RULES), "{text}");
    }
    assert_eq!(PolicyFile::parse(&of_v2).unwrap().hpa.unwrap().left_out, ["its other metrics"]);
    let by_default = rules(&hpa("maxReplicas: 2")).unwrap();
    assert_eq!((by_default.min_replicas, by_default.cpu.unwrap().percent()), (1, 80));
    for (text, cause) in [
        (hpa("minreplicas: 3, maxReplicas: 12"), "no key \"minreplicas\""),
        (hpa("minReplicas: 3"), "maxReplicas must be a number from 1 to 100"),
        (hpa("minReplicas: 3, maxReplicas: 2"), "above its maxReplicas"),
        (hpa("maxReplicas: 2, metrics: [{resource: {name: cpu, target: {averageValue: 1}}}]"), "divides by no request"),
        (hpa("maxReplicas: 2, targetCPUUtilizationPercentage: 70%"), "70%"),
        (format!("{of_v1}---\n{of_v1}"), "one policy and one HPA"),
    ] {
        assert!(rules(&text).is_err_and(|said| said.contains(cause)), "{text}: {:?}", rules(&text));
    }
}
