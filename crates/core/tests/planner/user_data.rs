//! The reader of user data.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use nodegroup_tagger_core::{
    inventory::{UserData, taint_values},
    report::clip,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::world::{map, node_config};

const SECRET: &str = "t0ken+/secret";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each part is its headers and its body.
fn mime(parts: &[(&str, &str)]) -> String {
    let parts = parts
        .iter()
        .map(|(headers, body)| format!("--//\nContent-Type: {headers}\n\n{body}\n"))
        .collect::<String>();
    format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n{parts}--//--\n")
}

fn merged() -> String {
    let of_eks = format!(
        "---\n{}",
        node_config(&format!(
            "cluster: {{key: {SECRET}}}, kubelet: {{config: {{maxPods: 29}}, flags: ['--node-labels=a=1,b=1']}}"
        ))
    );
    let flags = json!([
        "--node-labels",
        "b=2",
        "--register-with-taints=t=v:NoSchedule",
        "--max-pods=58"
    ]);
    let of_user = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"kubelet": {"flags": flags}}});
    let last = node_config(
        "kubelet: {config: {maxPods: 3, registerWithTaints: [{key: u, effect: NoExecute}]}}",
    );
    let encoded = "application/node.eks.aws\nContent-Transfer-Encoding: base64";
    mime(&[
        ("application/node.eks.aws", &of_eks),
        (encoded, &STANDARD.encode(of_user.to_string())),
        (encoded, &STANDARD.encode(gzip(last.as_bytes()))),
    ])
}

fn toml() -> String {
    format!(
        "[settings.kubernetes]\ntoken = \"{SECRET}\"\nmax-pods = 58\nnode-labels = {{a = \"1\", b = \"2\"}}\n[settings.kubernetes.node-taints]\nt = \"v:NoSchedule\"\nu = [\":NoExecute\"]\n"
    )
}

#[test]
fn parts_merge_in_order_however_they_were_packed() {
    for text in [
        merged(),
        merged().replace('\n', "\r\n"),
        format!("\n{}", merged()),
        toml(),
        toml().replace('\n', "\r\n"),
    ] {
        for bytes in [text.clone().into_bytes(), gzip(text.as_bytes())] {
            let data = UserData::from_base64(&STANDARD.encode(bytes));
            assert_eq!(
                (data.is_opaque, data.changes_reservations, data.max_pods),
                (false, false, Some(58)),
                "{text}"
            );
            assert_eq!(
                (data.labels, taint_values(&data.taints)),
                (
                    map([("a", "1"), ("b", "2")]),
                    map([("t", "v:NoSchedule"), ("u", ":NoExecute")])
                )
            );
        }
    }
}

#[test]
fn a_script_is_never_interpreted_and_costs_no_label_of_another_part() {
    let config = node_config("kubelet: {flags: ['--node-labels=a=1,id=$(cat /id)']}");
    let data = UserData::parse(
        mime(&[
            ("text/x-shellscript", "kubelet --node-labels=b=2"),
            ("application/node.eks.aws", &config),
        ])
        .as_bytes(),
    );
    assert_eq!((data.is_opaque, data.labels), (true, map([("a", "1")])));
    let data = UserData::parse(
        format!(
            "{}[settings.bootstrap-containers.x]\nmode = \"once\"",
            toml()
        )
        .as_bytes(),
    );
    assert_eq!((data.is_opaque, data.labels.len()), (true, 2));
}

#[test]
fn what_is_malformed_or_too_large_is_not_understood() {
    let padded = format!(
        "{}#{}",
        node_config("kubelet: {flags: [--node-labels=a=1]}"),
        " ".repeat(1 << 20)
    );
    let levels = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect::<String>();
    let texts = [
        "#!/bin/bash".to_owned(),
        "kind: [".to_owned(),
        format!("a0: &a0 [x]\n{levels}"),
        "[".repeat(50_000),
        format!("a = {}", "[".repeat(50_000)),
        mime(&[]),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([
        vec![0xff, 0],
        gzip(padded.as_bytes()),
        gzip(b"x")[..12].to_vec(),
    ]) {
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

proptest! {
    #![proptest_config(Config { cases: std::env::var("PROPTEST_CASES").map_or(400, |it| it.parse().unwrap()), rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn arbitrary_bytes_are_not_understood(bytes in vec(any::<u8>(), 4..300), zipped in any::<bool>()) {
        let bytes = if zipped { gzip(&bytes) } else { bytes };
        prop_assert!(UserData::parse(&bytes).is_opaque);
    }

    #[test]
    fn mutated_user_data_neither_panics_nor_lets_a_secret_out(
        text in select(vec![merged(), toml(), node_config(&format!("key: {SECRET}, kubelet: {{flags: [--node-labels=a=1]}}"))]),
        mutations in vec((any::<Index>(), 0..40usize, vec(select(b"\n\r -:=,\"'[]{}#&*/\0\xff".to_vec()), 0..4)), 1..6),
    ) {
        let mut bytes = text.into_bytes();
        for (at, cut, inserted) in mutations {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + cut).min(bytes.len()), inserted);
        }
        let shown = format!("{:?}", UserData::parse(&bytes));
        prop_assert!(!shown.contains(SECRET));
    }
}
