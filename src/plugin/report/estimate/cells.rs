//! Splits a cluster into cells that are replayed by themselves. The work then grows no faster than the cluster, and can
//! use every core.

use super::parts::Part;

/// The work for each Pod grows with its cell, and fewer Pods than this pack worse than a large cluster does.
const CELL: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub struct Cell {
    /// How many such cells the cluster has. Replicas play the same history, so one cell can stand for several.
    pub times: usize,
    /// For each Pod, the index of its part.
    pub parts: Vec<usize>,
}

/// Those on the nodes of one class, without the Pods of DaemonSets.
pub fn of_class(parts: &[Part], class: usize) -> Vec<Cell> {
    split(
        parts.iter().map(|part| if part.class == class && !part.is_on_every_node() { part.pods } else { 0 }).collect(),
    )
}

fn split(mut left: Vec<usize>) -> Vec<Cell> {
    let mut cells = Vec::new();
    for times in (0..16).rev().map(|power| 1 << power) {
        let copies = left.iter().enumerate().flat_map(|(part, pods)| std::iter::repeat_n(part, pods / times));
        let pods: Vec<_> = copies.collect();
        if pods.len() >= CELL || times == 1 {
            for pods in &mut left {
                *pods %= times;
            }
            let count = pods.len().div_ceil(CELL);
            let cell = |first| Cell { times, parts: pods.iter().copied().skip(first).step_by(count).collect() };
            cells.extend((0..count).map(cell));
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pod_is_in_one_cell_and_replicas_add_little_work() {
        let replicas: Vec<_> = (0..300).map(|part| [1, 2, 3, 10, 0, 77][part % 6]).collect();
        let cells = split(replicas.clone());
        let mut counted = vec![0; replicas.len()];
        for cell in &cells {
            assert!(cell.parts.len() <= CELL);
            cell.parts.iter().for_each(|part| counted[*part] += cell.times);
        }
        assert_eq!(counted, replicas);
        assert!(cells.iter().map(|cell| cell.parts.len()).sum::<usize>() < 700);
    }
}
