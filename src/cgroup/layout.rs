//! Where the kubelet and the runtimes put cgroups. They are found by Pod UID and container ID.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// kind's is two levels down, and that of a k3s service three.
const SEARCH_DEPTH: usize = 4;
const SEARCH_AGAIN: Duration = Duration::from_secs(2);

/// Finds a Pod's cgroup below the root.
#[derive(Debug)]
pub struct Layout {
    root: PathBuf,
    /// The `kubepods` directories. A node that changed its driver can have two.
    parents: Vec<PathBuf>,
    searched: Instant,
}

fn subdirectories(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    directories.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

fn search(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (name, path) in subdirectories(dir) {
        if name == "kubepods" || name.ends_with("kubepods.slice") {
            found.push(path);
        } else if depth > 1 {
            found.extend(search(&path, depth - 1));
        }
    }
    found
}

impl Layout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), parents: search(root, SEARCH_DEPTH), searched: Instant::now() }
    }

    pub fn parents(&self) -> &[PathBuf] {
        &self.parents
    }

    /// Whether the kubelet uses the systemd driver.
    pub fn has_slices(&self) -> bool {
        self.parents.iter().any(|parent| parent.extension().is_some())
    }

    pub fn pod(&mut self, uid: &str) -> Option<PathBuf> {
        // The agent may have started before the kubelet.
        if !self.parents.iter().any(|parent| parent.is_dir()) && self.searched.elapsed() > SEARCH_AGAIN {
            *self = Self::new(&self.root);
        }
        let mut candidates = self.parents.iter().flat_map(|parent| {
            let slice = parent.file_name().and_then(|name| name.to_str()?.strip_suffix(".slice"));
            let escaped = uid.replace('-', "_");
            [Some("burstable"), None, Some("besteffort")].map(|qos| match (slice, qos) {
                (Some(top), Some(qos)) => parent.join(format!("{top}-{qos}.slice/{top}-{qos}-pod{escaped}.slice")),
                (Some(top), None) => parent.join(format!("{top}-pod{escaped}.slice")),
                (None, qos) => parent.join(qos.unwrap_or_default()).join(format!("pod{uid}")),
            })
        });
        candidates.find(|path| !uid.contains('/') && path.is_dir())
    }
}

/// The cgroups in a Pod's, except those of CRI-O's monitors, `crio-conmon-<id>`.
pub fn children(pod: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    subdirectories(pod).filter(|(name, _)| !name.contains("conmon")).map(|(_, path)| path)
}

/// Whether the cgroup is named `<id>`, or `<runtime>-<id>` with or without `.scope`.
pub fn has_id(cgroup: &Path, id: &str) -> bool {
    let name = cgroup.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let prefix = name.strip_suffix(".scope").unwrap_or(name).strip_suffix(id);
    !id.is_empty() && prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('-'))
}

/// The ID in the name of a container's cgroup.
pub fn id(cgroup: &Path) -> &str {
    let name = cgroup.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.trim_end_matches(".scope").rsplit('-').next().unwrap_or_default()
}

pub fn container(pod: &Path, id: &str) -> Option<PathBuf> {
    children(pod).find(|path| has_id(path, id))
}

/// crun's child cgroup: `container`, or under CRI-O any only child. Other children are the container's own business.
pub fn runtime_child(container: &Path) -> Option<PathBuf> {
    let name = container.file_name()?.to_str()?;
    let scope = name.strip_suffix(".scope")?;
    let mut children = subdirectories(container);
    let (child, path) = children.next().filter(|_| children.next().is_none())?;
    ((child == "container" || scope.starts_with("crio-")) && path.join("memory.max").exists()).then_some(path)
}
