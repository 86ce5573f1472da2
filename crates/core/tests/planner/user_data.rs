//! What the reader of user data understands, and what it leaves alone.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use nodegroup_tagger_core::{
    inventory::{UserData, short_hash, taint_values},
    report::clip,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde_json::json;

use crate::{
    text_parsing::seeded,
    world::{map, node_config},
};

const SECRET: &str = "t0ken+/secret";
pub const NODE_CONFIG: &str = "application/node.eks.aws";
pub const BASE64_NODE_CONFIG: &str = "application/node.eks.aws\nContent-Transfer-Encoding: base64";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each part is its content type, with any further headers, and its body.
pub fn mime(parts: &[(&str, &str)]) -> String {
    let mut text =
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n".to_owned();
    for (headers, body) in parts {
        text += &format!("--//\nContent-Type: {headers}\n\n{body}\n");
    }
    text + "--//--\n"
}

/// Three NodeConfig parts that override each other, each packed in another way.
pub fn merged_parts() -> String {
    let from_eks = node_config(&format!(
        "cluster: {{key: {SECRET}}}, \
         kubelet: {{config: {{maxPods: 29}}, flags: ['--node-labels=a=1,b=1']}}"
    ));
    let flags = json!([
        "--node-labels",
        "b=2",
        "--register-with-taints=t=v:NoSchedule",
        "--max-pods=58"
    ]);
    let from_user = json!({
        "apiVersion": "node.eks.aws/v1alpha1",
        "kind": "NodeConfig",
        "spec": {"kubelet": {"flags": flags}},
    });
    let last = node_config(
        "kubelet: {config: {maxPods: 3, registerWithTaints: [{key: u, effect: NoExecute}]}}",
    );
    mime(&[
        (NODE_CONFIG, &format!("---\n{from_eks}")),
        (BASE64_NODE_CONFIG, &STANDARD.encode(from_user.to_string())),
        (BASE64_NODE_CONFIG, &STANDARD.encode(gzip(last.as_bytes()))),
    ])
}

/// The same settings as [`merged_parts`].
pub fn bottlerocket() -> String {
    format!(
        r#"[settings.kubernetes]
token = "{SECRET}"
max-pods = 58
node-labels = {{a = "1", b = "2"}}
[settings.kubernetes.node-taints]
t = "v:NoSchedule"
u = [":NoExecute"]
"#
    )
}

#[test]
fn parts_merge_in_order_however_they_were_packed() {
    let parts = merged_parts();
    let nested =
        format!("Content-Type: multipart/mixed;\n boundary=outer\n\n--outer\n{parts}\n--outer--\n");
    let texts = [
        parts.clone(),
        parts.replace('\n', "\r\n"),
        format!("\n{parts}"),
        parts.replacen("--//\n", "A preamble.\n--// \n", 1),
        parts.replace("--//--\n", "--//--"),
        parts.replace("--//--\n", "--//\n"),
        parts.replace("Content-Type", "content-type"),
        nested,
        bottlerocket(),
        bottlerocket().replace('\n', "\r\n"),
    ];
    for text in texts {
        for bytes in [text.clone().into_bytes(), gzip(text.as_bytes())] {
            let data = UserData::from_base64(&STANDARD.encode(bytes));
            assert!(!data.is_opaque && !data.changes_reservations, "{text}");
            assert_eq!(data.max_pods, Some(58), "{text}");
            assert_eq!(data.labels, map([("a", "1"), ("b", "2")]));
            assert_eq!(
                taint_values(&data.taints),
                map([("t", "v:NoSchedule"), ("u", ":NoExecute")])
            );
        }
    }
}

#[test]
fn a_script_is_never_interpreted_and_costs_no_label_of_another_part() {
    let config = node_config("kubelet: {flags: ['--node-labels=a=1,id=$(cat /id)']}");
    let parts = mime(&[
        ("text/x-shellscript", "kubelet --node-labels=b=2"),
        (NODE_CONFIG, &config),
    ]);
    let data = UserData::parse(parts.as_bytes());
    assert!(data.is_opaque);
    assert_eq!(data.labels, map([("a", "1")]));

    let toml = bottlerocket() + "[settings.bootstrap-containers.x]\nmode = \"once\"";
    let data = UserData::parse(toml.as_bytes());
    assert!(data.is_opaque);
    assert_eq!(data.labels.len(), 2);
}

#[test]
fn what_is_malformed_or_too_large_is_not_understood() {
    let config = node_config("kubelet: {flags: [--node-labels=a=1]}");
    let padded = format!("{config}#{}", " ".repeat(1 << 20));
    let mut aliases = "a0: &a0 [x]\n".to_owned();
    for level in 1..12 {
        let list = format!("*a{},", level - 1).repeat(9);
        aliases += &format!("a{level}: &a{level} [{list}]\n");
    }
    let unclosed = mime(&[(NODE_CONFIG, &config)]).replace("--//--\n", "");
    let cases: [Vec<u8>; 10] = [
        "#!/bin/bash".into(),
        "kind: [".into(),
        aliases.into(),
        "[".repeat(50_000).into(),
        format!("a = {}", "[".repeat(50_000)).into(),
        mime(&[]).into(),
        unclosed.into(),
        vec![0xff, 0],
        gzip(padded.as_bytes()),
        gzip(b"x")[..12].to_vec(),
    ];
    for bytes in cases {
        let data = UserData::parse(&bytes);
        assert!(
            data.is_opaque && data.labels.is_empty() && data.hash.is_some(),
            "{}",
            clip(&String::from_utf8_lossy(&bytes), 80)
        );
    }
    assert!(UserData::from_base64("not base64!").is_opaque);
    assert_eq!(UserData::parse(b" \n"), UserData::default());
}

/// States hold this hash. If it changed, every group would forget what it learned from its nodes.
#[test]
fn the_hash_is_of_the_inflated_text_up_to_1_mib_and_otherwise_of_the_bytes() {
    let hash = |bytes: &[u8]| UserData::parse(bytes).hash.unwrap();
    assert_eq!(hash(b"abc"), "ba7816bf8f01");
    assert_eq!(hash(&gzip(b"abc")), "ba7816bf8f01");
    assert_eq!(hash(&gzip(&gzip(b"abc"))), short_hash(gzip(b"abc")));

    let largest = vec![b'#'; 1 << 20];
    assert_eq!(hash(&gzip(&largest)), short_hash(&largest));
    let too_large = gzip(&vec![b'#'; (1 << 20) + 1]);
    assert_eq!(hash(&too_large), short_hash(&too_large));
}

fn texts_with_a_secret() -> impl Strategy<Value = String> {
    let bare = node_config(&format!(
        "key: {SECRET}, kubelet: {{flags: [--node-labels=a=1]}}"
    ));
    select(vec![merged_parts(), bottlerocket(), bare])
}

fn punctuation() -> impl Strategy<Value = Vec<u8>> {
    vec(select(b"\n\r -:=,\"'[]{}#&*/\0\xff".to_vec()), 0..4)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn arbitrary_bytes_are_not_understood(bytes in vec(any::<u8>(), 4..300), is_gzipped: bool) {
        let bytes = if is_gzipped { gzip(&bytes) } else { bytes };
        prop_assert!(UserData::parse(&bytes).is_opaque);
    }

    #[test]
    fn mutated_user_data_neither_panics_nor_lets_a_secret_out(
        text in texts_with_a_secret(),
        mutations in vec((any::<Index>(), 0..40usize, punctuation()), 1..6),
    ) {
        let mut bytes = text.into_bytes();
        for (position, length, replacement) in mutations {
            let start = position.index(bytes.len() + 1);
            let end = bytes.len().min(start + length);
            bytes.splice(start..end, replacement);
        }
        let shown = format!("{:?}", UserData::parse(&bytes));
        prop_assert!(!shown.contains(SECRET));
    }
}
