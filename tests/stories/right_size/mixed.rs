//! Right-sizing under random use, restarts and changes of policy.

use proptest::prelude::*;

use super::{APPLY, BURSTABLE, GUARANTEED, OPTED_IN, governed};
use crate::model::Qos;
use crate::world::pod::resources;
use crate::world::prelude::*;
use crate::world::seeded;

#[derive(Clone, Debug)]
enum Happening {
    Heap(u64),
    Cpu(u64),
    Policy(Option<&'static str>),
    Restart { with_history: bool },
    Fill,
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        3 => (20..660_u64).prop_map(Happening::Heap),
        2 => (0..1500_u64).prop_map(Happening::Cpu),
        1 => prop_oneof![Just(None), Just(Some(APPLY)), Just(Some(OPTED_IN))].prop_map(Happening::Policy),
        1 => any::<bool>().prop_map(|with_history| Happening::Restart { with_history }),
        1 => Just(Happening::Fill),
    ]
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_heap_that_fits_the_users_size_lives_and_that_size_is_never_lost(
        size in prop_oneof![Just(BURSTABLE), Just(GUARANTEED)],
        happenings in prop::collection::vec((happening(), 1..200_u32), 1..10),
    ) {
        let mut w = governed(size, OPTED_IN);
        w.add_reserve("20%");
        w.run(90.0);
        for (happening, seconds) in happenings {
            match happening {
                Happening::Heap(to) => _ = w.p().heap(Heap::Climb { to, per_second: 300 }),
                Happening::Cpu(demand) => w.p().cgroup("app").cpu_demand = MilliCpu(demand),
                Happening::Policy(Some(policy)) => _ = w.p().govern(policy),
                Happening::Policy(None) => w.p().remove("policy"),
                Happening::Restart { with_history: true } => w.restart_with_history(),
                Happening::Restart { with_history: false } => w.start_agent(),
                Happening::Fill => w.fill(),
            }
            w.run(seconds.into());
        }
        w.run(60.0);
        let pod = w.p();
        prop_assert_eq!(pod.kills, 0, "{:#?}", pod.verdicts);
        prop_assert_eq!(pod.api.status().unwrap().baseline.of("app"), resources(size));
        prop_assert_eq!(Qos::of(&pod.api.spec()) == Qos::Guaranteed, size == GUARANTEED);
        prop_assert!(pod.api.generation < 40, "{:#?}", pod.verdicts);
    }
}
