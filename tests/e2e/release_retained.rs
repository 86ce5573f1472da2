//! Undoing a selector that was too wide.

use std::collections::BTreeSet;

use sandbox::{Sandbox, output, wait_for_equal};

use crate::{TEAM, assert_mentions, explain::command, plan::ran, some};

#[test]
fn a_selector_that_was_too_wide_is_narrowed_and_undone() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web", "db", "api"]);
    it.aws.set_tag("db", "Team", "data");
    it.kube.apply("team", TEAM);
    let _controller = it.controller();
    it.kube.wait_for_reason("team", "InSync");
    it.kube
        .apply("team", "{selector: {names: [web]}, tags: {Team: ml}}");
    let status = it.kube.status_when("team", "told", |status| {
        status["findings"][1]["reason"] == "Retained"
    });
    let findings = status["findings"].as_array().unwrap();
    assert_eq!(
        findings
            .iter()
            .map(|it| it["nodeGroup"].as_str().unwrap())
            .collect::<BTreeSet<_>>(),
        ["api", "db"].into()
    );
    assert_mentions(ran(&mut command(&it, "show db")).1, &["team (retained)"]);
    let listed = output(it.kubectl().args([
        "get",
        "ngts",
        "-o",
        "name",
        "-l",
        "nodegroup-tagger.dev/node-group=db",
    ]));
    assert!(
        listed.contains("/db-") && listed.lines().count() == 1,
        "{listed}"
    );

    let (_, remedy) = findings[0]["message"]
        .as_str()
        .unwrap()
        .split_once("run: kubectl ")
        .unwrap();
    output(it.kubectl().args(remedy.split(' ')));
    wait_for_equal(
        || ["web", "db", "api"].map(|group| it.aws.value(group, "Team")),
        [some("ml"), some("data"), None],
    );
    it.kube
        .status_when("team", "quiet", |status| status["findings"][0].is_null());
}
