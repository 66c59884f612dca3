//! Runs the cases in an order that boots and installs as seldom as possible.

use std::panic::catch_unwind;
use std::process::ExitCode;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use libtest_mimic::{Arguments, Trial};

use super::agent;
use super::case::{self, Case, Stage};
use super::lab::{self, Node};
use super::{pod, watch};

/// More would only queue for the node's two emulated CPUs.
const AT_ONCE: usize = 4;

pub fn run(mut cases: Vec<Case>) -> ExitCode {
    let mut args = Arguments::from_args();
    args.test_threads.get_or_insert(AT_ONCE);
    cases.retain(|case| selected(&args, &case.name));
    cases.sort_by_key(|case| (case.stage(), case.alone));
    let needs_lab = !args.list && !cases.is_empty();

    let turns = Arc::new(Turns::default());
    let trials = cases.into_iter().enumerate().map(|(ticket, case)| {
        let turns = Arc::clone(&turns);
        Trial::test(case.name.clone(), move || {
            let result = turns.enter(ticket, &case).and_then(|()| attempt(&case));
            let console = result.is_err().then(lab::kernel_panic).flatten();
            turns.leave(console.is_some());
            let result = match console {
                Some(console) => result.context(format!("the node's kernel has panicked:\n{console}")),
                None => result,
            };
            result.map_err(|error| format!("{error:#}").into())
        })
    });
    let conclusion = libtest_mimic::run(&args, trials.collect());

    watch::stop();
    if needs_lab
        && !case::flag("LAB_KEEP")
        && let Err(error) = lab::run(&["down"])
    {
        eprintln!("{error:#}");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}

/// Filters before tickets are handed out: one that is never used would hold up the rest.
fn selected(args: &Arguments, name: &str) -> bool {
    let matches = |pattern: &String| if args.exact { name == pattern } else { name.contains(pattern) };
    !args.ignored && args.filter.as_ref().is_none_or(matches) && !args.skip.iter().any(matches)
}

fn attempt(case: &Case) -> Result<()> {
    let started = Instant::now();
    let result = catch_unwind(case.body).unwrap_or_else(|_| Err(anyhow!("the case panicked")));
    let pods = pod::take_created();
    let result = result.map_err(|error| {
        let details: Vec<_> = pods.iter().map(pod::Pod::describe).collect();
        anyhow!("{error:#}\n{}", details.join("\n"))
    });
    let cleaned = case::clean_up().context("cleaning up");
    // A run takes minutes, so a failure is worth seeing before the summary.
    match &result {
        Ok(()) => eprintln!("{}: {} s", case.name, started.elapsed().as_secs()),
        Err(error) => eprintln!("{}: {}", case.name, error.to_string().lines().next().unwrap_or_default()),
    }
    result.and(cleaned)
}

/// Lets cases start in the order of their tickets, once those that they cannot run beside have ended.
#[derive(Default)]
struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    next: usize,
    running: usize,
    alone: bool,
    stage: Option<Stage>,
    /// Why the stage could not be set. Its cases all fail with this, and do not try again.
    broken: Option<String>,
}

impl Turns {
    fn enter(&self, ticket: usize, case: &Case) -> Result<()> {
        let wanted = Some(case.stage());
        let must_wait = |state: &mut State| {
            state.next != ticket || (state.running > 0 && (case.alone || state.alone || state.stage != wanted))
        };
        let mut state = self.changed.wait_while(self.state.lock().unwrap(), must_wait).unwrap();
        if state.stage != wanted {
            let booted = state.broken.is_none() && state.stage.is_some_and(|(node, ..)| node == case.node);
            state.broken = set_stage(case, booted).err().map(|error| format!("{error:#}"));
            state.stage = wanted;
        }
        state.next += 1;
        state.running += 1;
        state.alone = case.alone;
        self.changed.notify_all();
        state.broken.clone().map_or(Ok(()), |why| Err(anyhow!(why)))
    }

    fn leave(&self, node_is_lost: bool) {
        let mut state = self.state.lock().unwrap();
        state.running -= 1;
        state.stage.take_if(|_| node_is_lost);
        self.changed.notify_all();
    }
}

fn set_stage(case: &Case, booted: bool) -> Result<()> {
    let started = Instant::now();
    // The build comes before the boot, so that the two do not compete for the CPUs.
    let binary = (case.node != Node::ApiOnly).then(agent::binary).transpose()?;
    if !booted {
        case.node.boot()?;
        watch::start();
        if let Some(binary) = &binary {
            lab::run(&["agent", binary])?;
        }
        pod::reset_namespace()?;
    }
    match binary {
        Some(_) => case.lru.switch_to().and_then(|()| case.install.set_up())?,
        None => agent::apply_rights_and_policies()?,
    }
    eprintln!("set up {:?}: {} s", case.stage(), started.elapsed().as_secs());
    Ok(())
}
