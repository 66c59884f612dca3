//! What the released `Engine` tells a caller that drives it.

use resize_agent::decide::{Engine, Reply};
use resize_agent::model::{Config, News, Node, Observation, Pod, Seen, Time};

#[test]
fn work_that_cannot_wait_is_due_at_the_released_times() {
    let (mut engine, pod, now) = (Engine::new(Config::default(), None), Pod::default(), Time(60_000));
    let uid = pod.id.uid.clone();
    let due = |engine: &Engine| engine.next().map(|(time, ..)| time);
    engine.hear(News::Node(Seen::Present(Node::default())), now);
    for event in [Seen::ListBegan, Seen::Present(Box::new(pod)), Seen::ListEnded] {
        engine.hear(News::Pod(event), now);
    }
    assert_eq!(due(&engine), Some(Time(0)));

    engine.step(&uid, Ok(Observation::new()), now);
    assert!(due(&engine) > Some(now));
    engine.replied(&uid, Reply::Written(Ok(())), now);
    assert_eq!(due(&engine), Some(Time(1)));
}
