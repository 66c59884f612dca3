//! Use against request over time, as paths for SVG. The labels are HTML, so that they keep their size on a phone.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;

use super::numbers::plain;
use crate::model::Hour;
use crate::plugin::report::figures::Hourly;
use crate::plugin::report::load::Load;

/// The page's `viewBox` has the same.
const HEIGHT: f64 = 200.0;

#[derive(Serialize)]
pub struct Chart {
    title: &'static str,
    /// One unit for each hour.
    width: usize,
    /// The labels from the top down, and from the left.
    levels: [String; 3],
    times: Vec<String>,
    used: String,
    /// Each with its class.
    lines: Vec<(&'static str, String)>,
}

impl Chart {
    /// They begin with the first hour that has a use.
    pub fn both(hours: &BTreeMap<Hour, Hourly>) -> [Self; 2] {
        let hours: Vec<_> = hours.iter().skip_while(|(_, hourly)| hourly.used.is_none()).collect();
        [Self::new("CPU, cores", &hours, Load::cores), Self::new("Memory, GiB", &hours, Load::gibibytes)]
    }

    fn new(title: &'static str, hours: &[(&Hour, &Hourly)], part: fn(Load) -> f64) -> Self {
        let values =
            |pick: fn(&Hourly) -> Option<Load>| hours.iter().map(|(_, it)| pick(it).map(part)).collect::<Vec<_>>();
        let used = values(|it| it.used);
        let lines = [
            ("chosen", values(|it| Some(it.sizings.chosen))),
            ("vpa", values(|it| it.sizings.vpa)),
            ("requested", values(|it| Some(it.sizings.requested))),
        ];
        let highest =
            lines.iter().flat_map(|(_, line)| line).chain(&used).flatten().fold(0.01, |most, it| it.max(most));
        let top = round_above(highest);
        let ends =
            hours.first().zip(hours.last()).map(|(first, last)| [first.0.start(), last.0.start() + Hour::LENGTH]);
        let label = |time: crate::model::Time| time.to_string().replace('T', " ").chars().take(16).collect();
        Self {
            title,
            width: hours.len().max(1),
            levels: [top, top / 2.0, 0.0].map(plain),
            times: ends.into_iter().flatten().map(label).collect(),
            used: format!(
                "M0 {HEIGHT}{}V{HEIGHT}Z",
                steps(used.iter().map(|it| Some(it.unwrap_or_default())), top, 'L')
            ),
            lines: lines.into_iter().map(|(class, line)| (class, steps(line.into_iter(), top, 'M'))).collect(),
        }
    }
}

/// The next of 1, 2, 3, 4, 6 and 8 times a power of ten, whose half is round too.
fn round_above(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].into_iter().map(|it| it * power).find(|top| *top > value).unwrap_or(10.0 * power)
}

/// `begin` is the command for the first point.
fn steps(values: impl Iterator<Item = Option<f64>>, top: f64, begin: char) -> String {
    let heights: Vec<_> =
        values.map_while(|it| it).map(|it| format!("{:.0}", HEIGHT * (1.0 - it.max(0.0) / top))).collect();
    let mut path = String::new();
    for level in heights.chunk_by(PartialEq::eq) {
        let command = if path.is_empty() { format!("{begin}0 ") } else { "V".into() };
        _ = write!(path, "{command}{}h{}", level[0], level.len());
    }
    path
}
