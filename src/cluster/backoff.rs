//! How long a watch rests after a failure. kube's own back-off starts afresh at each attempt to list.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::runtime::watcher::{Error, Event};
use tokio::time::{Instant, sleep};

const FIRST: Duration = Duration::from_millis(800);
/// Knocking at a server that is down costs it nothing, and the agent is blind until it is back.
const LONGEST_IN_OUTAGE: Duration = Duration::from_secs(5);
/// A server that refuses has done work for it, and a missing CRD or right seldom appears.
const LONGEST_WHEN_REFUSED: Duration = Duration::from_mins(1);
/// An attempt that lasted this long has ended a run of failures.
const CALM: Duration = Duration::from_secs(30);

/// The call's own error, if the watch failed in one.
pub fn cause(error: &Error) -> Option<&kube::Error> {
    match error {
        Error::InitialListFailed(cause) | Error::WatchStartFailed(cause) | Error::WatchFailed(cause) => Some(cause),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Failure {
    Outage,
    Refusal,
    /// The server works, and has only forgotten the place where the watch was to resume.
    Expiry,
}

impl Failure {
    fn of(error: &Error) -> Self {
        match (error, cause(error)) {
            (Error::WatchError(status), _) if status.code == 410 => Self::Expiry,
            // What a load balancer answers for a server that is down.
            (_, Some(kube::Error::Api(status))) if matches!(status.code, 502 | 503) => Self::Outage,
            (_, Some(kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::ReadEvents(_))) => {
                Self::Outage
            }
            _ => Self::Refusal,
        }
    }
}

/// Each kind is counted apart, so that the list after a long run of outages or refusals is not held back.
#[derive(Default)]
struct Failures(BTreeMap<Failure, u32>);

impl Failures {
    fn rest_after(&mut self, error: &Error) -> Duration {
        let kind = Failure::of(error);
        let longest = if kind == Failure::Outage { LONGEST_IN_OUTAGE } else { LONGEST_WHEN_REFUSED };
        let count = self.0.entry(kind).or_default();
        let full = FIRST.saturating_mul(2_u32.saturating_pow(*count)).min(longest);
        *count = count.saturating_add(1);
        // The jitter keeps a cluster's agents from coming back all at once.
        full.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// Passes on each failure at once, and rests before the next attempt.
pub fn backing_off<K: Send>(
    events: impl Stream<Item = Result<Event<K>, Error>> + Send,
) -> impl Stream<Item = Result<Event<K>, Error>> + Send {
    stream::unfold((Box::pin(events), Failures::default(), None), |(mut events, mut failures, rest)| async move {
        if let Some(rest) = rest {
            sleep(rest).await;
        }
        let began = Instant::now();
        let event = events.next().await?;
        if began.elapsed() >= CALM || matches!(event, Ok(Event::Apply(_) | Event::Delete(_))) {
            failures = Failures::default();
        }
        let rest = event.as_ref().err().map(|error| failures.rest_after(error));
        Some((event, (events, failures, rest)))
    })
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn the_list_after_a_run_of_refusals_is_not_held_back() {
        let status = |code| Box::new(Status { code, ..Status::default() });
        let forbidden = Error::WatchStartFailed(kube::Error::Api(status(403)));
        let mut failures = Failures::default();
        let rests: Vec<_> = (0..8).map(|_| failures.rest_after(&forbidden)).collect();
        assert!(rests[7] >= LONGEST_WHEN_REFUSED / 2, "{rests:?}");
        assert!(failures.rest_after(&Error::WatchError(status(410))) <= FIRST);
    }
}
