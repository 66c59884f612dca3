//! Whom to shrink or evict for a higher-priority growth: as few Pods as possible, and then the least important.

use crate::model::{Amounts, PreemptionMode, Uid};

/// With more candidates than this, trying every set takes too long.
const EXACT: usize = 12;

/// A Pod of lower priority that may be preempted.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub uid: Uid,
    pub priority: i32,
    /// What it consents to give, and does not use.
    pub spare: Amounts,
    /// What its eviction would free.
    pub whole: Amounts,
}

/// How a victim is to free room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    Shrink(Amounts),
    Evict,
}

/// A plan that frees all that is lacking, if there is one.
pub fn choose(lacking: Amounts, candidates: &[Candidate], mode: PreemptionMode) -> Option<Vec<(Uid, Take)>> {
    let spare = candidates.iter().map(|candidate| candidate.spare).sum();
    let beyond_spare = |candidate: &Candidate| {
        if mode == PreemptionMode::Evict { candidate.whole - candidate.spare } else { Amounts::default() }
    };
    let evicted = smallest_set(lacking - spare, candidates.iter(), beyond_spare)?;

    let mut rest = lacking - evicted.iter().map(|candidate| candidate.whole).sum();
    let others = candidates.iter().filter(|candidate| evicted.iter().all(|gone| gone.uid != candidate.uid));
    let mut plan = Vec::new();
    for candidate in smallest_set(rest, others, |candidate| candidate.spare)? {
        plan.push((candidate.uid.clone(), Take::Shrink(rest.min(candidate.spare))));
        rest = rest - candidate.spare;
    }
    plan.extend(evicted.into_iter().map(|candidate| (candidate.uid.clone(), Take::Evict)));
    Some(plan)
}

/// The fewest candidates whose gains cover `needed`, lowest priority first.
fn smallest_set<'a>(
    needed: Amounts,
    candidates: impl Iterator<Item = &'a Candidate>,
    gain: impl Fn(&Candidate) -> Amounts,
) -> Option<Vec<&'a Candidate>> {
    // Thousandths of what is needed, for both resources together.
    let coverage = |gain: Amounts, needed: Amounts| {
        let gain = gain.min(needed);
        gain.cpu.scaled(1000, needed.cpu.0).0 + gain.memory.scaled(1000, needed.memory.0).0
    };
    let covers = |set: &[&Candidate]| needed.fits_in(set.iter().map(|candidate| gain(candidate)).sum());
    let mut useful: Vec<_> = candidates.filter(|candidate| coverage(gain(candidate), needed) > 0).collect();
    useful.sort_by_key(|candidate| {
        (std::cmp::Reverse(coverage(gain(candidate), needed)), candidate.priority, &candidate.uid)
    });
    if !covers(&useful) {
        return None;
    }
    let best = &useful[..useful.len().min(EXACT)];
    let subset =
        |members: u32| (0..).zip(best).filter(|(bit, _)| members >> bit & 1 == 1).map(|(_, c)| *c).collect::<Vec<_>>();
    let score = |set: &Vec<&Candidate>| {
        let priorities = || set.iter().map(|candidate| i64::from(candidate.priority));
        let total: Amounts = set.iter().map(|candidate| gain(candidate)).sum();
        (set.len(), priorities().max(), priorities().sum::<i64>(), total.memory, total.cpu)
    };
    let covering_sets = (0..1 << best.len()).map(subset).filter(|set| covers(set));
    let mut set = covering_sets.min_by_key(score).unwrap_or_else(|| {
        // It takes many: start from all, and let off each that can be spared, the least useful first.
        for index in (0..useful.len()).rev() {
            let candidate = useful.remove(index);
            if !covers(&useful) {
                useful.insert(index, candidate);
            }
        }
        useful
    });
    set.sort_by_key(|candidate| candidate.priority);
    Some(set)
}
