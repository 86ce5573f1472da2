//! Imports run one way: from each folder only to those before it, and in no circle between files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use sandbox::repository;
use syn::{UseTree, visit::Visit};

/// A module's path in its crate.
type Module = Vec<String>;

#[derive(Default)]
struct Imports(Vec<Module>);

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<Module> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            vec![with(ident)]
        }
        UseTree::Glob(_) => vec![prefix.to_vec()],
        UseTree::Group(group) => group
            .items
            .iter()
            .flat_map(|tree| flatten(tree, prefix))
            .collect(),
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.0.extend(flatten(&item.tree, &[]));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        syn::visit::visit_path(self, path);
    }

    /// Unit tests may import anything, and `pub(super)` imports nothing.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn files(folder: &Path, module: &[String], all: &mut BTreeMap<Module, PathBuf>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
        match stem.as_str() {
            _ if path.is_dir() => files(&path, &[module, &[stem]].concat(), all),
            "mod" | "lib" | "main" => _ = all.insert(module.to_vec(), path),
            _ => _ = all.insert([module, &[stem]].concat(), path),
        }
    }
}

/// For each file of a crate, the files that it imports from.
fn imports(name: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let mut all = BTreeMap::new();
    files(
        &repository().join("crates").join(name).join("src"),
        &[],
        &mut all,
    );
    let of_file = |module: &Module, file: &Path| {
        let mut imports = Imports::default();
        imports.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        let absolute = imports.0.into_iter().filter_map(|path| {
            let ups = path.iter().take_while(|step| *step == "super").count();
            match path[0].as_str() {
                "crate" if path.get(1).is_some_and(|it| it == "api") => None,
                "crate" => Some(path[1..].to_vec()),
                "self" => Some([module, &path[1..]].concat()),
                "super" => Some([&module[..module.len() - ups], &path[ups..]].concat()),
                _ => Some([module, &path[..1]].concat()).filter(|_| path.len() > 1),
            }
        });
        let file_of = |path: Module| {
            (0..=path.len())
                .rev()
                .map(|n| path[..n].to_vec())
                .find(|it| all.contains_key(it))
        };
        absolute
            .filter_map(file_of)
            .filter(|other| other != module)
            .collect()
    };
    all.iter()
        .map(|(module, file)| (module.clone(), of_file(module, file)))
        .collect()
}

#[test]
fn no_import_runs_in_a_circle() {
    for name in ["core", "aws", "nodegroup-tagger"] {
        let mut left = imports(name);
        assert!(left.values().flatten().count() > 20);
        while let Some(leaf) = left
            .iter()
            .find(|(_, it)| it.iter().all(|other| !left.contains_key(other)))
            .map(|(it, _)| it.clone())
        {
            left.remove(&leaf);
        }
        assert!(
            left.is_empty(),
            "{name}: a circle is among {:?}",
            left.keys()
        );
    }
}

#[test]
fn a_folder_uses_only_those_before_it() {
    let core: &[&[&str]] = &[
        &["report"],
        &["inventory"],
        &["policy"],
        &["tags", "autoscaler"],
        &["plan"],
        &["sync", "explain"],
    ];
    let binary: &[&[&str]] = &[
        &["telemetry"],
        &["kubernetes"],
        &["snapshot"],
        &["controller"],
        &["commands"],
    ];
    for (name, layers) in [("core", core), ("nodegroup-tagger", binary)] {
        let layer = |module: &Module| {
            layers
                .iter()
                .position(|it| it.contains(&module[0].as_str()))
                .expect("a known folder")
        };
        for (module, imported) in imports(name)
            .into_iter()
            .filter(|(module, _)| !module.is_empty())
        {
            let wrong = imported
                .iter()
                .find(|other| other[0] != module[0] && layer(other) >= layer(&module));
            assert_eq!(wrong, None, "{module:?} imports from a later folder");
        }
    }
}
