//! Splits MIME multipart user data into its parts.
//!
//! mail-parser reads the headers and decodes a body. It is not given a whole multipart, because it
//! has no limit on parts and takes quadratic time on unclosed ones.

use mail_parser::{MessageParser, MimeHeaders};

use super::{
    budget::{Budget, HEADER_BYTES, MIME_DEPTH, NotRead},
    gzip,
};

pub(super) enum Part<'a> {
    NodeConfig(String),
    /// A script or cloud-config with its headers, for [`decode`].
    Script(&'a [u8]),
    /// Anything else, or a broken part.
    Other,
}

pub(super) struct Multipart<'a> {
    /// The boundary with its two leading dashes.
    delimiter: String,
    body: &'a [u8],
}

/// What the headers of a message or a part say that it is.
enum Kind<'a> {
    Multipart(Multipart<'a>),
    NodeConfig,
    Script,
    Other,
}

impl<'a> Multipart<'a> {
    /// Returns `None` if the user data is not a MIME multipart.
    pub fn of(user_data: &'a [u8]) -> Option<Self> {
        match kind_of(user_data.trim_ascii_start()) {
            Kind::Multipart(multipart) => Some(multipart),
            Kind::NodeConfig | Kind::Script | Kind::Other => None,
        }
    }

    /// The parts in order, with those of nested multiparts in their place. There is at least one.
    pub fn parts(&self, budget: &mut Budget) -> Result<Vec<Part<'a>>, NotRead> {
        self.parts_at_depth(1, budget)
    }

    fn parts_at_depth(&self, depth: usize, budget: &mut Budget) -> Result<Vec<Part<'a>>, NotRead> {
        if depth > MIME_DEPTH {
            return Err(NotRead::OverBudget);
        }
        let mut parts = Vec::new();
        // The text before the first delimiter belongs to no part.
        let mut part_start = None;
        let mut line_end = 0;
        for line in self.body.split_inclusive(|byte| *byte == b'\n') {
            let line_start = line_end;
            line_end += line.len();
            let Some(suffix) = line.trim_ascii().strip_prefix(self.delimiter.as_bytes()) else {
                continue;
            };
            let is_last = suffix.starts_with(b"--");
            if !is_last && !suffix.is_empty() {
                continue;
            }
            if let Some(start) = part_start.take() {
                let part = without_last_line_break(&self.body[start..line_start]);
                parts.extend(read_part(part, depth, budget)?);
            }
            if is_last {
                break;
            }
            part_start = Some(line_end);
        }

        let is_cut_off = part_start.is_some_and(|start| !is_blank(&self.body[start..]));
        if is_cut_off || parts.is_empty() {
            parts.push(Part::Other);
        }
        Ok(parts)
    }
}

fn read_part<'a>(
    part: &'a [u8],
    depth: usize,
    budget: &mut Budget,
) -> Result<Vec<Part<'a>>, NotRead> {
    budget.mime_parts.spend(1)?;
    match kind_of(part) {
        Kind::Multipart(nested) => nested.parts_at_depth(depth + 1, budget),
        Kind::NodeConfig => match decode(part, budget) {
            Ok(text) => Ok(vec![Part::NodeConfig(text)]),
            Err(NotRead::UnknownFormat) => Ok(vec![Part::Other]),
            Err(NotRead::OverBudget) => Err(NotRead::OverBudget),
        },
        Kind::Script => Ok(vec![Part::Script(part)]),
        Kind::Other => Ok(vec![Part::Other]),
    }
}

fn kind_of(part: &[u8]) -> Kind<'_> {
    let Some((headers, body)) = split_after_headers(part) else {
        return Kind::Other;
    };
    let Some(message) = MessageParser::new().parse_headers(headers) else {
        return Kind::Other;
    };
    if message.is_content_type("application", "node.eks.aws") {
        return Kind::NodeConfig;
    }
    if let Some(content_type) = message.content_type()
        && content_type.ctype() == "multipart"
        && let Some(boundary) = content_type.attribute("boundary")
    {
        let delimiter = format!("--{boundary}");
        return Kind::Multipart(Multipart { delimiter, body });
    }
    match message.content_type().map(|it| it.ctype()) {
        None | Some("text" | "application") => Kind::Script,
        Some(_) => Kind::Other,
    }
}

/// Returns `None` if no empty line ends the headers within their limit.
fn split_after_headers(part: &[u8]) -> Option<(&[u8], &[u8])> {
    let searched = &part[..part.len().min(HEADER_BYTES)];
    let mut length = 0;
    for line in searched.split_inclusive(|byte| *byte == b'\n') {
        length += line.len();
        if matches!(line, b"\n" | b"\r\n") {
            return Some(part.split_at(length));
        }
    }
    None
}

/// The text of a part, with its transfer encoding and gzip undone.
pub(super) fn decode(part: &[u8], budget: &mut Budget) -> Result<String, NotRead> {
    let Some(message) = MessageParser::new().parse(part) else {
        return Err(NotRead::UnknownFormat);
    };
    let part = message.root_part();
    if part.is_encoding_problem {
        return Err(NotRead::UnknownFormat);
    }
    let contents = part.contents();
    let bytes = if gzip::is_gzip(contents) {
        budget.gzip_bytes_in_parts.spend(contents.len())?;
        gzip::inflate(contents, budget)?
    } else {
        contents.to_vec()
    };
    String::from_utf8(bytes).map_err(|_| NotRead::UnknownFormat)
}

fn is_blank(text: &[u8]) -> bool {
    text.trim_ascii().is_empty()
}

/// The line break before a delimiter is not content. It would spoil a part that is raw gzip.
fn without_last_line_break(part: &[u8]) -> &[u8] {
    let part = part.strip_suffix(b"\n").unwrap_or(part);
    part.strip_suffix(b"\r").unwrap_or(part)
}
