//! Reads what each module of a crate defines, imports and mentions. Modules named `tests` are left out.

use std::collections::BTreeMap;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

/// The segments of a path, such as `super::pod::Pod`.
pub type Segments = Vec<String>;

/// Each module, by its path from the crate's root.
pub type Modules = BTreeMap<Segments, Module>;

/// The names in one module, as they are written.
#[derive(Default)]
pub struct Module {
    /// It is a `mod.rs` or a `lib.rs`.
    pub heads_folder: bool,
    pub definitions: Vec<Definition>,
    pub imports: Vec<Import>,
    /// Every path outside a `use`.
    pub mentions: Vec<Segments>,
}

/// A type, trait, function or constant.
pub struct Definition {
    pub name: String,
    pub is_private: bool,
}

/// One leaf of a `use`.
pub struct Import {
    /// `None` for a glob.
    pub name: Option<String>,
    pub path: Segments,
    pub is_private: bool,
}

/// Takes each file's path below `src/`, and its text.
pub fn read<'a>(files: impl Iterator<Item = (&'a Path, &'a str)>) -> Modules {
    let mut modules = Modules::new();
    for (file, text) in files {
        let mut path: Segments = file.with_extension("").iter().map(|part| part.to_str().unwrap().into()).collect();
        let heads_folder = path.pop_if(|name| name == "mod" || name == "lib").is_some();
        let parsed = syn::parse_file(text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        add(&mut modules, path, heads_folder, &parsed.items);
    }
    modules
}

fn add(modules: &mut Modules, path: Segments, heads_folder: bool, items: &[Item]) {
    if path.iter().any(|name| name == "tests") {
        return;
    }
    let mut module = Module { heads_folder, ..Module::default() };
    for item in items {
        if let Item::Mod(child) = item {
            if let Some((_, items)) = &child.content {
                add(modules, joined(&path, &child.ident), false, items);
            }
        } else {
            module.definitions.extend(definition(item));
            module.visit_item(item);
        }
    }
    modules.insert(path, module);
}

pub fn joined(path: &[String], name: &(impl ToString + ?Sized)) -> Segments {
    [path, &[name.to_string()]].concat()
}

fn definition(item: &Item) -> Option<Definition> {
    let (name, visibility) = match item {
        Item::Const(item) => (&item.ident, &item.vis),
        Item::Enum(item) => (&item.ident, &item.vis),
        Item::Fn(item) => (&item.sig.ident, &item.vis),
        Item::Static(item) => (&item.ident, &item.vis),
        Item::Struct(item) => (&item.ident, &item.vis),
        Item::Trait(item) => (&item.ident, &item.vis),
        Item::Type(item) => (&item.ident, &item.vis),
        Item::Macro(item) => return Some(Definition { name: defined_by_macro(item)?, is_private: false }),
        _ => return None,
    };
    Some(Definition { name: name.to_string(), is_private: matches!(visibility, Visibility::Inherited) })
}

/// The macro's own name, or for a call such as `unit!(Bytes)` the first name with a capital.
fn defined_by_macro(item: &syn::ItemMacro) -> Option<String> {
    if let Some(name) = &item.ident {
        return Some(name.to_string());
    }
    let mut words = item.mac.tokens.clone().into_iter().map(|token| token.to_string());
    words.find(|word| word.starts_with(char::is_uppercase))
}

impl Module {
    fn add_imports(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let (name, path) = match tree {
            UseTree::Path(step) => return self.add_imports(&joined(prefix, &step.ident), &step.tree, is_private),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_imports(prefix, tree, is_private);
                }
                return;
            }
            UseTree::Name(leaf) if leaf.ident == "self" => (prefix.last().cloned(), prefix.to_vec()),
            UseTree::Name(leaf) => (Some(leaf.ident.to_string()), joined(prefix, &leaf.ident)),
            UseTree::Rename(leaf) => (Some(leaf.rename.to_string()), joined(prefix, &leaf.ident)),
            UseTree::Glob(_) => (None, prefix.to_vec()),
        };
        self.imports.push(Import { name, path, is_private });
    }

    /// A macro's arguments have no known grammar, so any names that `::` joins count as a path.
    fn add_mentions(&mut self, tokens: TokenStream) {
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) => match (punctuation.as_str(), self.mentions.last_mut()) {
                    ("::", Some(path)) => path.push(name.to_string()),
                    (".", _) => {}
                    _ => self.mentions.push(vec![name.to_string()]),
                },
                TokenTree::Group(group) => self.add_mentions(group.stream()),
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_imports(&[], &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_mentions(call.tokens.clone());
    }
}
