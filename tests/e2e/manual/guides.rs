//! The README and each guide, followed from top to bottom in the cluster that they describe.

use sandbox::{Kubernetes, Sandbox, node, wait_for_equal, wait_until};
use serde_json::{Value, json};

use super::{pages, walkthrough::Walkthrough};
use crate::{TEMPLATE, assert_mentions, some};

const README: &str = "README.md";
const COST_TAGS: &str = "docs/guides/cost-tags.md";
const SCALE_FROM_ZERO: &str = "docs/guides/scale-from-zero.md";
const PRIORITIES: &str = "docs/guides/priorities-and-balancing.md";
const MIGRATING: &str = "docs/guides/migrating.md";
const GITOPS: &str = "docs/guides/gitops.md";
const GUIDES: [&str; 5] = [COST_TAGS, SCALE_FROM_ZERO, PRIORITIES, MIGRATING, GITOPS];

fn add_groups(it: &Sandbox, groups: Value) {
    for mut group in groups.as_array().unwrap().clone() {
        group["asgName"] = json!(format!("eks-{}-5ec3", group["name"].as_str().unwrap()));
        it.aws.put_group(group);
    }
}

/// A cluster in which Cluster Autoscaler runs, and pods can be created.
fn with_an_autoscaler() -> Sandbox {
    let it = Sandbox::start();
    it.kube.allow_pods();
    let labels = json!({"app": "cluster-autoscaler"});
    let container = json!({
        "name": "autoscaler",
        "image": "cluster-autoscaler:v1.31.5",
        "command": ["./cluster-autoscaler", "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled"],
    });
    let deployment = json!({
        "metadata": {"name": "cluster-autoscaler", "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    let deployments = "/apis/apps/v1/namespaces/kube-system/deployments";
    it.kube.send("POST", deployments, &deployment);
    it.kube.send(
        "PATCH",
        &format!("{deployments}/cluster-autoscaler/status"),
        &json!({"status": {"replicas": 1, "readyReplicas": 1}}),
    );
    it
}

#[test]
fn the_readme() {
    let it = with_an_autoscaler();
    add_groups(
        &it,
        json!([
            {"name": "web", "tags": {"CostCenter": "4001"}},
            {
                "name": "gpu",
                "instanceTypes": ["g5.xlarge"],
                "tags": {"CostCenter": "4002"},
                "labels": {"k8s.amazonaws.com/accelerator": "a10g"},
                "asgTags": {format!("{TEMPLATE}/resources/nvidia.com/gpu"): ["0", false]},
            },
        ]),
    );
    let mut page = Walkthrough::of(README, &it);
    page.follow_until("Why is my pod pending?");

    // Another test runs the block that installs the chart.
    let _controller = it.controller();
    page.run("kubectl apply -f policy.yaml");
    let limits = json!({"limits": {"nvidia.com/gpu": 1}});
    let spec = json!({"containers": [{"name": "train", "image": "none", "resources": limits}]});
    it.kube.add_pod("train-0", spec);
    it.kube.mark_long_unschedulable("default", "train-0");
    page.follow_to_the_end();

    wait_until("the same answer on the pod", || {
        let described = page.run("kubectl describe pod train-0");
        described.contains("NoNodeGroup") && described.contains("each g5.xlarge has 1")
    });
    let remedy = "{selector: {}, existingTags: Keep, autoscaler: {nodeTemplate: {prune: true}}}";
    it.kube.apply("scale-from-zero", remedy);
    it.kube.wait_for_reason("scale-from-zero", "InSync");
    assert_mentions(
        page.run("nodegroup-tagger explain train-0"),
        &["gpu will scale up."],
    );
}

#[test]
fn the_guide_to_cost_tags() {
    let it = Sandbox::shared();
    add_groups(
        &it,
        json!([
            {"name": "web", "tags": {"CostCenter": "4001"}},
            {"name": "batch", "asgTags": {"cost-center": "4002"}},
            {"name": "gpu"},
        ]),
    );
    it.aws.tell("launch-instances", json!({"group": "web"}));
    let _controller = it.controller();
    let mut page = Walkthrough::of(COST_TAGS, &it);
    page.follow_to_the_end();

    wait_for_equal(|| it.aws.value("batch", "cost-center"), None);
    assert_eq!(it.aws.value("batch", "CostCenter"), some("4002"));

    page.run("grep -v removeTags cost.yaml | kubectl apply -f -");
    wait_for_equal(|| it.aws.value("batch", "cost-center"), some("4002"));
}

#[test]
fn the_guide_to_scaling_from_zero() {
    let it = with_an_autoscaler();
    add_groups(
        &it,
        json!([{
            "name": "gpu",
            "instanceTypes": ["g5.xlarge"],
            "diskSize": 100,
            "labels": {"k8s.amazonaws.com/accelerator": "a10g"},
        }]),
    );
    let _controller = it.controller();
    let mut page = Walkthrough::of(SCALE_FROM_ZERO, &it);
    page.follow_until("After the group has run a node");

    let mut first_node = node("i-1", "gpu", 0);
    let labels = &mut first_node["metadata"]["labels"];
    labels["node.kubernetes.io/instance-type"] = json!("g5.xlarge");
    labels["nvidia.com/gpu.family"] = json!("ampere");
    it.aws
        .put_group(json!({"name": "gpu", "instanceIds": ["i-1"]}));
    it.kube.send("POST", Kubernetes::NODES, &first_node);
    wait_until("the node to be learned from", || {
        it.kube.state("gpu").unwrap_or_default()["spec"]["learned"].is_object()
    });
    it.kube.delete(Kubernetes::NODES);
    it.aws.put_group(json!({"name": "gpu", "instanceIds": []}));
    it.kube.refresh("scale-from-zero");
    it.kube.add_unschedulable_pod(
        "render-0",
        json!({"nodeSelector": {"nvidia.com/gpu.family": "ampere"}}),
    );
    page.follow_to_the_end();
}

#[test]
fn the_guide_to_priorities_and_balancing() {
    let it = Sandbox::shared();
    add_groups(
        &it,
        json!([
            {"name": "spot", "capacityType": "SPOT"},
            {"name": "web-a", "zones": ["us-east-1a"], "instanceIds": ["i-1"]},
            {"name": "web-b", "zones": ["us-east-1b"]},
        ]),
    );
    it.kube
        .send("POST", Kubernetes::NODES, &node("i-1", "web-a", 0));
    let _controller = it.controller();
    let mut page = Walkthrough::of(PRIORITIES, &it);
    page.follow_to_the_end();

    // The guide also says what to do if a wider policy has already written what it learned.
    let memory_of = |group| it.aws.value(group, &format!("{TEMPLATE}/resources/memory"));
    it.kube
        .apply("wider", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    wait_until("the learned amount", || memory_of("web-a").is_some());
    page.run("kubectl apply -f web.yaml");
    it.kube.apply(
        "wider",
        "{selector: {excludeNames: ['web-*']}, autoscaler: {nodeTemplate: {}}}",
    );
    page.run("kubectl annotate ngtp wider nodegroup-tagger.dev/release-retained=true");
    let resource_tags = |group| {
        let mut tags = it.aws.tags(group);
        tags.retain(|key, _| key.contains("/resources/"));
        tags
    };
    wait_until("only the estimated disk, on both groups", || {
        let tags = resource_tags("web-a");
        tags.len() == 1 && tags == resource_tags("web-b")
    });
}

#[test]
fn the_guide_to_moving_from_another_tool() {
    let it = Sandbox::shared();
    let tags = json!({"CostCenter": "4001", "Team": "storefront", "Environment": "prod"});
    let from_terraform = json!({"CostCenter": "4001", "Team": "web"});
    add_groups(
        &it,
        json!([{"name": "web", "tags": tags, "asgTags": from_terraform}]),
    );
    let _controller = it.controller();
    let mut page = Walkthrough::of(MIGRATING, &it);
    page.follow_to_the_end();
    assert_eq!(it.aws.value("web", "Team"), some("web"));
    assert_eq!(it.aws.value("web", "Environment"), some("prod"));

    page.run("grep -v existingTags tags.yaml | kubectl apply -f -");
    wait_for_equal(|| it.aws.value("web", "Team"), some("storefront"));
}

#[test]
fn the_guide_to_gitops() {
    let it = Sandbox::shared();
    for name in ["api", "batch", "gpu", "spot", "web"] {
        add_groups(
            &it,
            json!([{"name": name, "asgTags": {"CostCenter": "4001"}}]),
        );
    }
    let _controller = it.launch().set("MAX_CHANGED_GROUPS", "3").start();
    Walkthrough::of(GITOPS, &it).follow_to_the_end();
    assert_eq!(it.aws.value("web", "CostCenter"), some("4711"));
}

#[test]
fn the_pages_that_show_output_are_exactly_those_that_are_followed_here() {
    for page in pages() {
        let is_followed = page.path == README || GUIDES.contains(&page.path.as_str());
        assert_eq!(
            page.text.contains("```console"),
            is_followed,
            "{}",
            page.path
        );
        if is_followed {
            let languages = page.text.split("```").skip(1).step_by(2);
            for language in languages.map(|block| block.lines().next().unwrap()) {
                let is_checked = ["console", "sh", "yaml", "hcl"].contains(&language);
                assert!(is_checked, "{} has output that no test checks", page.path);
            }
        }
    }
}

#[test]
fn the_readme_the_concepts_and_any_one_guide_have_under_2500_words() {
    let pages = pages();
    let words = |path: &str| {
        let page = pages.iter().find(|page| page.path == path).unwrap();
        page.text.split_whitespace().count()
    };
    for guide in GUIDES {
        let total = words(README) + words("docs/concepts.md") + words(guide);
        assert!(total < 2500, "with {guide}, they have {total} words");
    }
}
