//! A test, what it needs, and what it leaves to clean up.

use std::cell::RefCell;

use anyhow::Result;

use super::agent::Install;
use super::lab::{Lru, Node};

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub body: fn() -> Result<()>,
    pub node: Node,
    pub install: Install,
    pub lru: Lru,
    pub alone: bool,
    pub slow: bool,
}

pub type Stage = (Node, Install, Lru);

/// A case named after its file and function, for the `DaemonSet` on the main node, beside other cases.
#[macro_export]
macro_rules! case {
    ($body:ident) => {
        $crate::harness::case::Case::new(module_path!(), stringify!($body), $body)
    };
}

impl Case {
    pub fn new(module: &str, function: &str, body: fn() -> Result<()>) -> Self {
        let name = format!("{}::{function}", module.rsplit("::").next().unwrap_or(module));
        let (node, install, lru) = (Node::Main, Install::DaemonSet, Lru::MultiGenerational);
        Self { name, body, node, install, lru, alone: false, slow: false }
    }

    /// For a case that disturbs the node, the agent or the API server.
    pub fn alone(self) -> Self {
        Self { alone: true, ..self }
    }

    /// For a case that needs no node, and yet takes too long to run for every change.
    pub fn slow(self) -> Self {
        Self { slow: true, ..self }
    }

    pub fn on(self, node: Node) -> Self {
        Self { node, ..self }
    }

    pub fn under(self, lru: Lru) -> Self {
        Self { lru, ..self }
    }

    /// What has to be in place before it runs. The order is the order of the run.
    pub fn stage(&self) -> Stage {
        (self.node, self.install, self.lru)
    }

    pub fn with(self, install: Install) -> Self {
        Self { install, ..self }
    }
}

pub fn flag(name: &str) -> bool {
    std::env::var(name).is_ok_and(|value| value == "1")
}

pub fn long() -> bool {
    flag("LAB_LONG")
}

/// One round by default, `many` under `LAB_LONG=1`.
pub fn rounds(many: usize) -> std::ops::Range<usize> {
    0..if long() { many } else { 1 }
}

type Cleanup = Box<dyn FnOnce() -> Result<()>>;

thread_local! {
    static CLEANUPS: RefCell<Vec<Cleanup>> = const { RefCell::new(Vec::new()) };
}

/// Runs when the case has ended, however it did, and after its failure has been described.
pub fn afterwards<T>(cleanup: impl FnOnce() -> Result<T> + 'static) {
    CLEANUPS.with_borrow_mut(|all| all.push(Box::new(|| cleanup().map(drop))));
}

/// Runs every cleanup, last first, and returns the first error.
pub fn clean_up() -> Result<()> {
    let results: Vec<_> = CLEANUPS.take().into_iter().rev().map(|cleanup| cleanup()).collect();
    results.into_iter().collect()
}
