//! A heap climbs among random faults of the control plane, and must live. The seed is fixed, so a failure repeats.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::model::CallError;
use crate::world::Faults;
use crate::world::prelude::*;
use crate::world::seeded;

const TOP: u64 = 1500;

#[derive(Clone, Copy, Debug)]
pub enum Weather {
    Fair,
    ApiOutage,
    /// Calls time out, and land after this many seconds.
    LateCalls(u64),
    WatchDown,
    LaggingWatch,
    KubeletStopped,
    SlowSystemd,
}

impl Weather {
    pub const ALL: [Self; 8] = [
        Self::Fair,
        Self::ApiOutage,
        Self::LateCalls(0),
        Self::LateCalls(8),
        Self::WatchDown,
        Self::LaggingWatch,
        Self::KubeletStopped,
        Self::SlowSystemd,
    ];

    pub fn faults(self) -> Faults {
        let mut faults = Faults::default();
        match self {
            Self::Fair => {}
            Self::ApiOutage => (faults.api, faults.watch_down) = (Some(CallError::Unavailable("down".into())), true),
            Self::LateCalls(seconds) => faults.calls_land_after = Some(Duration::from_secs(seconds)),
            Self::WatchDown => faults.watch_down = true,
            Self::LaggingWatch => faults.watch_lag = Duration::from_millis(1500),
            Self::KubeletStopped => faults.kubelet_down = true,
            Self::SlowSystemd => faults.slow_writes = Duration::from_millis(900),
        }
        faults
    }
}

#[test]
fn a_heap_under_its_ceiling_lives_through_any_weather() {
    // The weather, the climb in MiB/s, and for how many tenths of a second both last.
    let spells = prop::collection::vec((select(&Weather::ALL[..]), select(&[0_u64, 5, 30, 200][..]), 1..200_u32), 1..8);
    let sizes = select(&["cpu=100m/ memory=64Mi/256Mi", "cpu=1/1 memory=256Mi/256Mi"][..]);
    let result = TestRunner::new(seeded(40)).run(&(sizes, spells), |(size, spells)| {
        let mut w = World::armed(size, "memory=/4Gi");
        for (weather, per_second, tenths) in spells {
            w.faults = weather.faults();
            w.p().heap(Heap::Climb { to: TOP, per_second });
            w.run(f64::from(tenths) / 10.0);
        }
        w.faults = Faults::default();
        w.p().heap(Heap::Climb { to: TOP, per_second: 100 });
        w.run(60.0);
        prop_assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(TOP)), "{:#?}", w.p().events);
        // A last step that the heap turned out not to need is cancelled.
        prop_assert!(matches!(w.p().reason(), Some(Rescued | Cancelled)), "{:#?}", w.p().verdicts);
        w.p().is_consistent();
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

#[test]
fn the_kubelets_update_brings_no_second_rescue_though_it_erases_the_tripwire() {
    let mut w = World::armed("memory=300Mi/600Mi", "memory=/4Gi");
    w.p().heap(Heap::Steady(546));
    w.run(10.0);
    assert_eq!(w.pods["p"].api.generation, 2, "{:#?}", w.pods["p"].verdicts);
    assert!(w.p().verdicts.iter().all(|verdict| verdict.reason != WaitingForKubelet), "{:#?}", w.p().verdicts);
}

#[test]
fn a_climb_to_a_new_high_is_rescued_well_before_the_tripwire_and_one_to_a_known_peak_is_not() {
    let climb = |w: &mut World, to: u64| {
        w.p().heap(Heap::Steady(20));
        w.run(60.0);
        w.p().heap(Heap::Climb { to, per_second: 200 });
        w.run_until(10.0, |w| w.p().api.generation > 1 || w.p().app().heap == Bytes::mib(to));
        w.p().app().heap
    };
    // The tripwire is at 920Mi, and 40Mi are a fifth of a second.
    let at_rescue = climb(&mut World::armed("memory=100Mi/1000Mi", "memory=/4Gi"), 2000);
    assert!((Bytes::mib(800)..=Bytes::mib(880)).contains(&at_rescue), "{at_rescue}");

    let mut w = World::armed("memory=100Mi/1000Mi", "memory=/4Gi");
    w.p().heap(Heap::Steady(895));
    w.run(10.0);
    assert_eq!(climb(&mut w, 885), Bytes::mib(885));
    w.run(10.0);
    assert_eq!(w.p().api.generation, 1);
}

/// The lab has seen a kill there: the update came just as the heap reached the tripwire, with a tenth of a second left.
#[test]
fn a_heap_does_not_count_on_a_tripwire_that_the_kubelet_is_about_to_erase() {
    let heap_at_rescue = |is_update_due: bool| {
        let mut w = World::armed("cpu=500m/ memory=96Mi/128Mi", "memory=/512Mi");
        w.p().heap(Heap::Steady(40));
        w.run(60.0);
        w.faults.kubelet_down = true;
        if is_update_due {
            w.patch("p", "cpu=10m/");
        }
        w.run(1.3);
        w.p().heap(Heap::Climb { to: 150, per_second: 100 });
        w.run_until(5.0, |w| w.p().api.spec().of("app").limits.memory > Some(Bytes::mib(128)));
        w.p().app().heap
    };
    assert!(heap_at_rescue(true) <= Bytes::mib(100), "{}", heap_at_rescue(true));
    assert!(heap_at_rescue(false) >= Bytes::mib(115), "{}", heap_at_rescue(false));
}
