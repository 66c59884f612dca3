//! A Pod's part in a replay: its past use, its size, and what its sizer may do with it.

use std::collections::BTreeSet;

use super::trace::Trace;
use crate::model::{Amounts, Field, Resources};

#[derive(Clone, Copy)]
pub struct Player<'a> {
    pub trace: &'a Trace,
    pub request: Amounts,
    pub traits: Traits,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    pub fixed: Fixed,
    /// The controller may not move it.
    pub is_anchored: bool,
    /// The model has no limits, so such a Pod follows its own advice, as in the replay of one file.
    pub is_guaranteed: bool,
}

/// The requests that stay at the template's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fixed {
    pub cpu: bool,
    pub memory: bool,
}

impl Fixed {
    pub const BOTH: Self = Self { cpu: true, memory: true };

    pub fn hold(self, wanted: Amounts, template: Amounts) -> Amounts {
        Amounts {
            cpu: if self.cpu { template.cpu } else { wanted.cpu },
            memory: if self.memory { template.memory } else { wanted.memory },
        }
    }

    /// A container that reads a request through the downward API keeps it.
    pub(super) fn as_read_fields(self) -> BTreeSet<Field> {
        self.cpu.then_some(Field::CpuRequest).into_iter().chain(self.memory.then_some(Field::MemoryRequest)).collect()
    }
}

impl<'a> Player<'a> {
    /// One that any sizer may resize and move, with a template that is made from its first day.
    pub fn of(trace: &'a Trace) -> Self {
        Self { trace, request: trace.template(), traits: Traits::default() }
    }

    pub(super) fn as_guaranteed(&self) -> Resources {
        let requests = Resources::only_requests(self.request).requests;
        Resources { requests, limits: requests }
    }
}
