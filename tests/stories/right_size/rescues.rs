//! What the usage annotation says of rescues, for `kubectl resize report`.

use super::sized;
use crate::world::prelude::*;

/// The limit before each rescue in MiB, and whether it has prevented a kill.
fn after_a_climb_to(heap: u64, ceiling: &str) -> Vec<(u64, bool)> {
    let mut w = sized("memory=128Mi/256Mi", &format!("rescue: {{'*': {{max: {{memory: {ceiling}}}}}}}"));
    w.p().heap(Heap::Climb { to: heap, per_second: 10 });
    w.run(600.0);
    w.p().usage().rescues.iter().map(|rescue| (rescue.limit.0 >> 20, rescue.prevented)).collect()
}

#[test]
fn a_kill_is_prevented_only_if_the_heap_passed_its_old_limit_and_lived() {
    assert_eq!(after_a_climb_to(150, "2Gi"), []);
    assert_eq!(after_a_climb_to(250, "2Gi"), [(256, false)]);
    assert_eq!(after_a_climb_to(700, "2Gi"), [(256, true)]);
    assert_eq!(after_a_climb_to(700, "512Mi"), [(256, false)]);
}
