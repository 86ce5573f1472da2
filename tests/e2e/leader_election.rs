//! One replica writes at a time.

use sandbox::{Controller, Kubernetes, Proxy, Sandbox, node, wait_for_equal, wait_until};
use serde_json::json;

use crate::{TEAM, some};

fn standby(it: &Sandbox) -> Controller {
    let standby = it.launch().env("AWS_ACCESS_KEY_ID", "STANDBY").start();
    standby.wait_for_log("standing by");
    standby
}

/// That the standby has made AWS calls, and that the old leader made none after the first of them.
#[track_caller]
fn assert_no_overlap(it: &Sandbox) {
    let (new, old): (Vec<_>, Vec<_>) = it
        .aws
        .calls()
        .into_iter()
        .partition(|call| call.access_key == "STANDBY");
    assert!(
        old.last().unwrap().started < new[0].started,
        "the old leader called {:?}",
        old.last()
    );
}

#[test]
fn a_standby_is_ready_and_idle_and_gets_the_lease_handed_over_on_sigterm() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let mut leader = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    let standby = standby(&it);
    leader.wait_for_passes(2);
    assert_eq!(
        (
            standby.http("/readyz").0,
            standby.is_leading(),
            leader.is_leading()
        ),
        (200, false, true)
    );

    standby.signal("STOP");
    assert!(leader.terminate().success());
    assert_eq!(
        it.kube.list(Kubernetes::LEASES)[0]["spec"]["holderIdentity"],
        json!(null),
        "there is nothing to wait out"
    );
    standby.signal("CONT");
    it.aws.delete_tag("web", "Team");
    wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));
    assert_no_overlap(&it);
}

#[test]
fn a_write_that_arrives_after_its_leader_is_gone_is_released_by_the_next() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws
        .fault(json!({"effect": "hold-before", "action": "CreateOrUpdateTags"}));
    let mut leader = it.controller();
    wait_until("a leader", || leader.is_leading());
    let standby = standby(&it);
    it.kube.apply(
        "cost",
        "{selector: {}, deletionPolicy: Delete, tags: {Team: ml}}",
    );
    wait_until("the write", || it.aws.ask::<u32>("held", json!({})) > 0);

    assert!(leader.terminate().success());
    it.kube.delete_policy("cost");
    standby.wait_for_passes(4);
    assert!(
        it.kube.policy("cost").is_some(),
        "the finalizer did not wait"
    );
    it.aws.clear_faults();
    wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));

    wait_for_equal(|| it.kube.policy("cost"), None);
    assert_eq!(it.aws.value("web", "Team"), None);
}

#[test]
fn a_leader_that_is_cut_off_stops_writing_before_the_standby_starts() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let instance = it.aws.tell("launch-instances", json!({"group": "web"}))[0]["id"].take();
    it.kube
        .send("POST", Kubernetes::NODES, &node("one", "web", 0));
    // Instance tags need no record, so nothing but the Lease can stop these writes.
    it.kube.apply(
        "cost",
        "{selector: {}, tags: {Team: ml}, alsoTag: [Instances]}",
    );
    let proxy = Proxy::new(&it);
    let leader = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    it.kube.wait_for_reason("cost", "InSync");
    leader.wait_for_passes(2);
    let standby = standby(&it);

    proxy.fault(json!({"effect": "cut"}));
    it.aws.clear_calls();
    let writes_by = |key: &str| {
        it.aws
            .writes()
            .iter()
            .filter(|call| call.access_key == key)
            .count()
    };
    wait_until("the standby to write", || {
        it.aws.tell(
            "set-resource-tags",
            json!({"id": instance, "tags": {"Team": "typo"}}),
        );
        writes_by("STANDBY") > 1
    });
    assert!(
        writes_by("SANDBOX") > 0,
        "the leader goes on while its Lease lasts"
    );
    assert_no_overlap(&it);
    assert_eq!(
        (
            leader.is_leading(),
            standby.is_leading(),
            leader.http("/healthz").0
        ),
        (false, true, 200)
    );

    proxy.fault(json!({"effect": "none"}));
    leader.wait_for_log("standing by");
}

#[test]
fn a_leader_that_was_paused_past_its_lease_does_not_go_on() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let leader = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    let standby = standby(&it);

    leader.signal("STOP");
    wait_until("the standby to lead", || standby.is_leading());
    standby.wait_for_passes(1);
    leader.signal("CONT");
    leader.wait_for_log("standing by");
    assert_no_overlap(&it);
}

#[test]
fn it_is_live_but_not_ready_until_it_has_read_the_lease() {
    let it = Sandbox::shared();
    let proxy = Proxy::new(&it);
    proxy.fault(json!({"effect": "cut"}));
    let controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    controller.wait_for_log("cannot watch the Lease");
    assert_eq!(
        (controller.http("/healthz").0, controller.http("/readyz").0),
        (200, 503)
    );
    proxy.fault(json!({"effect": "none"}));
    wait_for_equal(|| controller.http("/readyz").0, 200);
}
