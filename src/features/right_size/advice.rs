//! The size that fits a container, and whether to go there now: up at once, and down once that has become worth it.

use std::cmp::Ordering;
use std::time::Duration;

use super::terms::Terms;
use crate::model::{Bytes, MilliCpu, Quantities, Resources, Unit, millis};
use crate::node::usage::profile::{NOISE, Outlook, Profile};
use crate::node::usage::series::{ONE, Ratio};

/// When one resource is resized.
#[derive(Clone, Copy)]
struct Pace {
    /// The request rises once the need has come within this part of the margin.
    alarm: Ratio,
    /// A resize costs as much as leaving the whole request unused for this long.
    cost: Duration,
    /// The least time between two growths.
    gap: Duration,
}

const CPU: Pace = Pace { alarm: 250, cost: Duration::from_mins(18), gap: Duration::from_mins(2) };
const MEMORY: Pace = Pace { alarm: 500, cost: Duration::from_mins(36), gap: Duration::ZERO };
/// A smaller change is not made even beside another.
const LEAST_CHANGE: Ratio = 20;
/// A size that a user chose is lowered only for this much.
const FIRST_CHANGE: Ratio = 100;

/// Why a container is to be resized now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urge {
    #[default]
    None,
    Shrink,
    Grow,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Advice {
    /// The size that fits the container.
    pub size: Resources,
    /// What it is to get if its Pod is resized now.
    pub next: Resources,
    pub urge: Urge,
}

impl Advice {
    pub fn new(profile: &Profile, terms: &Terms) -> Self {
        let mut advice = Self { size: terms.present, next: terms.present, urge: Urge::None };
        advice.add::<MilliCpu>(profile.cpu(), CPU, profile, terms);
        advice.add::<Bytes>(profile.memory(), MEMORY, profile, terms);
        advice
    }

    /// For a container that shares its node's forecast: it goes to the requests in `shares`, and otherwise stays.
    pub fn following(self, shares: Quantities, terms: &Terms) -> Self {
        let mut advice = Self { size: self.size, next: terms.present, urge: Urge::None };
        advice.follow::<MilliCpu>(shares.cpu, terms);
        advice.follow::<Bytes>(shares.memory, terms);
        advice
    }

    fn follow<U: Unit>(&mut self, share: Option<U>, terms: &Terms) {
        let present = U::of(terms.present.requests).filter(|_| !terms.is_fixed::<U>());
        let Some((share, present)) = share.zip(present) else { return };
        let (request, limit) = bounded(share, present, terms);
        self.next.set(Some(request), limit);
        self.urge = self.urge.max(match request.cmp(&present) {
            Ordering::Less => Urge::Shrink,
            Ordering::Equal => Urge::None,
            Ordering::Greater => Urge::Grow,
        });
    }

    fn add<U: Unit>(&mut self, outlook: Option<Outlook<U>>, pace: Pace, profile: &Profile, terms: &Terms) {
        let Some((outlook, present)) = outlook.zip(U::of(terms.present.requests)) else { return };
        if terms.is_fixed::<U>() {
            return;
        }
        let chosen = U::part(terms.chosen.requests.amounts());
        let outlook = terms.horizon.map_or(outlook, |horizon| horizon.widen(outlook, chosen));
        let (request, limit) = fitting(outlook, present, terms);
        self.size.set(Some(request), limit);

        let (learn, watched) = (terms.block.learn(), profile.watched());
        let may_grow = profile.steering.since_growth::<U>(watched).is_none_or(|since| since >= pace.gap);
        let is_under_peak = terms.horizon.is_some_and(|horizon| present < U::part(horizon.peak));
        let is_short = is_under_peak || is_short(outlook, pace, present, terms);
        let must_grow = Some(present) < U::of(terms.least) || (may_grow && is_short);
        let is_paused = profile.steering.is_paused(learn, watched);
        if request > present && must_grow {
            let margin = outlook.margin + profile.steering.headroom::<U>(watched);
            return self.grow(fitting(Outlook { margin, ..outlook }, present, terms), is_paused, terms);
        }
        if is_paused || profile.steering.headroom::<U>(watched) > 0 {
            return;
        }
        let differs_by = |part: Ratio| {
            let difference = request.max(present) - request.min(present);
            difference >= U::part(NOISE).max(present.share(part, ONE))
        };
        let is_worth_lowering = || match profile.steering.since_resize(watched) {
            Some(waited) => differs_by(millis(pace.cost) * ONE / millis(waited).max(1)),
            None => differs_by(FIRST_CHANGE),
        };
        let urge = if !differs_by(LEAST_CHANGE) || (request < present && watched < learn) {
            return;
        } else if request < present && is_worth_lowering() {
            Urge::Shrink
        } else {
            Urge::None
        };
        self.next.set(Some(request), limit);
        self.urge = self.urge.max(urge);
    }

    /// While a user's size stands, a request that the sizer has lowered may only return to what that user chose.
    fn grow<U: Unit>(&mut self, (mut request, mut limit): (U, Option<U>), is_paused: bool, terms: &Terms) {
        if is_paused {
            request = request.min(U::of(terms.chosen.requests).unwrap_or_default());
            limit = if terms.is_guaranteed { Some(request) } else { U::of(terms.present.limits) };
        }
        if Some(request) > U::of(terms.present.requests) {
            self.next.set(Some(request), limit);
            self.urge = Urge::Grow;
        }
    }
}

/// `need` with a margin. The page cache in it fills whatever it is given, so it never takes a request past the one
/// that its user chose.
fn with_margin<U: Unit>(need: U, cache: U, margin: Ratio, terms: &Terms) -> U {
    let most_for_cache = U::of(terms.chosen.requests).unwrap_or_default();
    (need - cache).share(margin, ONE).max(need.share(margin, ONE).min(most_for_cache))
}

fn is_short<U: Unit>(outlook: Outlook<U>, pace: Pace, present: U, terms: &Terms) -> bool {
    let alarm = ONE + (outlook.margin - ONE) * pace.alarm / ONE;
    with_margin(outlook.latest, outlook.cache_in_latest, alarm, terms) > present
}

fn fitting<U: Unit>(outlook: Outlook<U>, present: U, terms: &Terms) -> (U, Option<U>) {
    bounded(with_margin(outlook.level, outlook.cache_in_level, outlook.margin, terms), present, terms)
}

/// The request that is nearest to `wanted` within the terms, and the limit that goes with it.
pub fn bounded<U: Unit>(wanted: U, present: U, terms: &Terms) -> (U, Option<U>) {
    let capped = |value: U| U::of(terms.most).map_or(value, |most| value.min(most));
    let wanted = capped(wanted)
        .max(U::of(terms.least).unwrap_or_default())
        .max(U::of(terms.floor).unwrap_or_default().min(present));
    let Some(limit) = U::of(terms.present.limits) else { return (wanted, None) };
    if terms.is_guaranteed {
        return (wanted, Some(wanted));
    }
    let limit = if wanted >= limit && wanted > present { capped(wanted.share(9, 8)).max(limit) } else { limit };
    // A request that reached its limit could change the QoS class.
    let highest = (limit - U::GRAIN).max(present);
    let for_ratio = U::of(terms.ratio).map(|ratio| limit.in_ratio(U::THOUSAND, ratio).min(limit));
    (wanted.min(highest).max(for_ratio.unwrap_or_default()), Some(limit))
}
