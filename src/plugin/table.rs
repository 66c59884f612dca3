//! Tables that stay tables on a narrow terminal. No cell is ever cut, so that a name can always be copied.

use console::{Alignment, Term, measure_text_width, pad_str};

use super::output::{Format, paint, say};
use crate::model::Condition;

const GAP: &str = "  ";
/// The columns that a narrow table can do without, in the order in which they go.
const OPTIONAL: [&str; 3] = ["ALLOCATED", "PRIORITY", "AGE"];
/// The columns that can move to a line of their own, above their rows.
const NAMES: [&str; 4] = ["NODE", "NAMESPACE", "WORKLOAD", "POD"];

/// The text of one cell of a table.
pub struct Cell(String);

impl Cell {
    pub fn painted(text: &str, condition: Option<Condition>) -> Self {
        Self(paint(text, condition))
    }
}

impl<T: std::fmt::Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Self::painted(&value.to_string(), None)
    }
}

/// Where the columns go, by their indices.
#[derive(Clone)]
struct Layout {
    heading: Vec<usize>,
    row: Vec<usize>,
}

impl Layout {
    fn indent(&self) -> &'static str {
        if self.heading.is_empty() { "" } else { GAP }
    }
}

/// Its layout and its widths last from one `print` to the next, as in `kubectl get --watch`.
pub struct Table {
    header: Vec<&'static str>,
    widths: Vec<usize>,
    /// The width to fit, if there is one.
    room: Option<usize>,
    /// The first rows decide it.
    layout: Option<Layout>,
}

impl Table {
    /// A pipe and `-o wide` get every column.
    pub fn new(header: impl IntoIterator<Item = &'static str>, format: Option<Format>) -> Self {
        let columns = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        Self::within(header.into_iter().collect(), columns.filter(|_| format != Some(Format::Wide)))
    }

    fn within(header: Vec<&'static str>, room: Option<usize>) -> Self {
        Self { widths: header.iter().map(|name| name.len()).collect(), header, room, layout: None }
    }

    pub fn print(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> anyhow::Result<()> {
        self.lines(rows).iter().try_for_each(|line| say(line))
    }

    fn lines(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> Vec<String> {
        let texts = |row: Vec<Cell>| row.into_iter().map(|Cell(text)| text).collect();
        let mut rows: Vec<Vec<String>> = rows.into_iter().map(texts).collect();
        for row in &rows {
            for (width, text) in self.widths.iter_mut().zip(row) {
                *width = measure_text_width(text).max(*width);
            }
        }
        if self.layout.is_none() {
            rows.insert(0, self.header.iter().map(ToString::to_string).collect());
        }
        let layout = self.layout.take().unwrap_or_else(|| self.choose_layout());
        let mut lines = Vec::new();
        let mut last_heading = String::new();
        for row in &rows {
            let heading = layout.heading.iter().map(|&index| row[index].as_str()).collect::<Vec<_>>().join(GAP);
            if heading != last_heading {
                lines.push(heading.trim_end().to_owned());
                last_heading = heading;
            }
            let cells = layout.row.iter().map(|&index| pad_str(&row[index], self.widths[index], Alignment::Left, None));
            lines.push(format!("{}{}", layout.indent(), cells.collect::<Vec<_>>().join(GAP).trim_end()));
        }
        self.layout = Some(layout);
        lines
    }

    /// The first that fits, or else the narrowest. One line for a row is worth more than the optional columns.
    fn choose_layout(&self) -> Layout {
        let mut layout = self.layout_with(&[], &[]);
        for moved in [&[][..], &NAMES] {
            for count in 0..=OPTIONAL.len() {
                layout = self.layout_with(moved, &OPTIONAL[..count]);
                if self.room.is_none_or(|room| self.width_of(&layout) <= room) {
                    return layout;
                }
            }
        }
        layout
    }

    fn layout_with(&self, moved: &[&str], dropped: &[&str]) -> Layout {
        let kept = (0..self.header.len()).filter(|&index| !dropped.contains(&self.header[index]));
        let (heading, row) = kept.partition(|&index| moved.contains(&self.header[index]));
        Layout { heading, row }
    }

    fn width_of(&self, layout: &Layout) -> usize {
        let cells: usize = layout.row.iter().map(|&index| self.widths[index]).sum();
        layout.indent().len() + cells + GAP.len() * layout.row.len().saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "NAMESPACE POD CONTAINER RESOURCE DESIRED ALLOCATED ACTUAL STATE AGE";

    fn rows(pod: &str) -> [Vec<Cell>; 2] {
        ["cpu 100m/1 100m 100m/1", "memory 128Mi/256Mi 128Mi 128Mi/512Mi"]
            .map(|sizes| format!("shop {pod} app {sizes} Shrinking 5s").split(' ').map(Cell::from).collect())
    }

    fn table(room: Option<usize>) -> Table {
        Table::within(HEADER.split(' ').collect(), room)
    }

    #[test]
    fn with_no_terminal_every_column_is_there() {
        let lines = table(None).lines(rows("checkout-7d4b9c6f5d-x2k9p"));
        assert_eq!(lines[0].split_whitespace().collect::<Vec<_>>().join(" "), HEADER);
        assert_eq!(lines.len(), 3);
    }

    #[test]
    fn optional_columns_go_first() {
        let expected = [
            "NAMESPACE  POD   CONTAINER  RESOURCE  DESIRED      ACTUAL       STATE      AGE",
            "shop       db-0  app        cpu       100m/1       100m/1       Shrinking  5s",
            "shop       db-0  app        memory    128Mi/256Mi  128Mi/512Mi  Shrinking  5s",
        ];
        assert_eq!(table(Some(80)).lines(rows("db-0")), expected);
    }

    #[test]
    fn long_names_move_above_their_rows_and_a_watch_keeps_that_layout() {
        let mut table = table(Some(80));
        let expected = [
            "NAMESPACE  POD",
            "  CONTAINER  RESOURCE  DESIRED      ALLOCATED  ACTUAL       STATE      AGE",
            "shop  checkout-7d4b9c6f5d-x2k9p",
            "  app        cpu       100m/1       100m       100m/1       Shrinking  5s",
            "  app        memory    128Mi/256Mi  128Mi      128Mi/512Mi  Shrinking  5s",
        ];
        assert_eq!(table.lines(rows("checkout-7d4b9c6f5d-x2k9p")), expected);
        assert_eq!(table.lines(rows("db-0")), ["shop  db-0", expected[3], expected[4]]);
    }
}
