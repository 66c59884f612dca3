//! One Pod's part in its node's forecast: what its last step has found, and what the planner has decided for it.

use std::time::Duration;

use crate::features::right_size::advice::bounded;
use crate::features::right_size::report::Shortage;
use crate::features::right_size::sizing::Sizing;
use crate::features::right_size::terms::UnderHpa;
use crate::model::policy::RightSizeBlock;
use crate::model::{
    Amounts, Bytes, Container, Event, MilliCpu, Pod, Quantities, Sizes, Source, Time, Unit, counted_events,
};
use crate::node::proposer::ProposerContext;
use crate::node::step::Input;

/// A Pod has this long to take its shares. If it does not, it gets no others for `AFTER_LAPSE`.
const SHARES_LAST: Duration = Duration::from_secs(90);
const AFTER_LAPSE: Duration = Duration::from_mins(2);

/// A container that the agent right-sizes.
#[derive(Debug)]
pub struct SizedContainer {
    pub name: String,
    pub block: RightSizeBlock,
    pub shares_forecast: bool,
    /// The lowest requests that the planner may give it. A resource that the agent does not size has none.
    pub least: Quantities,
    pub most: Amounts,
    /// The requests that cover its own peak.
    pub advice: Amounts,
    pub chosen: Amounts,
    pub under_hpa: UnderHpa,
}

impl SizedContainer {
    fn new(sizing: &Sizing, input: &Input) -> Self {
        let shares_forecast = sizing.shares_forecast(input);
        let (cpu, memory) = (range::<MilliCpu>(sizing, input), range::<Bytes>(sizing, input));
        Self {
            name: sizing.container.name.clone(),
            block: sizing.terms.block,
            shares_forecast,
            least: Quantities { cpu: cpu.map(|(least, _)| least), memory: memory.map(|(least, _)| least) },
            most: Amounts { cpu: cpu.unwrap_or_default().1, memory: memory.unwrap_or_default().1 },
            advice: sizing.advice().size.requests.amounts(),
            chosen: sizing.terms.chosen.requests.amounts(),
            under_hpa: sizing.terms.under_hpa,
        }
    }
}

/// The lowest and the highest request that the container may get now.
fn range<U: Unit>(sizing: &Sizing, input: &Input) -> Option<(U, U)> {
    let Sizing { container, terms, profile, .. } = sizing;
    let present = U::of(terms.present.requests).filter(|_| !terms.is_fixed::<U>())?;
    let [least, most] = [U::default(), U::part(input.node.allocatable)].map(|wanted| bounded(wanted, present, terms).0);
    let (learn, watched) = (terms.block.learn(), profile.watched());
    // An init container that is as large keeps the room all the same.
    let of_others =
        |each: &Container| if each.name == container.name { Amounts::default() } else { each.spec.requests.amounts() };
    let frees_room = U::part(input.pod.room(of_others)) < U::part(input.pod.room_desired());
    Some(if profile.steering.is_paused(learn, watched) {
        (present, most.min(U::part(terms.chosen.requests.amounts())).max(present))
    } else if watched < learn || !frees_room || !sizing.shares_forecast(input) {
        (least.max(present), most.max(present))
    } else {
        (least, most)
    })
}

#[derive(Debug, Default)]
pub struct Stake {
    pub(super) containers: Vec<SizedContainer>,
    pub(super) is_movable: bool,
    /// The room that its successor would ask for. `None` if the Pod itself was sized at its creation.
    pub(super) template: Option<Amounts>,
    /// Another resize is under way, so it would take no shares.
    is_busy: bool,
    shares: Sizes,
    /// When the shares lapse or, once they have, when it can get others.
    until: Time,
    shortage: Shortage,
    has_news: bool,
}

impl Stake {
    /// In each whole step in which the agent may act by itself.
    pub fn update(&mut self, input: &Input, context: &ProposerContext) {
        self.has_news = false;
        let pod = input.pod;
        if context.obstacle.is_some() || context.boosts.any_in(pod) || input.settings.pause().is_some() {
            return self.withdraw();
        }
        let watched = pod.containers.iter().filter(|container| input.is_watched(container));
        let sizings = watched.filter_map(|container| Sizing::of(input, container, context));
        self.containers = sizings.map(|sizing| SizedContainer::new(&sizing, input)).collect();
        if self.containers.is_empty() {
            return self.withdraw();
        }
        let records = || pod.containers.iter().filter_map(|container| context.templates.get(&container.name));
        let templates: Sizes = records().map(|record| (record.container.clone(), record.template)).collect();
        self.template = records().all(|record| record.given.is_none()).then(|| pod.room_for(&templates));
        self.is_movable = input.is_movable();
        self.is_busy =
            context.unfinished_change.is_some() || context.request.is_some_and(|(by, _)| by != Source::RightSize);
    }

    pub fn withdraw(&mut self) {
        *self = Self::default();
    }

    pub fn shares(&self) -> &Sizes {
        &self.shares
    }

    pub fn shortage(&self) -> &Shortage {
        &self.shortage
    }

    /// Whether the Pod needs a whole step: for the planner's news, or to take room as soon as there is any.
    pub fn is_active(&self) -> bool {
        self.has_news || !self.shares.is_empty() || !self.shortage.starved.is_empty()
    }

    pub(super) fn has_news(&self) -> bool {
        self.has_news
    }

    /// Returns whether the Pod has yet to take its shares.
    pub(super) fn awaits_shares(&mut self, pod: &Pod, now: Time) -> bool {
        if self.shares.is_empty() {
            return false;
        }
        let is_taken = pod.spec().with(&self.shares) == pod.spec() && pod.kubelet_agrees();
        if is_taken || now >= self.until {
            (self.shares, self.until) = (Sizes::default(), if is_taken { now } else { now + AFTER_LAPSE });
        }
        !self.shares.is_empty()
    }

    /// One that `is_short` does not wait for earlier shares.
    pub(super) fn takes_shares(&self, is_short: bool, now: Time) -> bool {
        !self.is_busy && (is_short || now >= self.until)
    }

    pub(super) fn set_shares(&mut self, shares: Sizes, now: Time) {
        (self.shares, self.until, self.has_news) = (shares, now + SHARES_LAST, true);
    }

    pub(super) fn set_shortage(&mut self, shortage: Shortage) {
        self.has_news |= self.shortage != shortage;
        self.shortage = shortage;
    }

    /// Each text stays the same for as long as its container is starved.
    pub fn warnings(&self) -> impl Iterator<Item = Event> {
        self.shortage.starved.iter().map(|(name, resource)| {
            let message = format!(
                "{name} needs more {resource} than it requests, and its node has no room. If no Pod can be moved from \
                 the node, make room there, or delete this Pod so that its successor goes elsewhere."
            );
            Event::warning(counted_events::STARVED, message)
        })
    }
}
