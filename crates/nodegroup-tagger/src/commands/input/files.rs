//! Finds the files that `-f` names, and decodes them.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nodegroup_tagger_core::report::named;

const MOST_BYTES: u64 = 16 << 20;

pub struct Text {
    /// The file's name, as messages give it.
    pub name: String,
    pub content: String,
}

/// The files that some `-f` flags stand for.
pub struct Files {
    paths: Vec<Result<PathBuf>>,
    /// The subfolders that hold manifests and are not read.
    left_out: Vec<PathBuf>,
}

impl Files {
    /// As in kubectl, a folder stands for the YAML and JSON files directly in it, and with
    /// `is_recursive` for those in its subfolders too.
    pub fn find(given: &[PathBuf], is_recursive: bool) -> Self {
        let mut files = Self {
            paths: Vec::new(),
            left_out: Vec::new(),
        };
        for path in given {
            if is_standard_input(path) || !path.is_dir() {
                files.paths.push(Ok(path.clone()));
            } else if let Err(error) = files.add_named_folder(path, is_recursive) {
                files.paths.push(Err(error.context(name_of(path))));
            }
        }
        // A subfolder that has an `-f` of its own is read after all.
        files.left_out.retain(|folder| !given.contains(folder));
        files
    }

    fn add_named_folder(&mut self, folder: &Path, is_recursive: bool) -> Result<()> {
        let (files_before, left_out_before) = (self.paths.len(), self.left_out.len());
        self.add_folder(folder, is_recursive)?;
        let hint = if self.left_out.len() > left_out_before {
            ". To read its subfolders, add -R"
        } else {
            ""
        };
        ensure!(
            self.paths.len() > files_before,
            "the folder has no .yaml, .yml or .json file{hint}"
        );
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path, is_recursive: bool) -> Result<()> {
        let Listing {
            manifests,
            subfolders,
        } = Listing::of(folder)?;
        self.paths.extend(manifests.into_iter().map(Ok));
        for subfolder in subfolders {
            if is_recursive {
                self.add_folder(&subfolder, true)
                    .with_context(|| name_of(&subfolder))?;
            } else if may_hold_a_manifest(&subfolder) {
                self.left_out.push(subfolder);
            }
        }
        Ok(())
    }

    /// The note on the subfolders that are not read, if there are any.
    pub fn note(&self) -> Option<String> {
        if self.left_out.is_empty() {
            return None;
        }
        let names: Vec<_> = self.left_out.iter().map(|it| name_of(it)).collect();
        Some(format!(
            "The manifests in the {} were not read. To read them, add -R.",
            named("subfolder", &names)
        ))
    }

    /// Reads each file only when it is asked for, so that one is held in memory at a time.
    pub fn read(self) -> impl Iterator<Item = Result<Text>> {
        self.paths.into_iter().map(|path| read_file(&path?))
    }
}

/// What is directly in a folder, in the order of the names.
struct Listing {
    manifests: Vec<PathBuf>,
    subfolders: Vec<PathBuf>,
}

impl Listing {
    fn of(folder: &Path) -> io::Result<Self> {
        let mut listing = Self {
            manifests: Vec::new(),
            subfolders: Vec::new(),
        };
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            // As in kubectl, a link to a folder is not followed. It could lead in a circle.
            if entry.file_type()?.is_dir() {
                listing.subfolders.push(path);
            } else if has_manifest_extension(&path) && !path.is_dir() {
                listing.manifests.push(path);
            }
        }
        listing.manifests.sort();
        listing.subfolders.sort();
        Ok(listing)
    }
}

fn may_hold_a_manifest(folder: &Path) -> bool {
    let Ok(listing) = Listing::of(folder) else {
        return true;
    };
    !listing.manifests.is_empty() || listing.subfolders.iter().any(|it| may_hold_a_manifest(it))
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
