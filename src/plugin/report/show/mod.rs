//! A report for people: in the terminal, or as a page.

mod chart;
mod numbers;
mod words;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use self::chart::Chart;
use self::words::{Grid, Section};
use super::figures::{Item, Report};
use crate::model::text;
use crate::plugin::output::{say, wrapped};
use crate::plugin::table::{Cell, Table};

/// The page and the JSON have all rows.
const MOST_ROWS: usize = 10;

pub fn print(report: &Report) -> anyhow::Result<()> {
    say(&wrapped(&words::subject(report)))?;
    say(&wrapped(&words::headline(report)))?;
    for Section { title, grid, sentences } in words::sections(report) {
        say(&format!("\n{title}"))?;
        if let Some(Grid { header, rows }) = grid {
            let shown = rows.iter().take(MOST_ROWS).map(|row| row.iter().map(Cell::from).collect());
            Table::new(header.iter().copied(), None).print(shown)?;
            if rows.len() > MOST_ROWS {
                say(&format!("-o json and -o html have the other {}.", rows.len() - MOST_ROWS))?;
            }
        }
        sentences.iter().try_for_each(|sentence| say(&wrapped(sentence)))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Page {
    subject: String,
    headline: String,
    sections: Vec<Section>,
    legend: Vec<(&'static str, &'static str)>,
    caption: &'static str,
    charts: [Chart; 2],
    workloads: Vec<Panel>,
}

#[derive(Serialize)]
struct Panel {
    name: String,
    summary: String,
    charts: [Chart; 2],
}

pub fn html(report: &Report) -> anyhow::Result<String> {
    let panel = |Item { name, figures }: &Item| Panel {
        name: text::plain(&name.to_string(), 400),
        summary: words::of_workload(figures, report.basis),
        charts: Chart::both(&figures.hours),
    };
    let page = Page {
        subject: words::subject(report),
        headline: words::headline(report),
        sections: words::sections(report),
        legend: words::legend(report.basis),
        caption: words::caption(report.basis),
        charts: Chart::both(&report.total.hours),
        workloads: report.workloads.iter().filter(|item| item.figures.pods > 0).map(panel).collect(),
    };
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name's ending has every value escaped.
    Ok(environment.render_named_str("page.html", include_str!("page.html"), Serde(page))?)
}
