//! What a fleet of agents and their controller cost the API server, by its audit log.

use std::collections::{BTreeMap, BTreeSet};

use super::footprint::nodes;
use super::{bare_watch, figure};
use crate::case;
use crate::harness::controller::{Controller, USER, cluster_policy, govern};
use crate::harness::objects::install_crd;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(two_hundred_agents_and_the_controller).on(Node::ApiOnly)]
}

const AGENTS: usize = 200;

fn controllers_calls(mark: &audit::Mark) -> Result<Vec<audit::Call>> {
    Ok(mark.everyones_calls()?.into_iter().filter(|call| call.user == USER).collect())
}

fn tally(when: &str, mark: &audit::Mark) -> Result<()> {
    for (who, calls) in [("200 agents", mark.calls()?), ("the controller", controllers_calls(mark)?)] {
        let (mut verbs, mut seconds) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, u32>::new());
        for call in &calls {
            *verbs.entry(&call.verb).or_default() += 1;
            *seconds.entry(&call.second).or_default() += 1;
        }
        figure(&format!("{who}, {when}: {verbs:?}, at most {:?} in one second", seconds.values().max()));
    }
    Ok(())
}

fn is_watch(call: &audit::Call) -> bool {
    call.verb == "watch" && call.code == 200
}

fn all_watch(mark: &audit::Mark) -> Result<()> {
    poll("every agent's three watches", || Ok(mark.calls()?.iter().filter(|call| is_watch(call)).count() >= 3 * AGENTS))
}

fn two_hundred_agents_and_the_controller() -> Result<()> {
    let names: Vec<_> = (0..AGENTS).map(|index| format!("paper-{index}")).collect();
    nodes(&names)?;
    install_crd("vpa")?;
    let kubeconfig = format!("KUBECONFIG={}", lab::file("agent.conf")?.display());
    let (mark, program) = (audit::mark()?, bare_watch()?);
    let _controller = Controller::start(&agent::binary()?, 9465)?;
    govern(&cluster_policy("everything", json!({"selector": {}, "rescue": {"max": {"memory": "2x"}}})))?;
    let command = ["exec", "env", &kubeconfig, "bash", "-c", "\"$0\" fleet \"$@\" & read -r; kill $!", &program];
    let mut fleet = lab::spawn(&command.into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>())?;
    all_watch(&mark)?;
    tally("at start", &mark)?;
    let watches = controllers_calls(&mark)?.into_iter().filter(is_watch);
    let kinds: BTreeSet<_> = watches.filter_map(|call| Some(call.uri.split('?').next()?.to_owned())).collect();
    figure(&format!("the controller watches {} kinds: {kinds:?}", kinds.len()));

    let mark = audit::mark()?;
    agent::let_sweeps_pass(2);
    tally("21 s at rest", &mark)?;
    let mark = audit::mark()?;
    lab::run(&["apiserver", "restart"])?;
    all_watch(&mark)?;
    agent::let_sweeps_pass(3);
    tally("after a restart of the API server", &mark)?;
    fleet.wait()?;
    Ok(())
}
