//! Follows a path, through imports and re-exports, to the module that defines it.

use super::modules::{Modules, Segments, joined};

/// What a path names.
pub enum Target {
    Module(Segments),
    /// An item, by the module that defines it.
    ItemIn(Segments),
    /// Something that another crate defines.
    Foreign,
}

/// `None` for a name that the crate neither defines nor imports, such as a variable's or another crate's.
pub fn resolve(modules: &Modules, from: &[String], path: &[String]) -> Option<Target> {
    Resolver { modules, open: Vec::new() }.path(from, path)
}

/// The state of one search.
struct Resolver<'a> {
    modules: &'a Modules,
    /// The names that are being looked up. Globs may lead back to one.
    open: Vec<Segments>,
}

impl Resolver<'_> {
    fn path(&mut self, from: &[String], path: &[String]) -> Option<Target> {
        let mut target = Target::Module(from.to_vec());
        for segment in path {
            // The rest is a variant or an associated item.
            let Target::Module(module) = &target else { break };
            target = match segment.as_str() {
                "crate" => Target::Module(Vec::new()),
                "super" => Target::Module(module.split_last()?.1.to_vec()),
                "self" => continue,
                name => self.name(from, module, name)?,
            };
        }
        Some(target)
    }

    /// What `name` means in `module`, as far as the module `from` may see it.
    fn name(&mut self, from: &[String], module: &[String], name: &str) -> Option<Target> {
        let whole = joined(module, name);
        if self.modules.contains_key(&whole) {
            return Some(Target::Module(whole));
        }
        if self.open.contains(&whole) {
            return None;
        }
        self.open.push(whole);
        let target = self.item(from, module, name);
        self.open.pop();
        target
    }

    fn item(&mut self, from: &[String], module: &[String], name: &str) -> Option<Target> {
        let contents = self.modules.get(module)?;
        let is_visible = |is_private: bool| !is_private || from.starts_with(module);
        if contents.definitions.iter().any(|item| item.name == name && is_visible(item.is_private)) {
            return Some(Target::ItemIn(module.to_vec()));
        }
        let imports = || contents.imports.iter().filter(|import| is_visible(import.is_private));
        if let Some(import) = imports().find(|import| import.name.as_deref() == Some(name)) {
            return Some(self.import(module, &import.path));
        }
        let mut globs = imports().filter(|import| import.name.is_none());
        globs.find_map(|glob| match self.path(module, &glob.path)? {
            Target::Module(source) => self.name(module, &source, name),
            Target::ItemIn(_) | Target::Foreign => None,
        })
    }

    fn import(&mut self, module: &[String], path: &[String]) -> Target {
        if let Some(target) = self.path(module, path) {
            return target;
        }
        // An attribute such as `zbus::proxy` makes names that are written nowhere.
        match self.path(module, &path[..path.len() - 1]) {
            Some(Target::Module(source)) if path.len() > 1 => Target::ItemIn(source),
            _ => Target::Foreign,
        }
    }
}
