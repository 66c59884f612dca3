//! Finds import cycles among the children of each folder.
//!
//! The nodes of a folder are its files, its `mod.rs`, and each folder in it as a whole. An import leads to where the
//! item is defined. A `mod` line is no edge, and neither is a re-export in a `mod.rs`. A method call names no module,
//! so it is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::modules::{self, Module, Modules, Segments};
use super::resolve::{Target, resolve};

/// The edges among one folder's children, each with a path that causes it.
type Graph = BTreeMap<(String, String), String>;

/// One line for each edge that lies on a cycle. Takes each file's path below `src/`, and its text.
pub fn find<'a>(files: impl Iterator<Item = (&'a Path, &'a str)>) -> Vec<String> {
    let mut lines = Vec::new();
    for (folder, graph) in graphs(&modules::read(files)) {
        for ((from, to), cause) in &graph {
            if reaches(&graph, to, from) {
                lines.push(format!("{folder}: {from} -> {to} ({cause})"));
            }
        }
    }
    lines
}

/// An edge belongs to the innermost folder that holds both of its ends.
fn graphs(modules: &Modules) -> BTreeMap<String, Graph> {
    let mut graphs = BTreeMap::<String, Graph>::new();
    for (from, module) in modules {
        for path in used_paths(module) {
            let Some(to) = dependency(modules, from, path).filter(|to| to != from) else { continue };
            let depth = from.iter().zip(&to).take_while(|(ours, theirs)| ours == theirs).count();
            let folder = [&["src".to_owned()], &from[..depth]].concat().join("/");
            let node = |module: &Segments| module.get(depth).map_or("mod.rs", String::as_str).to_owned();
            let graph = graphs.entry(folder).or_default();
            graph.entry((node(from), node(&to))).or_insert_with(|| path.join("::"));
        }
    }
    graphs
}

fn used_paths(module: &Module) -> impl Iterator<Item = &Segments> {
    let imports = module.imports.iter().filter(|import| import.is_private || !module.heads_folder);
    imports.map(|import| &import.path).chain(&module.mentions)
}

/// The module that `from` depends on by using `path`.
fn dependency(modules: &Modules, from: &[String], path: &[String]) -> Option<Segments> {
    match resolve(modules, from, path) {
        // A lone name may be a variable's, and a folder around `from` is only the way to something else.
        Some(Target::Module(module)) if path.len() == 1 || from.starts_with(&module) => None,
        Some(Target::Module(module) | Target::ItemIn(module)) => Some(module),
        Some(Target::Foreign) => None,
        // A name that a macro makes is counted to the module in which it was sought.
        None => match resolve(modules, from, &path[..path.len() - 1]) {
            Some(Target::Module(module)) => Some(module),
            _ => None,
        },
    }
}

fn reaches(graph: &Graph, start: &str, goal: &str) -> bool {
    let mut visited = BTreeSet::new();
    let mut waiting = vec![start];
    while let Some(node) = waiting.pop() {
        if visited.insert(node) {
            waiting.extend(graph.keys().filter(|(from, _)| from == node).map(|(_, to)| to.as_str()));
        }
    }
    visited.contains(goal)
}

/// The edges on cycles in a made-up tree, without their causes.
fn edges(files: &[(&str, &str)]) -> Vec<String> {
    let files = [&[("lib.rs", "")], files].concat();
    let lines = find(files.iter().map(|(path, text)| (Path::new(path), *text)));
    lines.iter().map(|line| line.split(" (").next().unwrap().to_owned()).collect()
}

#[test]
fn a_cycle_is_found_however_the_import_is_written() {
    for text in [
        "use super::b::B;",
        "use super::{b::{self, B as Other}, c::C};",
        "use super::b;",
        "use super::b::*;",
        "use self::super::b::B;",
        "use super::super::top::b::B;",
        "use crate::top::b::B;",
        "use crate::top; fn f(_: top::B) {}",
        "use super::B;",
        "use super::Renamed;",
        "use super::Made;",
        "use super::*; fn f(_: Vec<B>) {}",
        "pub use super::b::B;",
        "fn f() { use super::B; }",
        "fn f() { super::B::new(); }",
        "fn f() { println!(\"{}\", super::B::new()); }",
    ] {
        let found = edges(&[
            ("top/mod.rs", "mod a; mod b; mod c; pub use c::*; pub use b::*; pub use self::b::B as Renamed;"),
            ("top/a.rs", &format!("pub struct A; {text}")),
            ("top/b.rs", "use super::a::A; pub struct B; unit!(Made);"),
            ("top/c.rs", "pub struct C; struct B;"),
        ]);
        assert_eq!(found, ["src/top: a -> b", "src/top: b -> a"], "{text}");
    }
}

#[test]
fn a_mod_file_is_a_node_only_by_what_its_own_code_uses() {
    let with_head = |text: &str| {
        let head = format!("mod a; pub struct Shared; {text}");
        edges(&[("top/mod.rs", &head), ("top/a.rs", "use super::Shared; pub struct A;")])
    };
    for text in ["", "pub use a::A;", "pub(crate) use self::a::*;", "fn f(a: u8) -> u8 { a }"] {
        assert_eq!(with_head(text), [""; 0], "{text}");
    }
    for text in ["use a::A;", "fn f(_: a::A) {}", "pub use a::A; fn f(_: A) {}", "pub use a::*; fn f(_: A) {}"] {
        assert_eq!(with_head(text), ["src/top: a -> mod.rs", "src/top: mod.rs -> a"], "{text}");
    }
}

#[test]
fn a_nested_folder_is_one_node_of_its_parent_and_is_checked_too() {
    let found = edges(&[
        ("top/mod.rs", "mod inner; mod a; mod b; mod bystander;"),
        ("top/a.rs", "use super::b::B; pub struct A;"),
        ("top/b.rs", "use super::inner::Y; pub struct B;"),
        ("top/bystander.rs", "use super::a::A;"),
        ("top/inner/mod.rs", "mod x; mod y; mod z; pub use y::Y;"),
        ("top/inner/x.rs", "use super::super::a::A;"),
        ("top/inner/y.rs", "use super::z::Z; pub struct Y;"),
        ("top/inner/z.rs", "use crate::top::inner::Y; pub struct Z;"),
    ]);
    let outer = ["src/top: a -> b", "src/top: b -> inner", "src/top: inner -> a"];
    let inner = ["src/top/inner: y -> z", "src/top/inner: z -> y"];
    assert_eq!(found, [&outer[..], &inner].concat());
}

#[test]
fn unit_tests_may_import_anything() {
    let found = edges(&[("a.rs", "pub struct A; mod tests { use crate::b::B; }"), ("b.rs", "use crate::a::A;")]);
    assert_eq!(found, [""; 0]);
}
