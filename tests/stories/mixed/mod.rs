//! Every source of resizes at once, among crashes, outages and delays. The seed is fixed, so a failure repeats.

mod checks;
mod play;
mod script;

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::test_runner::TestRunner;

use self::play::Play;
use crate::world::seeded;

const CASES: u32 = 40;

#[test]
fn every_source_of_resizes_is_safe_among_faults() {
    let sources = RefCell::new(BTreeSet::new());
    let evictions = RefCell::new(0);
    let result = TestRunner::new(seeded(CASES)).run(&script::script(), |script| {
        let play = Play::through(&script);
        sources.borrow_mut().extend(play.world.pods.values().flat_map(|pod| pod.sources.clone()));
        *evictions.borrow_mut() += script::PODS.len() - play.world.pods.len();
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
    // Scripts that no longer reach a source would pass whatever it does.
    let expected = ["Spec", "Rescue", "Request", "Preemption", "Follower", "GiveBack", "Restore"];
    assert_eq!(sources.into_inner().into_iter().map(<&str>::from).collect::<Vec<_>>(), expected);
    assert!(evictions.into_inner() > 0, "no script led to an eviction");
}
