//! The sentences and the tables of a report, which the terminal and the page share.

use serde::Serialize;

use super::numbers::{both, percent, plain};
use crate::model::text;
use crate::plugin::output::lasted;
use crate::plugin::report::figures::{Basis, Figures, Incidents, Item, Remark, Report, Saving, Sizings, Strain};
use crate::plugin::report::load::Load;
use crate::plugin::report::prices::{Price, Prices};

#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub grid: Option<Grid>,
    pub sentences: Vec<String>,
}

#[derive(Serialize)]
pub struct Grid {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

pub fn subject(Report { basis, namespace, from, to, total, workloads, .. }: &Report) -> String {
    let place =
        namespace.as_ref().map_or("All namespaces".into(), |name| format!("Namespace {}", text::plain(name, 63)));
    let how = if *basis == Basis::Measured { "measured" } else { "replayed from Prometheus" };
    let span = lasted(to.since(*from));
    format!("{place}, {how}, over {span} up to {to}. Workloads: {}. Pods: {}.", workloads.len(), total.pods)
}

pub fn headline(Report { basis, total, nodes, prices, .. }: &Report) -> String {
    let worth = |saved: f64| {
        let (verb, amount) = (if saved < 0.0 { "costs" } else { "saves" }, plain(saved.abs()));
        match (prices.cpu.assumed, prices.memory.assumed) {
            (true, true) => format!("{verb} ${amount} a month at assumed prices"),
            (false, false) => format!("{verb} {amount} a month at your prices"),
            _ => format!("{verb} {amount} a month, with one price assumed"),
        }
    };
    match (basis, nodes) {
        (Basis::Replayed, Some(nodes)) if nodes.needed.sizings.chosen > 0.0 => {
            let Sizings { chosen, requested, vpa, .. } = nodes.needed.sizings;
            format!(
                "With the policy, the Pods would need {requested:.1} nodes in place of {chosen:.1}, which {}. With VPA \
                 they would need {:.1}.",
                worth(nodes.per_month.saved),
                vpa.unwrap_or_default()
            )
        }
        _ => format!(
            "The requests that are freed come to {}, which {}.",
            both(total.requests.saved),
            worth(total.per_month.saved)
        ),
    }
}

pub fn sections(report: &Report) -> Vec<Section> {
    let remarks = |title: &str, all: &[Remark], sentence: &str| {
        let rows = all.iter().map(|it| vec![name(&it.name), text::plain(&it.cause, 300)]).collect();
        let grid = Some(Grid { header: vec!["WORKLOAD", "CAUSE"], rows });
        (!all.is_empty()).then(|| Section {
            title: format!("{title}: {}", all.len()),
            grid,
            sentences: vec![sentence.into()],
        })
    };
    let notes = report.notes.iter().map(|note| text::plain(note, 2000));
    let all = [
        Some(totals(report)),
        report.strain.map(strain),
        Some(waste(report)),
        report.total.incidents.map(|all| incidents(all, &report.workloads)),
        remarks("Suspended", &report.suspended, "`kubectl resize history` shows the changes that came before."),
        remarks(
            "Without history",
            &report.without_history,
            "These Pods count only for the nodes, with their present requests.",
        ),
        Some(Section { title: "Notes".into(), grid: None, sentences: notes.chain([prices(report.prices)]).collect() }),
    ];
    all.into_iter().flatten().collect()
}

fn name(name: &impl ToString) -> String {
    text::plain(&name.to_string(), 400)
}

fn totals(Report { basis, total, nodes, prices, .. }: &Report) -> Section {
    let row = |label: &str, used: Option<f64>, Saving { sizings, saved }: Saving<f64>| {
        let Sizings { chosen, requested, vpa, advised } = sizings;
        let figures = [Some(chosen), vpa, Some(requested), advised, Some(saved)].into_iter().flatten().map(plain);
        [label.into(), used.map_or("-".into(), plain)]
            .into_iter()
            .chain(figures)
            .chain([percent(saved, chosen)])
            .collect()
    };
    let resource =
        |label, part: fn(Load) -> f64| row(label, Some(part(total.used)), total.requests.sizings.map(part).into());
    let mut rows = vec![
        resource("CPU, cores", Load::cores),
        resource("Memory, GiB", Load::gibibytes),
        row("Cost of requests", Some(prices.per_month(total.used)), total.per_month),
    ];
    rows.extend(nodes.iter().flat_map(|it| [row("Nodes", None, it.needed), row("Cost of nodes", None, it.per_month)]));
    let (header, meaning, counted) = match basis {
        Basis::Measured => (
            ["", "USED", "CHOSEN", "NOW", "ADVISED", "SAVED", "SHARE"],
            "CHOSEN is what the Pods would request without resize-agent. USED is the mean of about the last hour.",
            "Nodes are those of the mean size that the requests would fill.",
        ),
        Basis::Replayed => (
            ["", "USED", "TODAY", "VPA", "POLICY", "SAVED", "SHARE"],
            "SAVED is TODAY less POLICY. VPA is a model of its default settings.",
            "Nodes are packed by a model that knows no affinity, taint or host port, today's too.",
        ),
    };
    let of_nodes = nodes.as_ref().map_or("You may not list the nodes, so they are not counted.".into(), |nodes| {
        format!(
            "{counted} The cluster has {}. Costs are for a month, and fall only once nodes are removed.",
            nodes.present
        )
    });
    Section {
        title: "Saving".into(),
        grid: Some(Grid { header: header.into(), rows }),
        sentences: vec![meaning.into(), of_nodes],
    }
}

fn strain(Sizings { chosen, requested, vpa, .. }: Sizings<Strain>) -> Section {
    let row = |(label, strain): (&str, Option<Strain>)| {
        let Strain { out_of_cpu, out_of_memory, moves_per_pod_day, resizes_per_pod_day } = strain?;
        let [cpu, memory] = [out_of_cpu, out_of_memory].map(|share| format!("{:.3}%", share * 100.0));
        Some(vec![label.into(), cpu, memory, plain(moves_per_pod_day), plain(resizes_per_pod_day)])
    };
    let rows =
        [("Today", Some(chosen)), ("VPA", vpa), ("Policy", Some(requested))].into_iter().filter_map(row).collect();
    let meaning = "OUT OF is the share of the Pods' time on a node that has less than they use. MOVES and RESIZES are for \
                   each Pod and day.";
    let grid = Some(Grid { header: vec!["", "OUT OF CPU", "OUT OF MEMORY", "MOVES", "RESIZES"], rows });
    Section { title: "What it costs the Pods".into(), grid, sentences: vec![meaning.into()] }
}

fn waste(Report { workloads, prices, .. }: &Report) -> Section {
    let row = |Item { name: workload, figures: Figures { pods, waste, per_month, .. } }: &Item| {
        let figures = [waste.cores(), waste.gibibytes(), prices.per_month(*waste), per_month.saved].map(plain);
        [name(workload), pods.to_string()].into_iter().chain(figures).collect()
    };
    let rows = workloads.iter().filter(|item| item.figures.pods > 0).map(row).collect();
    let meaning =
        "CORES and GIB are requested and not used. WASTE is their worth for a month, and SAVED that of the saving.";
    let grid = Some(Grid { header: vec!["WORKLOAD", "PODS", "CORES", "GIB", "WASTE", "SAVED"], rows });
    Section { title: "The largest waste".into(), grid, sentences: vec![meaning.into()] }
}

fn incidents(Incidents { rescues, prevented, kills, moves }: Incidents, workloads: &[Item]) -> Section {
    let mut eventful: Vec<_> =
        workloads.iter().filter_map(|item| Some((&item.name, item.figures.incidents?))).collect();
    eventful.retain(|(_, incidents)| *incidents != Incidents::default());
    eventful.sort_by_key(|(_, it)| std::cmp::Reverse((it.kills, it.prevented, it.rescues, it.moves)));
    let row = |(workload, it): &(_, Incidents)| {
        [name(workload)]
            .into_iter()
            .chain([it.rescues, it.prevented, it.kills, it.moves].map(|count| count.to_string()))
            .collect()
    };
    let header = vec!["WORKLOAD", "RESCUES", "PREVENTED", "KILLS", "MOVES"];
    let sentences = vec![
        format!("Memory rescues: {rescues}. Kills prevented: {prevented}. OOM kills: {kills}. Moves: {moves}."),
        "A kill counts as prevented only if the heap then passed its old limit. A container that was killed in this time \
         counts with all its known kills."
            .into(),
    ];
    let grid = (!eventful.is_empty()).then(|| Grid { header, rows: eventful.iter().map(row).collect() });
    Section { title: "Rescues, kills and moves".into(), grid, sentences }
}

fn prices(Prices { cpu, memory }: Prices) -> String {
    let shown = |Price { per_hour, assumed }| format!("{per_hour} ({})", if assumed { "assumed" } else { "as given" });
    let advice =
        if cpu.assumed || memory.assumed { " Assumed prices are in US dollars; --prices gives your own." } else { "" };
    format!("For an hour, a core costs {} and a GiB {}.{advice}", shown(cpu), shown(memory))
}

pub fn of_workload(Figures { pods, requests, used, .. }: &Figures, basis: Basis) -> String {
    let Sizings { chosen, requested, .. } = requests.sizings.map(both);
    let [before, after] = if basis == Basis::Measured { ["Chosen", "Now"] } else { ["Today", "With the policy"] };
    format!("Pods: {pods}. Used: {}. {before}: {chosen}. {after}: {requested}.", both(*used))
}

/// Each line of a chart, by its class in the page.
pub fn legend(basis: Basis) -> Vec<(&'static str, &'static str)> {
    match basis {
        Basis::Measured => vec![("used", "Used"), ("chosen", "Chosen"), ("requested", "Requested")],
        Basis::Replayed => vec![("used", "Used"), ("chosen", "Today"), ("vpa", "VPA"), ("requested", "Policy")],
    }
}

pub fn caption(basis: Basis) -> &'static str {
    match basis {
        Basis::Measured => {
            "The charts are about today's Pods. Use is the sum of their peaks in each hour. Requests go back through the \
             changes that are on record, and are drawn level before those. Times are in UTC."
        }
        Basis::Replayed => {
            "The charts are about today's number of Pods. Use is the sum of the workloads' peaks in each hour. Times are \
             in UTC."
        }
    }
}
