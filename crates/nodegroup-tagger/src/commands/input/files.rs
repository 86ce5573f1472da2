//! Finds the files that `-f` names, and decodes them.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

const MOST_BYTES: u64 = 16 << 20;

pub struct Text {
    /// The file's name, as messages give it.
    pub name: String,
    pub content: String,
}

/// Reads each file only when it is asked for, so that one is held in memory at a time.
pub fn read(paths: &[PathBuf]) -> impl Iterator<Item = Result<Text>> {
    let mut files = Vec::new();
    for path in paths {
        match files_at(path) {
            Ok(found) => files.extend(found.into_iter().map(Ok)),
            Err(error) => files.push(Err(error.context(name_of(path)))),
        }
    }
    files.into_iter().map(|file| read_file(&file?))
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

fn name_of(path: &Path) -> String {
    if is_standard_input(path) {
        "standard input".to_owned()
    } else {
        path.to_string_lossy().replace(char::is_control, "?")
    }
}

/// As in kubectl, a folder stands for the YAML and JSON files directly in it.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if is_standard_input(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let file = entry?.path();
        if has_manifest_extension(&file) && !file.is_dir() {
            files.push(file);
        }
    }
    ensure!(
        !files.is_empty(),
        "the folder has no .yaml, .yml or .json file"
    );
    files.sort();
    Ok(files)
}

fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().and_then(|it| it.to_str());
    matches!(extension, Some("yaml" | "yml" | "json"))
}

fn read_file(path: &Path) -> Result<Text> {
    let name = name_of(path);
    let content = decode(path).with_context(|| name.clone())?;
    Ok(Text { name, content })
}

fn decode(path: &Path) -> Result<String> {
    let source: Box<dyn Read> = if is_standard_input(path) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "it is over the limit of 16 MiB"
    );
    // A byte order mark, if there is one, chooses the encoding.
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "it is not UTF-8, nor UTF-16 with a byte order mark: save it as UTF-8"
    );
    Ok(text.into_owned())
}
