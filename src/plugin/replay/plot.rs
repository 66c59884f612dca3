//! Small plots for a terminal.

use crate::model::{Amounts, Resources};
use crate::plugin::output::Rounded;

const HEIGHT: u64 = 8;
const AXIS: usize = 8;

/// One resource's use, under its request. Each column shows the highest use and the highest request of its samples.
pub fn draw<U: Rounded>(seen: &[(Amounts, Resources)], width: usize) -> String {
    let highest = |samples: &[(Amounts, Resources)]| {
        let used = samples.iter().map(|(used, _)| U::part(*used)).max().unwrap_or_default();
        (used, samples.iter().filter_map(|(_, size)| U::of(size.requests)).max().unwrap_or_default())
    };
    let room = width.saturating_sub(AXIS + 1).max(1);
    let columns: Vec<_> = seen.chunks(seen.len().div_ceil(room).max(1)).map(highest).collect();
    // A first request that is far too high would flatten all the rest.
    let most_used = highest(seen).0;
    let top = highest(seen).1.min(most_used.share(3, 2)).max(most_used).max(U::GRAIN);
    let mut lines = vec![format!("{}: █ used, ░ requested and unused", U::NAME)];
    for row in (1..=HEIGHT).rev() {
        let middle = U::from_count(top.count() / (2 * HEIGHT) * (2 * row - 1));
        let cell = |(used, requested): &(U, U)| match middle {
            _ if *used > middle => '█',
            _ if *requested > middle => '░',
            _ => ' ',
        };
        let label = match row {
            HEIGHT => top.rounded(),
            1 => "0".into(),
            _ => String::new(),
        };
        lines.push(format!("{label:>AXIS$} {}", columns.iter().map(cell).collect::<String>()).trim_end().to_owned());
    }
    lines.join("\n")
}

/// One line for each label, all on one scale. Each column shows the highest count in its part of the time.
pub fn draw_counts(what: &str, counts: &[(String, &[usize])], width: usize) -> String {
    const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = |series: &[usize]| series.iter().copied().max().unwrap_or_default();
    let top = counts.iter().map(|(_, series)| most(series)).max().unwrap_or_default().max(1);
    let room = width.saturating_sub(AXIS + 1).max(1);
    let mut lines = vec![format!("{what} over time: █ is {top}")];
    for (label, series) in counts {
        let columns = series.chunks(series.len().div_ceil(room).max(1));
        let bars: String = columns.map(|part| LEVELS[(most(part) * (LEVELS.len() - 1)).div_ceil(top)]).collect();
        lines.push(format!("{label:>AXIS$} {bars}"));
    }
    lines.join("\n")
}
