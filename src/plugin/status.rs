//! `kubectl resize status`.

use std::collections::BTreeMap;
use std::pin::pin;

use clap::Args;
use futures::StreamExt;

use super::drift;
use super::output::{Format, age, for_machines};
use super::subject::Subject;
use super::table::{Cell, Table};
use super::view::{KubeletState, List, State, View};
use crate::cluster::Cluster;
use crate::model::{Bytes, MilliCpu, Resources, Unit, WatchEvent, text};

pub const SIZE_COLUMNS: [&str; 5] = ["CONTAINER", "RESOURCE", "DESIRED", "ALLOCATED", "ACTUAL"];

// The arguments of `status`.
#[derive(Args)]
pub struct StatusArgs {
    /// One Pod or workload [default: every Pod]
    #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, conflicts_with_all = ["selector", "all_namespaces"])]
    pub subject: Vec<String>,
    /// A label selector
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Go on, and print each change
    #[arg(short, long)]
    pub watch: bool,
    #[arg(short, long)]
    pub output: Option<Format>,
}

/// A row for each resource that a container has or is to have. A size is a request, a slash and a limit.
pub fn size_rows(view: &View) -> Vec<Vec<Cell>> {
    fn row<U: Unit>(view: &View, name: &str) -> Option<Vec<Cell>> {
        let shown = |value: Option<U>| value.map_or_else(|| "-".into(), |value| value.to_string());
        let pair = Resources::shown::<U>;
        let desired = view.desired.of(name);
        let actual = view.actual.of(name);
        let allocated = shown(U::of(view.allocated.of(name).requests));
        [desired, actual]
            .iter()
            .any(|resources| resources.pair::<U>() != (None, None))
            .then(|| vec![name.into(), U::NAME.into(), pair(desired).into(), allocated.into(), pair(actual).into()])
    }
    let rows = |name: &String| match [row::<MilliCpu>(view, name), row::<Bytes>(view, name)] {
        [None, None] => vec![[name, "-", "-", "-", "-"].map(Cell::from).into()],
        rows => rows.into_iter().flatten().collect(),
    };
    view.desired.keys().flat_map(rows).collect()
}

fn rows(view: &View, args: &StatusArgs) -> Vec<Vec<Cell>> {
    let complete = |sizes: Vec<Cell>| {
        let mut row: Vec<Cell> = args.all_namespaces.then(|| (&view.namespace).into()).into_iter().collect();
        row.push((&view.name).into());
        row.extend(sizes);
        let steady = view.state == State::Kubelet(KubeletState::Steady);
        row.push(if steady { "-".into() } else { Cell::painted(&view.state.name(), view.state.condition()) });
        row.push(age(view.since).into());
        if args.output == Some(Format::Wide) {
            let source = view.source.as_deref().unwrap_or("-");
            row.extend([view.node.as_deref().unwrap_or("-"), source, &view.message].map(Cell::from));
        }
        row
    };
    size_rows(view).into_iter().map(complete).collect()
}

pub async fn run(cluster: &Cluster, namespace: &str, args: &StatusArgs) -> anyhow::Result<()> {
    let subject =
        Subject::resolve(cluster, (!args.all_namespaces).then_some(namespace), &args.subject, args.selector.as_deref())
            .await?;
    let pods = subject.pods(cluster).await?;
    let views: Vec<View> = pods.iter().map(View::from).collect();
    // An older role lacks the right, and must keep working.
    let sizes = match &subject.named {
        Some(workload) => cluster.workload_size(namespace, workload).await.unwrap_or_default(),
        None => None,
    };
    let wide = ["NODE", "SOURCE", "MESSAGE"].into_iter().filter(|_| args.output == Some(Format::Wide));
    let first = args.all_namespaces.then_some("NAMESPACE").into_iter().chain(["POD"]);
    let mut table = Table::new(first.chain(SIZE_COLUMNS).chain(["STATE", "AGE"]).chain(wide), args.output);
    if !for_machines(args.output, &List { items: &views })? {
        if !views.is_empty() {
            table.print(views.iter().flat_map(|view| rows(view, args)))?;
        } else if args.all_namespaces {
            eprintln!("No Pods found.");
        } else {
            eprintln!("No Pods found in the namespace {}.", text::plain(namespace, 64));
        }
        if let Some(object) = sizes.filter(|object| !args.watch && drift::has_sizes(object)) {
            drift::print(&object, &pods)?;
        }
    }
    if !args.watch {
        return Ok(());
    }
    let key = |view: &View| (view.namespace.clone(), view.name.clone());
    let mut shown: BTreeMap<_, _> = views.into_iter().map(|view| (key(&view), view)).collect();
    let mut changes = pin!(cluster.watch_pods(&subject.selection));
    while let Some(seen) = changes.next().await {
        match seen {
            WatchEvent::Present(pod) if subject.includes(&pod) => {
                let view = View::from(&pod);
                if shown.insert(key(&view), view.clone()).as_ref() != Some(&view) && !for_machines(args.output, &view)?
                {
                    table.print(rows(&view, args))?;
                }
            }
            WatchEvent::Gone(pod) => drop(shown.remove(&(pod.id.namespace, pod.id.name))),
            WatchEvent::Trouble(cause) => {
                eprintln!("warning: the watch broke, and will be resumed: {}", text::plain(&cause, 500));
            }
            _ => {}
        }
    }
    Ok(())
}
