//! `kubectl resize explain`: a Pod's health, then its policy and its protection, then its resize.

use std::time::SystemTime;

use serde::Serialize;

use super::health::{self, Problem};
use super::heaps::Heaps;
use super::hpa::UnderHpa;
use super::meaning;
use super::output::{Format, age, for_machines, lasted, paint, paragraph, say, width};
use super::policy::EffectivePolicy;
use super::protection::{self, Arming, Protection};
use super::status::{SIZE_COLUMNS, size_rows};
use super::subject::Subject;
use super::table::Table;
use super::view::{KubeletState, State, View, current_status};
use crate::cluster::{Cluster, PodDetails};
use crate::model::policy::{Moves, Pause};
use crate::model::{Actuation, AnnotationMistake, Bytes, Condition, ContainerUsage, Footprint, Pod, UsageReport, text};
use crate::node::step::settings::Settings;

/// All that is said about one Pod. This is also the `-o json` form.
#[derive(Serialize)]
struct Explanation<'a> {
    #[serde(skip)]
    pod: &'a Pod,
    problems: Vec<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<&'a Pause>,
    policy: EffectivePolicy,
    rescue: Protection,
    guard: Protection,
    boost: Protection,
    /// For each container that gets advice.
    #[serde(rename = "rightSize")]
    right_size: Vec<String>,
    /// About the heaps of the containers that have a known runtime.
    runtime: Vec<String>,
    /// About annotations that have no effect.
    mistakes: Vec<String>,
    resize: View,
    meaning: &'static str,
    next: String,
}

pub async fn run(cluster: &Cluster, subject: &Subject, output: Option<Format>) -> anyhow::Result<()> {
    let pods = subject.details(cluster).await?;
    let pauses = cluster.pauses().await?;
    let explanations: Vec<_> = pods.iter().map(|it| Explanation::new(it, pauses.of(&it.pod.id.namespace))).collect();
    let is_printed = match (&subject.workload, &explanations[..]) {
        (None, [only]) => for_machines(output, only)?,
        _ => for_machines(output, &serde_json::json!({"items": explanations}))?,
    };
    if is_printed {
        return Ok(());
    }
    for (index, explanation) in explanations.iter().enumerate() {
        if index > 0 {
            say("\n---\n")?;
        }
        explanation.print(output)?;
    }
    Ok(())
}

impl<'a> Explanation<'a> {
    fn new(PodDetails { pod, health, .. }: &'a PodDetails, pause: Option<&'a Pause>) -> Self {
        let problems = health::problems(pod, health, SystemTime::now().into());
        let resize = View::from(pod);
        let (mut words, next) = meaning::of_state(resize.state);
        let mut next = next.to_owned();
        // A resize that is under way or has failed may be what the Pod lacks, so its command stands.
        if let Some(problem) = problems.first()
            && matches!(resize.state.condition(), None | Some(Condition::Completed))
        {
            next = meaning::of_remedy(&problem.remedy);
        }
        if !problems.is_empty() && resize.state == State::Kubelet(KubeletState::Steady) {
            words = "No resize is under way.";
        }
        let describe = |AnnotationMistake { key, cause }: &AnnotationMistake| format!("{key} is ignored: {cause}.");
        let mut settings = Settings::read(pod);
        let policy = EffectivePolicy::of(pod, &settings);
        settings.set_pause(pause.map(|pause| pause.level));
        let unreadable = settings.mistakes().iter().map(|(key, cause)| format!("{key} is ignored: {cause}."));
        Self {
            pod,
            problems,
            pause,
            policy,
            rescue: protection::rescue(pod, &settings),
            guard: protection::guard(pod, &settings),
            boost: protection::boost(pod, &settings),
            right_size: advice(pod, &settings),
            runtime: Heaps::of(pod).sentences(&settings),
            mistakes: pod.annotation_mistakes.iter().map(describe).chain(unreadable).collect(),
            resize,
            meaning: words,
            next: meaning::command(pod, &next),
        }
    }

    fn print(&self, output: Option<Format>) -> anyhow::Result<()> {
        self.print_health()?;
        say("")?;
        if let Some(pause) = self.pause {
            say(&format!("{}:", paint("Paused", Some(Condition::Pending))))?;
            say(&paragraph(&format!("In its namespace, {pause}.")))?;
        }
        self.print_policy()?;
        print_protection("Rescue", &self.rescue)?;
        print_protection("Guard", &self.guard)?;
        print_protection("Boost", &self.boost)?;
        for (heading, sentences) in
            [("Right-sizing:", &self.right_size), ("Runtime:", &self.runtime), ("Annotations:", &self.mistakes)]
        {
            if !sentences.is_empty() {
                say(heading)?;
                sentences.iter().try_for_each(|sentence| say(&paragraph(sentence)))?;
            }
        }
        say("")?;
        self.print_resize()?;
        say("")?;
        Table::new(SIZE_COLUMNS, output).print(size_rows(&self.resize))?;
        print_memory(self.pod, &self.resize)?;
        if self.next.is_empty() { Ok(()) } else { say(&format!("\nNext:\n  {}", self.next)) }
    }

    fn print_health(&self) -> anyhow::Result<()> {
        let health = match self.problems.first() {
            Some(problem) => paint(&problem.reason, Some(Condition::Failed)),
            None => paint("Running and ready", Some(Condition::Completed)),
        };
        say(&format!("{}: {health}", paint(&self.pod.id.to_string(), None)))?;
        self.problems.iter().try_for_each(|problem| say(&paragraph(&problem.message)))
    }

    fn print_policy(&self) -> anyhow::Result<()> {
        let EffectivePolicy { policies, parts, autoscalers, advice_only, kept } = &self.policy;
        let names = if policies.is_empty() { "none".into() } else { text::list(policies) };
        say(&format!("Policy: {}", paint(&names, None)))?;
        parts.iter().try_for_each(|part| say(&paragraph(&part.sentence())))?;
        autoscalers.iter().chain(advice_only).chain(kept).try_for_each(|sentence| say(&paragraph(sentence)))
    }

    fn print_resize(&self) -> anyhow::Result<()> {
        let view = &self.resize;
        let since = view.since.map(|_| format!(", {} ago", age(view.since))).unwrap_or_default();
        let source = view.source.as_ref().map(|source| format!(" ({source}{since})")).unwrap_or_default();
        let state = paint(&view.state.name(), view.state.condition());
        say(&match view.state.condition() {
            None if !self.problems.is_empty() => "Resize: none".into(),
            Some(Condition::Completed) => format!("Last resize: {state}{source}"),
            _ => format!("Resize: {state}{source}"),
        })?;
        for text in [self.meaning, &view.message].into_iter().filter(|text| !text.is_empty()) {
            say(&paragraph(text))?;
        }
        if let (State::Agent(reason), Actuation::Error(error)) = (view.state, &self.pod.kubelet.actuation)
            && reason.condition() != Condition::Completed
        {
            say(&paragraph(&format!("The kubelet says: {error}")))?;
        }
        Ok(())
    }
}

fn advice(pod: &Pod, settings: &Settings) -> Vec<String> {
    let Some(report) = pod.usage_report() else {
        return Vec::new();
    };
    let describe = |(name, usage): (&String, &ContainerUsage)| {
        let (used, watched, advice) = (usage.used, lasted(usage.watched), usage.advice.requests.amounts());
        let learning = if usage.learned { "" } else { " It is still learning, so nothing is lowered yet." };
        let notes = if usage.notes.is_empty() { String::new() } else { format!(" Note: {}.", usage.notes.join("; ")) };
        let share = if usage.share.is_empty() {
            String::new()
        } else {
            format!(" It requests {}, which is its share of its node's forecast.", usage.share.amounts())
        };
        format!(
            "{name} uses {used}. After {watched} of watching, the advice is to request {advice}.{share}{learning}{notes}"
        )
    };
    let under_hpa = UnderHpa { pod, settings, report: &report, chosen: &pod.baseline() };
    let waste = under_hpa.waste().into_iter().map(|clause| format!("Only its owner can change this: {clause}."));
    let about_hpas = under_hpa.standings().into_iter().chain(waste);
    report.containers.iter().map(describe).chain(about_hpas).chain(about_moves(pod, settings, &report)).collect()
}

/// `None` unless the agent sets the Pod's requests.
fn about_moves(pod: &Pod, settings: &Settings, report: &UsageReport) -> Option<String> {
    let policy = settings.policy().filter(|_| report.containers.values().any(|usage| !usage.sized.is_empty()))?;
    let cause = if let Some(request) = &report.move_request {
        return Some(format!("Its node lacks {}, so the agent has asked for this Pod to be moved.", request.lacking));
    } else if policy.right_size.values().any(|sourced| sourced.block.moves == Some(Moves::Never)) {
        "its policy has rightSize.move: Never".into()
    } else if let Some(anchor) = pod.anchor {
        anchor.to_string()
    } else if !pod.can_leave_its_node() {
        "it is critical to the system, is Kueue's, or has Pod-level resources".into()
    } else if !policy.movable {
        "it is not one of several replicas that a PodDisruptionBudget lets go".into()
    } else {
        return Some("The Pod may be moved if its node has too little room.".into());
    };
    Some(format!("The Pod is never moved, because {cause}."))
}

fn print_protection(name: &str, protection: &Protection) -> anyhow::Result<()> {
    let colour = match protection.state {
        Arming::Off => None,
        Arming::NotArmed | Arming::Unconfirmed => Some(Condition::Pending),
        Arming::Armed | Arming::On => Some(Condition::Completed),
    };
    say(&format!("{name}: {}", paint(&protection.state.to_string(), colour)))?;
    say(&paragraph(&protection.message))
}

fn print_memory(pod: &Pod, view: &View) -> anyhow::Result<()> {
    let status = current_status(pod);
    for (name, footprint, target) in
        status.iter().flat_map(|s| s.memory.iter().map(|(name, footprint)| (name, *footprint, s.target.of(name))))
    {
        let limit = view.actual.of(name).limits.memory;
        let target = target.limits.memory.filter(|target| Some(*target) != limit);
        let cells = width().map_or(50, |width| width.min(54) as u64 - 4);
        say(&format!(
            "\nMemory of {}, at the agent's last report:\n  {}",
            paint(name, None),
            bar(footprint, limit, target, cells)
        ))?;
        let figures = [
            ("# heap", Some(footprint.heap)),
            ("= cache", Some(footprint.cache)),
            ("| target", target),
            ("limit", limit),
        ];
        say(&paragraph(&text::list(
            figures.into_iter().filter_map(|(what, bytes)| Some(format!("{what} {}", bytes?))),
        )))?;
    }
    Ok(())
}

/// `[####====|....]`: heap, page cache and free room under the limit, and the target where there is one.
fn bar(footprint: Footprint, limit: Option<Bytes>, target: Option<Bytes>, cells: u64) -> String {
    let used = footprint.heap + footprint.cache;
    let whole = used.max(limit.unwrap_or_default()).max(target.unwrap_or_default());
    let cell = |bytes: Bytes| bytes.scaled(cells, whole.0).0;
    let mark = |index| match index {
        _ if target.is_some_and(|target| cell(target) == index) => '|',
        _ if index <= cell(footprint.heap) => '#',
        _ if index <= cell(used) => '=',
        _ => '.',
    };
    format!("[{}]", (1..=cells).map(mark).collect::<String>())
}
