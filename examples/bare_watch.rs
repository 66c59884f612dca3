//! Baselines for `tests/bench`, made of the agent's own cluster side and nothing else.
//!
//! `bare_watch write NODE POD FILE...` writes the Pod's memory limit to the files whenever it changes: the least that
//! any agent must do. `bare_watch fleet NODE...` holds the watches of that many idle agents, each on its own connection.

use anyhow::{Result, bail};
use futures::StreamExt;
use resize_agent::internals::cluster::{Access, Cluster};
use resize_agent::internals::model::{NodeEvent, WatchEvent};

async fn watch(node: &str, mut hear: impl FnMut(NodeEvent) -> Result<()>) -> Result<()> {
    let mut cluster = Cluster::connect(&Access::default()).await?;
    cluster.check_resize().await?;
    cluster.settle_on(node).await?;
    let mut news = cluster.watch_node(node).boxed();
    while let Some(news) = news.next().await {
        hear(news)?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [mode, node, name, files @ ..] if mode == "write" => {
            let mut written = None;
            let write = |news| {
                if let NodeEvent::Pod(WatchEvent::Present(pod)) = news
                    && pod.id.name == *name
                    && let Some(limit) = pod.limit(|container| container.spec.limits.memory)
                    && written.replace(limit) != Some(limit)
                {
                    files.iter().try_for_each(|file| std::fs::write(file, limit.0.to_string()))?;
                }
                Ok(())
            };
            watch(node, write).await
        }
        [mode, nodes @ ..] if mode == "fleet" => {
            futures::future::try_join_all(nodes.iter().map(|node| watch(node, |_| Ok(())))).await.map(drop)
        }
        _ => bail!("usage: bare_watch write NODE POD FILE... | fleet NODE..."),
    }
}
