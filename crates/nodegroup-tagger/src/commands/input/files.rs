//! Finds the files that `-f` names, and decodes them.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

const MOST_BYTES: u64 = 16 << 20;

pub struct Text {
    /// For messages.
    pub name: String,
    pub content: String,
}

/// Lazy, so that only one file is held at a time.
pub fn read(paths: &[PathBuf]) -> impl Iterator<Item = Result<Text>> {
    let files = paths
        .iter()
        .flat_map(|path| match files_of(path).with_context(|| name(path)) {
            Ok(files) => files.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
    files.map(|file| {
        file.and_then(|file| {
            Ok(Text {
                content: decode(&file).with_context(|| name(&file))?,
                name: name(&file),
            })
        })
    })
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

fn name(path: &Path) -> String {
    if is_standard_input(path) {
        "standard input".to_owned()
    } else {
        path.to_string_lossy().replace(char::is_control, "?")
    }
}

/// As for kubectl, a folder is the YAML and JSON files directly in it.
fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    if is_standard_input(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        !file.is_dir()
            && file
                .extension()
                .is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    });
    ensure!(
        !files.is_empty(),
        "the folder has no .yaml, .yml or .json file"
    );
    files.sort();
    Ok(files)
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
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "it is not UTF-8, nor UTF-16 with a byte order mark: save it as UTF-8"
    );
    Ok(text.into_owned())
}
