//! `kill -9` just before and just after each kind of write. The next process ends where the first
//! would have.

use sandbox::{Kubernetes, Launch, Proxy, Sandbox, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::tags;

const POLICY: &str = "{selector: {}, deletionPolicy: Delete, tags: {Team: new, Added: x}, autoscaler: {expanderPriority: 5}}";

#[derive(Clone, Copy)]
pub enum Write {
    Aws(&'static str),
    /// The method, part of the path, and how many such requests pass first.
    Kubernetes(&'static str, &'static str, u32),
}

/// Runs a controller until it is about to make `write`, or has just made it, and kills it there.
pub fn kill_at(it: &Sandbox, launch: Launch, write: Write, effect: &str) {
    let proxy = Proxy::new(it);
    match write {
        Write::Aws(action) => it.aws.fault(json!({"action": action, "effect": effect})),
        Write::Kubernetes(method, path, skip) => proxy
            .fault(json!({"effect": effect, "method": method, "pathContains": path, "skip": skip})),
    }
    let controller = launch
        .env("POD_NAME", "pod")
        .env("KUBECONFIG", proxy.kubeconfig())
        .start();
    match write {
        Write::Aws(_) => wait_until("a held call", || it.aws.ask::<u32>("held", json!({})) > 0),
        Write::Kubernetes(..) => proxy.wait_until_holding(),
    }
    drop(controller);
    it.aws.tell("clear-faults", json!({"drop": true}));
    proxy.fault(json!({"effect": "none", "drop": true}));
}

fn priorities(it: &Sandbox) -> Value {
    it.kube.get(Kubernetes::PRIORITIES).unwrap_or_default()["data"]["priorities"].take()
}

/// Takes a policy through its whole life, with a kill while it tags or while it releases.
fn assert_harmless(while_tagging: Option<Write>, while_releasing: Option<Write>) {
    for effect in ["hold-before", "hold-after"] {
        let it = Sandbox::shared();
        it.aws.put_group(
            json!({"name": "web", "asgName": "asg", "asgTags": {"Team": ["old", false]}}),
        );
        let untouched = it.aws.tags("web");

        it.kube.apply("cost", POLICY);
        while_tagging.inspect(|write| kill_at(&it, it.launch(), *write, effect));
        let controller = it.launch().env("POD_NAME", "pod").start();
        it.kube.wait_for_reason("cost", "InSync");
        controller.wait_for_passes(2);
        assert_eq!(
            it.aws.added_tags("web"),
            tags([("Added", "x", true), ("Team", "new", true)]),
            "{effect}"
        );
        assert_eq!(priorities(&it), "5:\n  - \"^asg$\"\n0:\n  - \".*\"\n");
        drop(controller);

        it.kube.delete_policy("cost");
        while_releasing.inspect(|write| kill_at(&it, it.launch(), *write, effect));
        let _controller = it.launch().env("POD_NAME", "pod").start();
        wait_for_equal(
            || (it.kube.policy("cost"), it.kube.state("web")),
            (None, None),
        );
        assert_eq!(
            (it.aws.tags("web"), priorities(&it)),
            (untouched, json!("0:\n  - \".*\"\n")),
            "{effect}"
        );
    }
}

#[test]
fn at_putting_the_finalizer_on_and_taking_it_off() {
    let finalizer = Some(Write::Kubernetes("PATCH", "nodegrouptagpolicies", 0));
    assert_harmless(finalizer, finalizer);
}

#[test]
fn at_recording() {
    assert_harmless(
        Some(Write::Kubernetes("POST", "nodegrouptagstates", 0)),
        Some(Write::Kubernetes("PUT", "nodegrouptagstates", 0)),
    );
}

#[test]
fn at_writing_tags_and_putting_them_back() {
    assert_harmless(
        Some(Write::Aws("CreateOrUpdateTags")),
        Some(Write::Aws("CreateOrUpdateTags")),
    );
}

#[test]
fn at_deleting_tags() {
    assert_harmless(None, Some(Write::Aws("DeleteTags")));
}

#[test]
fn at_writing_and_releasing_the_priority() {
    let priority = Some(Write::Kubernetes("PATCH", "configmaps", 0));
    assert_harmless(priority, priority);
}

#[test]
fn at_confirming_and_at_deleting_the_state() {
    assert_harmless(
        Some(Write::Kubernetes("PUT", "nodegrouptagstates", 1)),
        Some(Write::Kubernetes("DELETE", "nodegrouptagstates", 0)),
    );
}

#[test]
fn at_writing_the_status_and_an_event() {
    assert_harmless(
        Some(Write::Kubernetes("PUT", "/status", 0)),
        Some(Write::Kubernetes("POST", "/events", 0)),
    );
}
