//! How many calls the controller makes, and how fast.

use sandbox::{Kubernetes, Sandbox, wait_until};
use serde_json::json;

use crate::TEAM;

const FIVE_TAGS: &str = "{selector: {}, tags: {A: a, B: b, C: c, D: d, E: e}}";

#[test]
fn at_rest_nothing_is_written_anywhere() {
    let it = Sandbox::shared();
    it.aws.add_groups(["a", "b"]);
    it.aws
        .put_group(json!({"name": "pending", "status": "CREATING"}));
    it.aws
        .put_group(json!({"name": "long", "labels": {"l".repeat(83): "x"}}));
    let odd = json!({"Place": "Zürich R&D", "List": "a,b=c", "Xml": "<x>", "Empty": "", "Wide": "é".repeat(256), "Pad": " x "});
    it.kube.apply(
        "odd",
        &json!({"selector": {}, "deletionPolicy": "Delete", "tags": odd}).to_string(),
    );
    it.kube
        .apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    it.kube.apply(
        "audit",
        "{selector: {}, mode: Audit, tags: {Team: $(tag:Team), Env: prod}}",
    );
    let controller = it.launch().set("RESYNC_INTERVAL", "1s").start();
    it.kube.wait_for_reason("zero", "InvalidTag");
    wait_until("every write to be confirmed", || {
        !json!(it.kube.list(Kubernetes::STATES))
            .to_string()
            .contains("\"unconfirmed")
    });
    controller.wait_for_passes(2);
    for (key, value) in odd.as_object().unwrap() {
        assert_eq!(it.aws.value("a", key).as_deref(), value.as_str());
    }

    let everything = || {
        let objects = [Kubernetes::POLICIES, Kubernetes::STATES, Kubernetes::EVENTS]
            .map(|path| it.kube.list(path));
        (objects, it.aws.writes().len(), controller.log_text())
    };
    let (before, describes) = (everything(), it.aws.count("DescribeNodegroup"));
    controller.wait_for_passes(8);
    assert!(
        it.aws.count("DescribeNodegroup") >= describes + 8 + 3,
        "a resync was among the passes"
    );
    assert_eq!(everything(), before);
}

#[test]
fn each_asg_takes_one_write_and_thirty_tags_take_two() {
    let it = Sandbox::shared();
    it.aws.add_groups(["a", "b", "c", "d", "e", "f"]);
    let controller = it.controller();
    it.kube.apply("cost", FIVE_TAGS);
    assert_eq!(it.kube.wait_for_reason("cost", "InSync")["inSync"], 6);
    assert_eq!(it.aws.writes().len(), 6);

    let thirty: serde_json::Map<_, _> = (0..30).map(|n| (format!("key{n}"), json!("x"))).collect();
    it.kube.apply(
        "many",
        &json!({"selector": {"names": ["a"]}, "tags": thirty}).to_string(),
    );
    it.kube.wait_for_reason("many", "InSync");
    controller.wait_for_passes(1);
    assert_eq!(
        (it.aws.added_tags("a").len(), it.aws.writes().len()),
        (35, 8)
    );
}

#[test]
fn a_hundred_groups_take_at_most_210_calls_and_then_4_a_poll() {
    for policies in [1, 20] {
        let it = Sandbox::shared();
        it.aws.add_groups((0..100).map(|n| format!("group-{n}")));
        for n in 0..policies {
            it.kube.apply(
                &format!("p{n}"),
                &format!("{{selector: {{}}, deletionPolicy: Delete, tags: {{K{n}: v}}}}"),
            );
        }
        let controller = it.launch().set("POLL_INTERVAL", "1s").start();
        assert_eq!(it.kube.wait_for_reason("p0", "InSync")["inSync"], 100);
        let calls = it.aws.calls();
        let to_converge = calls.iter().rposition(|call| call.is_write()).unwrap() + 1;
        assert!(
            (200..=210).contains(&to_converge),
            "{to_converge} calls with {policies} policies"
        );
        assert!(
            it.aws
                .all_tags()
                .values()
                .all(|tags| tags.len() == 5 + policies)
        );

        it.aws.clear_calls();
        controller.wait_for_passes(2);
        let (polls, calls) = (it.aws.count("ListNodegroups"), it.aws.calls());
        assert!(
            calls.len() <= 4 * polls && !calls.iter().any(|call| call.is_write()),
            "{calls:?}"
        );
    }
}

#[test]
fn a_resync_of_a_hundred_groups_takes_at_most_110_reads() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..100).map(|n| format!("group-{n}")));
    it.kube
        .apply("cost", "{selector: {}, mode: Audit, tags: {Team: ml}}");
    let _controller = it
        .launch()
        .set("POLL_INTERVAL", "1h")
        .set("AWS_BURST", "300")
        .start();
    let status = it.kube.wait_for_reason("cost", "Audited");
    assert_eq!(
        (
            status["drift"].as_array().unwrap().len(),
            &status["drifted"]
        ),
        (50, &json!(100))
    );

    it.aws.clear_calls();
    it.kube.refresh("cost");
    assert!(
        (100..=110).contains(&it.aws.calls().len()),
        "{} calls",
        it.aws.calls().len()
    );
}

#[test]
fn calls_keep_to_the_rate_once_the_burst_is_spent() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..12).map(|n| format!("group-{n}")));
    it.kube.apply("cost", TEAM);
    let _controller = it
        .launch()
        .set("AWS_RATE", "5")
        .set("AWS_BURST", "2")
        .set("POLL_INTERVAL", "1h")
        .start();
    it.kube.wait_for_reason("cost", "InSync");

    // Only a lower bound, with room for a first call that was slow to arrive.
    let writes = it.aws.writes();
    let span = writes[11].started - writes[0].started;
    assert!(span > 1.0, "12 writes at 5 a second took {span} s");
}
