//! Fields that are written with no value. The API server drops them.

use nodegroup_tagger_core::{inventory::yaml::Node, policy::Field, report::clip};

/// These two limits keep the result small, whatever the file holds.
const MOST_BLANKS: usize = 100;
const LONGEST_KEY: usize = 512;

pub struct Blank {
    pub line: usize,
    pub field: Field,
}

/// The blank fields in the map that `object` has at `path`, and in the maps inside that one.
pub fn under(object: &Node, path: &[&str]) -> Vec<Blank> {
    let mut blanks = Vec::new();
    if let Some(map) = object.descendant(path) {
        collect(map, &mut path.to_vec(), &mut blanks);
    }
    blanks
}

fn collect<'a>(map: &'a Node, path: &mut Vec<&'a str>, blanks: &mut Vec<Blank>) {
    for (key, value) in map.members() {
        path.push(key);
        if value.is_null() && blanks.len() < MOST_BLANKS {
            let steps = path.iter().map(|step| clip(step, LONGEST_KEY));
            blanks.push(Blank {
                line: value.line,
                field: Field(steps.collect()),
            });
        }
        collect(value, path, blanks);
        path.pop();
    }
}
