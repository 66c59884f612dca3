//! Finding cgroups under the drivers, runtimes and distributions that the lab does not have.

use resize_agent::internals::cgroup::{Layout, PodCgroups};
use resize_agent::internals::model::{Bytes, Container, Instance, Limit, MilliCpu, Pod, Scope, Time, Write};

use crate::tree::{Tree, content};

fn open(tree: &Tree) -> PodCgroups {
    let running = Some(Instance { id: "4be1".into(), started: Time(0) });
    let mut pod =
        Pod { containers: vec![Container { name: "app".into(), running, ..Container::default() }], ..Pod::default() };
    pod.id.uid = "1f-0c".into();
    let mut cgroups = PodCgroups::default();
    cgroups.find(&tree.host(), &mut Layout::new(&tree.root()), &pod).unwrap();
    cgroups
}

fn app() -> Scope {
    Scope::Container("app".into())
}

#[test]
fn the_container_and_none_of_its_siblings_is_written_in_every_layout() {
    let burstable = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1f_0c.slice";
    let kind = "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod1f_0c.slice";
    for (pod, container, sibling) in [
        (burstable, "cri-containerd-4be1.scope", "cri-containerd-aa4be1.scope"),
        (burstable, "crio-4be1.scope", "crio-conmon-4be1.scope"),
        ("kubepods.slice/kubepods-pod1f_0c.slice", "docker-4be1.scope", "docker-77.scope"),
        (kind, "cri-containerd-4be1.scope", "cri-containerd-77.scope"),
        ("kubepods/burstable/pod1f-0c", "4be1", "774be1"),
        ("kubepods/pod1f-0c", "crio-4be1", "crio-conmon-4be1"),
        ("kubelet/kubepods/besteffort/pod1f-0c", "4be1", "77"),
        ("system.slice/k3s.service/kubepods/burstable/pod1f-0c", "4be1", "77"),
    ] {
        let tree = Tree::new();
        let dirs =
            [pod.to_owned(), format!("{pod}/{container}"), format!("{pod}/{sibling}")].map(|path| tree.cgroup(&path));
        let batch = [(Scope::Pod, Write::Cpu(MilliCpu(3000))), (app(), Write::Cpu(MilliCpu(417)))];
        open(&tree).apply(&tree.host(), &batch).unwrap();
        assert_eq!(
            dirs.map(|dir| content(&dir, "cpu.max")),
            ["300000 100000", "41700 100000", "100000 100000"],
            "{container}"
        );
    }
}

#[test]
fn cruns_child_moves_with_its_scope_and_a_containers_own_children_do_not() {
    let pod = "kubepods.slice/kubepods-pod1f_0c.slice";
    for (scope, child, moves) in [
        ("crio-4be1.scope", "container", true),
        ("crio-4be1.scope", "renamed", true),
        ("cri-containerd-4be1.scope", "init", false),
    ] {
        let tree = Tree::new();
        let [_, scope, child] =
            [pod.to_owned(), format!("{pod}/{scope}"), format!("{pod}/{scope}/{child}")].map(|path| tree.cgroup(&path));
        open(&tree).apply(&tree.host(), &[(app(), Write::RaiseMemory(Limit::At(Bytes::mib(2048))))]).unwrap();
        assert_eq!(content(&scope, "memory.max"), "2147483648");
        assert_eq!(content(&child, "memory.max") == "2147483648", moves);
    }
}

#[test]
fn the_empty_cgroup_that_a_sandbox_leaves_is_not_the_containers() {
    let tree = Tree::new();
    tree.cgroup("kubepods/pod1f-0c");
    std::fs::write(tree.cgroup("kubepods/pod1f-0c/4be1").join("cgroup.events"), "populated 0\n").unwrap();
    assert_eq!(open(&tree).read(&tree.host()).unwrap().cgroups.into_keys().collect::<Vec<_>>(), [Scope::Pod]);
}
