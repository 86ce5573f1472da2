//! Labels and taints that scripts in user data spell out.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use nodegroup_tagger_core::{
    api::Source,
    inventory::{UserData, format_taint},
    report::Reason,
};

use crate::world::{key, node_config, usual};

const BOOTSTRAP: &str = "#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args \
                         '--node-labels=role=ci,id=$ID --register-with-taints=ci=true:NoSchedule'";
const ROLE: &str = "…/label/role";
const CI: &str = "…/taint/ci";

/// The labels and then the taints, as `name=value`.
fn found(user_data: impl AsRef<[u8]>) -> String {
    let data = UserData::parse(user_data.as_ref());
    assert!(data.is_opaque);
    let labels = data
        .script_labels
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let taints = data
        .script_taints
        .iter()
        .map(|it| format!("{}={}", it.key, format_taint(it)));
    labels.chain(taints).collect::<Vec<_>>().join(" ")
}

#[test]
fn literal_items_are_found_however_they_are_quoted() {
    for script in [
        "bootstrap.sh --node-labels=a=1,b=2",
        "bootstrap.sh --node-labels a=1,b=2 --max-pods 8",
        "bootstrap.sh '--node-labels=a=1' \"--node-labels\" \"b=2\"",
        "X=\"--node-labels=\\\"a=1,b='2'\\\"\"; run",
        "bootstrap.sh \\\r\n  --node-labels=a=1,\\\r\nb=2\r\n",
        "bootstrap.sh --node-labels=a=1,id=$(curl -s x | cut -d, -f1),b=2,z=`date +%s`,$MORE",
        "bootstrap.sh --node-labels=a=1,b=2 # --node-labels=a=3",
        "export NODE_LABELS=\"a=1\"\nNODE_LABELS=\"${NODE_LABELS},b=2\"",
        "#cloud-config\nruncmd:\n- [bootstrap.sh, \"--node-labels=a=1,b=2\"]",
        "#cloud-config\nwrite_files:\n- content: \"X=y\\nNODE_LABELS=a=1,b=2\\nZ=z\"",
        "<powershell>\n<# --node-labels=a=3\n#>\n& $b -KubeletExtraArgs \"--node-labels=`\"a=1,b=2`\"\"</powershell>",
        "\u{feff}<powershell>$x = \"--node-labels=a=1,b=2,c=\" + $y</powershell>",
    ] {
        assert_eq!(found(script), "a=1 b=2", "{script}");
    }
    let taints =
        "NODE_TAINTS=a=1:NoSchedule\nrun --register-with-taints 'b:NoExecute,c=1:$E,d=1:Never'";
    assert_eq!(found(taints), "a=1:NoSchedule b=:NoExecute");
}

#[test]
fn a_name_that_is_commented_out_invalid_or_ever_given_another_value_is_skipped() {
    for script in [
        "#!/bin/sh\n  # bootstrap.sh --node-labels=a=1",
        "if x; then run --node-labels=a=1; else run --node-labels=a=2; fi",
        "run --node-labels=a=$A\nrun --node-labels=a=1",
        "run --node-labels=a=1\nNODE_LABELS=a=1${SUFFIX}",
        "run --node-labels=a=<ROLE>,b={{role}},c=%ROLE%,-d=1,e=pass/word",
        "run --register-with-taints=a=1:NoSchedule,a=$V:NoSchedule",
        "MY_NODE_LABELS=a=1",
        "kind: NodeConfig\n  broken: [--node-labels=a=1]",
    ] {
        assert_eq!(found(script), "", "{script}");
    }
}

#[test]
fn all_mime_parts_count_together_and_too_many_items_cost_only_the_scripts_their_labels() {
    let mime = |second_script: &str| {
        let config = node_config("kubelet: {flags: [--node-labels=sure=1]}");
        format!(
            "Content-Type: multipart/mixed; boundary=B\n\n\
             --B\nContent-Type: application/node.eks.aws\n\n{config}\n\
             --B\nContent-Type: text/x-shellscript\n\nrun --node-labels=a=1,b=2\n\
             --B\nContent-Type: text/x-shellscript\n\n{second_script}\n--B--\n"
        )
    };
    assert_eq!(found(mime("run --node-labels=a=2,c=3")), "b=2 c=3");
    let endless = mime(&format!("run --node-labels={}", "c=3,".repeat(10_000)));
    assert_eq!(found(&endless), "");
    assert_eq!(UserData::parse(endless.as_bytes()).labels["sure"], "1");
}

#[test]
fn eksctls_gzipped_cloud_config_gives_its_labels() {
    let config = "#cloud-config\nwrite_files:\n- path: /etc/eksctl/kubelet.env\n  content: |-\n    \
                  NODE_TAINTS=\n    NODE_LABELS=alpha.eksctl.io/nodegroup-name=batch\n";
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(config.as_bytes()).unwrap();
    assert_eq!(
        found(gzip.finish().unwrap()),
        "alpha.eksctl.io/nodegroup-name=batch"
    );
}

#[test]
fn a_scripts_label_has_a_tag_at_once_and_its_taint_once_a_node_has_kept_it() {
    let mut world = usual();
    world
        .with_user_data(BOOTSTRAP)
        .assert_template([(ROLE, "ci")]);
    assert_eq!(world.shown().tags[&key(ROLE)].source, Source::Script);
    world.assert_finding("zero", Reason::UntaggedTaint, &["user data sets", "\"ci\""]);

    world
        .node_with(5, [("role", "ci")], [("ci", "true:NoSchedule")])
        .at_zero();
    world.assert_template([(ROLE, "ci"), (CI, "true:NoSchedule")]);
    assert_eq!(world.findings("zero"), [""; 0]);

    world.with_unreadable_template(Reason::Throttled).settle();
    assert_eq!(
        [world.tag(ROLE), world.tag(CI)],
        [Some("ci"), Some("true:NoSchedule")]
    );
}

#[test]
fn a_scripts_label_replaces_nobodys_tag_and_goes_if_nodes_lack_it() {
    let mut theirs = usual();
    theirs
        .tagged(ROLE, "build")
        .with_user_data(BOOTSTRAP)
        .settle();
    assert_eq!(theirs.tag(ROLE), Some("build"));

    let mut world = usual();
    world
        .with_user_data(BOOTSTRAP)
        .node_with(31, [], [])
        .at_zero();
    world.assert_template([]);
    assert_eq!(world.findings("zero"), [""; 0]);
}

#[test]
fn a_label_that_leaves_the_user_data_is_not_written_on_request() {
    let mut world = usual();
    world
        .with_user_data(BOOTSTRAP)
        .node_with(60, [("role", "ci")], [])
        .settle();
    world.with_user_data("#!/bin/sh\nbootstrap.sh").at_zero();
    assert_eq!(
        world.pod("nodeSelector: {role: ci}").settle().tag(ROLE),
        None
    );
}
