//! What page cache adds to a request.

use super::{always_had, is_judged};
use crate::case;
use crate::cases::right_size::{apply, has_memory, memory};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(a_hot_file_set_counts_and_writing_raises_no_request)]
}

fn a_hot_file_set_counts_and_writing_raises_no_request() -> Result<()> {
    apply("files", json!({"rightSize": {"resources": ["memory"]}}))?;
    let manifest = |name, load, sizes| Manifest::new(name, load, sizes).label("app", "files");
    let [reader, twin] =
        manifest("reader", "anon=20 cache=250 reread", "cpu=10m/200m memory=768Mi/1Gi").twins_say("ready")?;
    let writer = manifest("writer", "anon=60 cache=600", "cpu=10m/ memory=128Mi/1Gi").start()?;
    has_memory(&reader, 0..768)?;
    is_judged(&writer)?;
    let lowest = reader.history().iter().filter_map(memory).min();
    ensure!(lowest >= Some(mib(270)), "the reader's request has been {lowest:?}");
    let highest = writer.history().iter().filter_map(memory).max();
    ensure!(highest <= Some(mib(128)), "the writer's request has been {highest:?}");
    always_had(&twin, "requests/memory", "768Mi")?;
    [reader, writer].iter().try_for_each(Pod::unharmed)
}
