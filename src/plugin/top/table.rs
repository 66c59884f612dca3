//! `top` for people: two lines for each row, with a bar for the slack.

use console::Term;

use super::row::Row;
use crate::model::{Amounts, Bytes, MilliCpu, text};
use crate::plugin::output::{Format, Rounded, age, lasted, paragraph, say};
use crate::plugin::table::{Cell, Table};

const FIGURES: [&str; 8] = ["", "REQUEST", "USE", "PEAK", "ADVICE", "SLACK", "TROUBLE", "WATCHED"];
const AFTER_ADVICE: usize = 5;
const BAR: u64 = 8;

/// The headings of the columns that name a row, for those that are shown.
#[derive(Clone, Copy)]
pub struct Headings {
    pub namespaces: Option<&'static str>,
    pub names: Option<&'static str>,
}

pub fn print(rows: &[Row], total: &Row, headings: Headings, format: Option<Format>) -> anyhow::Result<()> {
    let is_wide = format == Some(Format::Wide);
    let has_containers = is_wide && rows.iter().any(|row| !row.containers.is_empty());
    let has_vpas =
        is_wide && rows.iter().flat_map(|row| row.containers.iter().chain([row])).any(|it| it.vpa_target.is_some());
    let has_bars = Term::stdout().is_term();
    let mut cells = Vec::new();
    let mut add = |row: &Row, names: [&str; 3]| {
        let shown = [headings.namespaces.is_some(), headings.names.is_some(), has_containers];
        for figures in [beside_vpa::<MilliCpu>(row, has_bars, has_vpas), beside_vpa::<Bytes>(row, has_bars, has_vpas)] {
            let names = names.iter().zip(shown).filter(|(_, is_shown)| *is_shown).map(|(name, _)| (*name).to_owned());
            let more = [row.pods.to_string(), age(row.as_of), row.notes.join("; ")].into_iter().filter(|_| is_wide);
            cells.push(names.chain(figures).chain(more).map(Cell::from).collect());
        }
    };
    for row in rows {
        let [namespace, name] = [&row.name.namespace, &row.name.name].map(|name| name.as_deref().unwrap_or_default());
        if !has_containers {
            add(row, [namespace, name, ""]);
        }
        for container in row.containers.iter().filter(|_| has_containers) {
            add(container, [namespace, name, container.name.name.as_deref().unwrap_or_default()]);
        }
    }
    if total.pods > 0 && (rows.len() > 1 || has_containers) {
        add(total, if headings.namespaces.is_some() { ["TOTAL", "", ""] } else { ["", "TOTAL", ""] });
    }
    let names = [headings.namespaces, headings.names, has_containers.then_some("CONTAINER")].into_iter().flatten();
    let more = ["PODS", "AS-OF", "NOTES"].into_iter().filter(|_| is_wide);
    let (up_to_advice, rest) = FIGURES.split_at(AFTER_ADVICE);
    let figures = up_to_advice.iter().copied().chain(has_vpas.then_some("VPA")).chain(rest.iter().copied());
    Table::new(names.chain(figures).chain(more), format).print(cells)?;
    say("")?;
    let idle = rows.iter().any(|row| row.pods == 0).then(|| {
        "A workload that has no Pod shows the request and the advice for its next one, and is not in the total.".into()
    });
    summary(total).iter().chain(&idle).try_for_each(|sentence| say(paragraph(sentence).trim_start()))
}

fn beside_vpa<U: Rounded>(row: &Row, has_bar: bool, has_vpas: bool) -> Vec<String> {
    let mut cells = Vec::from(figures::<U>(row, has_bar));
    if has_vpas {
        let target = row.vpa_target.map(U::part).filter(|target| *target > U::default());
        cells.insert(AFTER_ADVICE, target.map_or("-".into(), U::rounded));
    }
    cells
}

fn figures<U: Rounded>(row: &Row, has_bar: bool) -> [String; FIGURES.len()] {
    let [request, used, peak, advice] =
        [row.request, row.used, row.peak, row.advice].map(|amounts| U::part(amounts).rounded());
    let slack = match U::part(row.slack).percent_of(U::part(row.request)) {
        None => "-".into(),
        Some(percent) if has_bar => {
            let cell = |index| if index < (percent * BAR + 50) / 100 { '█' } else { '░' };
            format!("{} {percent:>3}%", (0..BAR).map(cell).collect::<String>())
        }
        Some(percent) => format!("{percent}%"),
    };
    let trouble = match (U::NAME, row.throttled_percent, row.kills) {
        (resource, ..) if row.starved.contains(resource) => "starved".into(),
        ("memory", ..) if row.heap_exhausted => "out of heap".into(),
        ("cpu", percent @ 1.., _) => format!("{percent}% throttled"),
        ("memory", _, kills) if kills > 0 || row.restarts > 0 => {
            // An OOM kill is a restart too.
            let counts = [(kills, "kill"), (row.restarts.saturating_sub(kills), "restart")];
            let counted = |(count, noun): (u32, &str)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
            text::list(counts.into_iter().filter(|(count, _)| *count > 0).map(counted))
        }
        ("memory", ..) if row.leaking => "leaking".into(),
        _ => "-".into(),
    };
    if row.pods == 0 {
        return [U::NAME.into(), request, "-".into(), peak, advice, "-".into(), trouble, "no Pod".into()];
    }
    let mark = if row.learning > 0 { "*" } else { "" };
    [U::NAME.into(), request, used, peak, advice, slack, trouble, lasted(row.watched) + mark]
}

fn summary(total: &Row) -> Vec<String> {
    let differences = [
        ("The advice would free", total.request - total.advice),
        ("The advice would add", total.advice - total.request),
        ("The agent has freed", total.chosen - total.request),
        ("The agent has added", total.request - total.chosen),
    ];
    let sentence = |(words, amounts): (&str, Amounts)| {
        let cpu = (amounts.cpu.0 > 0).then(|| format!("{} of CPU", amounts.cpu.rounded()));
        let memory = (amounts.memory.0 > 0).then(|| format!("{} of memory", amounts.memory.rounded()));
        let parts: Vec<_> = cpu.into_iter().chain(memory).collect();
        (!parts.is_empty()).then(|| format!("{words} {}.", parts.join(" and ")))
    };
    let learning = (total.learning > 0).then(|| {
        let pods = format!("{} of {} Pods", total.learning, total.pods);
        format!("* The advice for {pods} may still change much, because their policy's learn time has not passed.")
    });
    let starved = (!total.starved.is_empty())
        .then(|| "A starved container needs more than it requests, and its node has no room for that.".into());
    differences.into_iter().filter_map(sentence).chain(starved).chain(learning).collect()
}
