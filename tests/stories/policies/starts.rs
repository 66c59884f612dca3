//! A boosted Pod starts again and again among random faults. The seed is fixed, so a failure repeats.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::boost::{BURSTABLE, GUARANTEED, TENFOLD};
use crate::rescue::climbs::Weather;
use crate::world::prelude::*;
use crate::world::{Faults, seeded};

const TOP: u64 = 1500;

#[derive(Clone, Copy, Debug)]
enum Step {
    Restart,
    /// It is down for this many seconds.
    Crash(u64),
    GetReady,
    /// At this many MiB a second.
    Climb(u64),
    RestartAgent,
    Forecast(Weather),
}

fn steps(with_crashes_of_the_agent: bool) -> impl Strategy<Value = Vec<(Step, u32)>> {
    let mut own = vec![Step::Restart, Step::Crash(1), Step::Crash(20), Step::GetReady, Step::GetReady];
    if with_crashes_of_the_agent {
        own.extend([Step::RestartAgent; 3]);
    } else {
        own.extend([5, 30, 200].map(Step::Climb));
    }
    let step = prop_oneof![2 => select(own), 1 => select(&Weather::ALL[..]).prop_map(Step::Forecast)];
    // Often only a few ticks, since races are short.
    prop::collection::vec((step, prop_oneof![0..8_u32, 0..300_u32]), 1..25)
}

fn play(size: &str, steps: &[(Step, u32)]) -> Result<(), TestCaseError> {
    let mut w = World::new("");
    w.add("p", size).govern(&format!("{TENFOLD}\nrescue: {{'*': {{max: {{memory: 16x}}}}}}"));
    w.run(15.0);
    for (step, ticks) in steps {
        let now = w.now;
        match *step {
            Step::Restart => _ = w.p().set_ready(false).heap(Heap::Steady(20)).restart("app", now),
            Step::Crash(seconds) => {
                w.p().set_ready(false).heap(Heap::Steady(20)).stop("app", now + Duration::from_secs(seconds));
            }
            Step::GetReady => _ = w.p().set_ready(true),
            Step::Climb(per_second) => _ = w.p().heap(Heap::Climb { to: TOP, per_second }),
            Step::RestartAgent if !w.faults.watch_down => w.start_agent(),
            Step::RestartAgent => {}
            Step::Forecast(weather) => w.faults = weather.faults(),
        }
        for _ in 0..*ticks {
            w.tick();
            let limit = w.p().api.spec().of("app").limits.cpu;
            prop_assert!([100, 1000].map(MilliCpu).map(Some).contains(&limit), "a ratchet: {limit:?}");
        }
    }
    w.faults = Faults::default();
    w.p().set_ready(true);
    if let Heap::Climb { per_second, .. } = w.p().heaps.get_mut("app").unwrap() {
        *per_second = 100;
    }
    w.run(120.0);
    let writes = w.p().api_writes;
    w.run(60.0);
    prop_assert_eq!((w.p().kills, w.p().api_writes), (0, writes), "{:#?}", w.p().events);
    prop_assert_eq!(w.p().api.spec().of("app").limits.cpu, Some(MilliCpu(100)), "{:#?}", w.p().verdicts);
    prop_assert!(w.p().api.status().is_none_or(|status| status.baseline.of("app").limits.cpu == Some(MilliCpu(100))));
    w.p().is_consistent();
    // The next start gets its boost.
    let now = w.now;
    w.p().set_ready(false).heap(Heap::Steady(20)).restart("app", now);
    w.run_until(5.0, |w| w.p().api.spec().of("app").limits.cpu == Some(MilliCpu(1000)));
    Ok(())
}

fn holds(with_crashes_of_the_agent: bool) {
    let scripts = (select(&[BURSTABLE, GUARANTEED][..]), steps(with_crashes_of_the_agent));
    if let Err(failure) = TestRunner::new(seeded(25)).run(&scripts, |(size, steps)| play(size, &steps)) {
        panic!("{failure}");
    }
}

#[test]
fn every_boost_ends_whenever_the_agent_dies() {
    holds(true);
}

#[test]
fn no_boost_costs_a_climbing_heap_its_life() {
    holds(false);
}
