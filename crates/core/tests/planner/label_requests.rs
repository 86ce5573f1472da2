//! Labels that get a tag because a pending pod asks for them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use nodegroup_tagger_core::{
    api::{Effect, Source},
    inventory::{
        Texts,
        pod::{PendingPodIndex, PodNeeds},
    },
    report::Reason,
};

use crate::world::{POLL, TYPE, USUAL, World, key, pod_spec, problem, taint, usual};

const PRODUCT: &str = "…/label/nvidia.com/gpu.product";
const A10G: &str = "nodeSelector: {nvidia.com/gpu.product: A10G}";
const SIZE: [(&str, &str); 3] = [("cpu", "3920m"), ("memory", "14Gi"), ("pods", "58")];

/// Runs a g5.xlarge with 150 labels, which has been Ready for this long.
fn run_gpu_node(world: &mut World, minutes: u64) -> &mut World {
    let mut labels: BTreeMap<_, _> = (0..148)
        .map(|n| (format!("l{n}"), "v".to_owned()))
        .collect();
    labels.insert("nvidia.com/gpu.product".to_owned(), "A10G".to_owned());
    labels.insert(TYPE.to_owned(), "g5.xlarge".to_owned());
    world.with_gpus().node(minutes, SIZE).labels = Texts::default().pairs(&labels);
    world
}

/// An empty group whose last node was that one.
fn gpu_group() -> World {
    let mut world = usual();
    run_gpu_node(&mut world, 60).at_zero();
    world
}

fn selecting(numbers: impl IntoIterator<Item = usize>) -> String {
    let labels: Vec<_> = numbers.into_iter().map(|n| format!("l{n}: v")).collect();
    format!("nodeSelector: {{{}}}", labels.join(", "))
}

fn requiring(terms: &[&str]) -> String {
    let terms: Vec<_> = terms
        .iter()
        .map(|it| format!("{{matchExpressions: [{it}]}}"))
        .collect();
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let terms = terms.join(", ");
    format!("affinity: {{nodeAffinity: {{{required}: {{nodeSelectorTerms: [{terms}]}}}}}}")
}

/// The numbers of the labels `l0`, `l1` and so on that have a tag.
fn tagged(world: &World) -> Vec<usize> {
    (0..148)
        .filter(|n| world.tag(&format!("…/label/l{n}")).is_some())
        .collect()
}

#[test]
fn the_one_label_that_a_pod_selects_gets_a_tag_which_outlasts_the_pod_and_a_restart() {
    let mut world = gpu_group();
    let before = world.asg.tags.len();
    assert_eq!(world.pod(A10G).settle().tag(PRODUCT), Some("A10G"));
    assert_eq!(world.asg.tags.len(), before + 1);
    assert_eq!(world.shown().tags[&key(PRODUCT)].source, Source::Learned);
    assert_eq!(world.without_pods().at_zero().tag(PRODUCT), Some("A10G"));
}

#[test]
fn a_pod_that_the_node_would_not_take_or_that_needs_no_new_label_causes_no_write() {
    let asking = |requests: &str| {
        format!(
            "{}, containers: [{{name: c, resources: {{requests: {{{requests}}}}}}}]",
            selecting(0..10)
        )
    };
    let mut world = gpu_group();
    let calls = world.calls.len();
    for pod in [
        "nodeSelector: {nvidia.com/gpu.product: T4}".to_owned(),
        "nodeSelector: {kubernetes.io/arch: amd64}".to_owned(),
        "nodeSelector: {l1: v, not-on-the-node: v}".to_owned(),
        asking("cpu: '999'"),
        asking("example.com/device: '1'"),
        requiring(&[
            "{key: l1, operator: NotIn, values: [w]}, {key: other, operator: DoesNotExist}",
        ]),
        requiring(&[
            "{key: l1, operator: Exists}",
            "{key: kubernetes.io/os, operator: Exists}",
        ]),
    ] {
        assert_eq!(world.pod(&pod).settle().calls.len(), calls, "{pod}");
    }
}

#[test]
fn a_pod_asks_only_if_it_tolerates_the_nodes_taints() {
    let mut world = gpu_group();
    world.group.taints = vec![taint("gpu", "yes", Effect::NoSchedule)];
    assert_eq!(world.pod(A10G).settle().tag(PRODUCT), None);
    world.pod(&format!(
        "{A10G}, tolerations: [{{key: gpu, operator: Exists}}]"
    ));
    assert_eq!(world.settle().tag(PRODUCT), Some("A10G"));
}

#[test]
fn affinity_asks_for_the_labels_of_one_term_that_the_node_meets_and_gets_the_nodes_value() {
    let mut world = gpu_group();
    world.pod(&requiring(&[
        "{key: l1, operator: Exists}, {key: l2, operator: In, values: [w]}",
        "{key: l3, operator: Exists}, {key: l4, operator: Exists}",
        "{key: nvidia.com/gpu.product, operator: In, values: [T4, A10G]}",
    ]));
    assert_eq!(world.settle().tag(PRODUCT), Some("A10G"));
    assert_eq!(tagged(&world), [0; 0]);
}

#[test]
fn of_thirty_labels_ten_get_tags_and_then_nothing_more_is_written() {
    let mut world = gpu_group();
    for n in 0..30 {
        world.pod(&selecting([n]));
    }
    let calls = world.settle().calls.len();
    assert_eq!(tagged(&world), (0..10).collect::<Vec<_>>());
    world.assert_finding("zero", Reason::NoRoomForLabel, &["\"l10\"", "learn.labels"]);
    assert_eq!(world.reason("zero"), Reason::InSync);

    world.pods.reverse();
    world.run_for(10 * POLL, &mut ());
    assert_eq!(world.calls.len(), calls);
    assert_eq!(world.without_pods().settle().summary("zero").warnings, 0);
}

#[test]
fn the_label_that_was_asked_for_longest_ago_leaves_first() {
    let mut world = gpu_group();
    for n in (0..10).chain([0, 10]) {
        world.without_pods().pod(&selecting([n])).poll().settle();
    }
    assert_eq!(tagged(&world), [0, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
}

#[test]
fn on_a_full_asg_a_request_takes_only_the_slots_of_the_size_and_of_idle_requests() {
    let mut world = gpu_group();
    world.apply("cost", "tags: {Team: ml}").settle();
    let free = 50 - world.asg.tags.len();
    world.with_foreign_tags(free).pod(&selecting(0..5)).settle();
    assert_eq!(tagged(&world), [0, 1, 2]);
    assert_eq!(
        [world.tag("Team"), world.tag("…/resources/cpu")],
        [Some("ml"), None]
    );
    assert_eq!(
        world.findings("zero"),
        ["NoRoomForLabel", "NoRoomForEstimate"]
    );
    let summary = world.summary("zero");
    let message = summary.problems[0].problem.message();
    assert!(
        message.contains("label/l3") && message.contains("label/l4"),
        "{message}"
    );
    assert_eq!(world.reason("zero"), Reason::InSync);

    world.without_pods().pod(&selecting([9])).poll().settle();
    assert_eq!(tagged(&world), [0, 1, 9]);
    assert_eq!(world.summary("zero").warnings, 0);
}

#[test]
fn an_excluded_or_listed_label_or_one_too_long_for_a_tag_takes_no_place_in_the_list() {
    let long = format!("{}.example.com/{}", "a".repeat(30), "b".repeat(60));
    let mut world = World::new();
    world.apply(
        "zero",
        "autoscaler: {nodeTemplate: {exclude: [secret], learn: {labels: [listed]}}}",
    );
    let labels = [("secret", "v"), ("listed", "v"), (long.as_str(), "v")];
    world.node_with(60, labels, []).at_zero();
    world
        .pod(&format!(
            "nodeSelector: {{secret: v, listed: v, {long}: v}}"
        ))
        .settle();
    assert_eq!(world.stored().requested_labels, [""; 0]);
    assert_eq!(world.tag("…/label/secret"), None);
    assert_eq!(world.reason("zero"), Reason::InSync);
}

#[test]
fn a_request_does_not_replace_someone_elses_tag_unless_that_is_pruned() {
    let mut world = usual();
    run_gpu_node(world.tagged(PRODUCT, "T4"), 60).at_zero();
    assert_eq!(world.pod(A10G).settle().tag(PRODUCT), Some("T4"));
    world.apply("zero", "autoscaler: {nodeTemplate: {prune: true}}");
    assert_eq!(world.settle().tag(PRODUCT), Some("A10G"));
}

#[test]
fn in_audit_a_request_is_drift_and_deleting_the_policy_releases_a_requested_tag() {
    let mut world = gpu_group();
    world
        .apply("zero", &format!("mode: Audit, {USUAL}"))
        .pod(A10G)
        .settle();
    assert_eq!(
        (world.tag(PRODUCT), world.summary("zero").drift_count),
        (None, 1)
    );
    world
        .apply("zero", &format!("deletionPolicy: Delete, {USUAL}"))
        .settle();
    assert_eq!(world.tag(PRODUCT), Some("A10G"));
    assert_eq!(world.delete("zero").settle().tag(PRODUCT), None);
}

#[test]
fn a_young_node_that_lacks_a_label_leaves_it_and_an_old_one_or_another_value_does_not() {
    let mut world = gpu_group();
    world.pod(A10G).settle().without_pods();
    assert_eq!(
        world.node_with(3, [], []).at_zero().tag(PRODUCT),
        Some("A10G")
    );
    world.node_with(3, [("nvidia.com/gpu.product", "L4")], []);
    assert_eq!(world.at_zero().tag(PRODUCT), Some("L4"));
    assert_eq!(world.node_with(31, [], []).at_zero().tag(PRODUCT), None);
}

#[test]
fn a_label_is_learned_from_an_old_node_while_a_young_one_still_lacks_it() {
    let mut world = usual();
    run_gpu_node(&mut world, 60).node_with(3, [], []).at_zero();
    assert_eq!(world.pod(A10G).settle().tag(PRODUCT), Some("A10G"));
}

#[test]
fn a_replacement_has_a_similar_groups_hardware_labels_until_its_own_node_has_fully_started() {
    let mut world = World::with_two_groups();
    run_gpu_node(world.apply("zero", USUAL), 60).sites.reverse();
    world.of_types(&["g5.xlarge"]).settle();
    world.sites[1].ailment = crate::world::Ailment::Gone;
    assert_eq!(world.settle().tag(PRODUCT), None);

    world.pod(A10G).pod(&selecting([1])).settle();
    assert_eq!((world.tag(PRODUCT), tagged(&world)), (Some("A10G"), vec![]));
    assert_eq!(world.shown().tags[&key(PRODUCT)].source, Source::Shared);
    world.node(3, SIZE);
    assert_eq!(world.at_zero().tag(PRODUCT), Some("A10G"));
    world.node(31, SIZE);
    assert_eq!(world.at_zero().tag(PRODUCT), None);
}

#[test]
fn a_group_in_one_zone_gets_its_zone_id_from_auto_scaling_or_from_a_node() {
    const ZONE_ID: &str = "…/label/topology.k8s.aws/zone-id";
    let pod = "nodeSelector: {topology.k8s.aws/zone-id: euw1-az2}";
    let mut told = usual();
    told.asg.zone_ids = vec!["euw1-az2".to_owned()];
    let mut learned = usual();
    let zone = [
        ("topology.kubernetes.io/zone", "eu-west-1a"),
        ("topology.k8s.aws/zone-id", "euw1-az2"),
    ];
    learned.node_with(5, zone, []);
    for mut world in [told, learned] {
        assert_eq!(world.at_zero().tag(ZONE_ID), None);
        assert_eq!(world.pod(pod).settle().tag(ZONE_ID), Some("euw1-az2"));
        world.asg.zones.push("eu-west-1b".to_owned());
        assert_eq!(world.settle().tag(ZONE_ID), None);
    }
}

#[test]
fn gpu_present_is_expected_from_kubelet_1_35_and_stays_while_the_type_cannot_be_read() {
    const PRESENT: &str = "…/label/nvidia.com/gpu.present";
    let mut world = usual();
    world.of_types(&["g5.xlarge"]).group.minor = Some(34);
    world.pod("nodeSelector: {nvidia.com/gpu.present: 'true'}");
    assert_eq!(world.settle().tag(PRESENT), None);
    world.group.minor = Some(35);
    assert_eq!(world.settle().tag(PRESENT), Some("true"));
    world.instance_types_problem = Some(problem(Reason::AccessDenied));
    assert_eq!(world.settle().tag(PRESENT), Some("true"));
    world.instance_types_problem = None;
    assert_eq!(world.node_with(31, [], []).at_zero().tag(PRESENT), None);
}

#[test]
fn while_pods_may_not_be_read_the_policy_is_ready_and_no_tag_is_lost() {
    let mut world = gpu_group();
    world.pod(A10G).settle().pods_problem = Some(problem(Reason::MissingPermission));
    assert_eq!(world.at_zero().tag(PRODUCT), Some("A10G"));
    world.assert_finding("zero", Reason::MissingPermission, &[]);
    assert_eq!(world.reason("zero"), Reason::InSync);
}

#[test]
fn a_request_is_served_within_seconds_and_a_pod_that_asks_for_nothing_costs_no_read() {
    let mut world = gpu_group();
    world.run_for(Duration::from_secs(8), &mut ());
    let reads = world.reads;
    world.pod("nodeSelector: {nvidia.com/gpu.product: T4}");
    assert_eq!(world.run_for(Duration::from_secs(1), &mut ()).reads, reads);
    world.pod(A10G).run_for(Duration::from_secs(3), &mut ());
    assert_eq!((world.tag(PRODUCT), world.reads), (Some("A10G"), reads + 1));
}

#[test]
fn pods_that_keep_asking_for_other_labels_cause_one_change_and_few_reads_in_a_poll() {
    const POLLS: usize = 20;
    let mut world = gpu_group();
    let (calls, reads) = (world.calls.len(), world.reads);
    for second in 0..POLLS * 30 {
        let first = second * 7 % 138;
        world.without_pods().pod(&selecting(first..first + 10));
        world.run_for(Duration::from_secs(1), &mut ());
        assert!(tagged(&world).len() <= 10);
    }
    // A change is one call to delete tags and one to write others.
    let calls = world.calls.len() - calls;
    assert!((POLLS..=2 * POLLS).contains(&calls), "{calls}");
    assert!(world.reads - reads <= 3 * POLLS, "{}", world.reads - reads);
}

#[test]
fn the_index_keeps_each_kind_once_and_no_pod_that_is_huge_or_needs_no_label() {
    let needs = |members: &str| PodNeeds::of(&pod_spec(members));
    let mut index = PendingPodIndex::default();
    assert!(index.put("a".to_owned(), needs(A10G)).is_some());
    assert!(index.put("b".to_owned(), needs(A10G)).is_none());
    assert!(
        index
            .put("huge".to_owned(), needs(&selecting(0..1000)))
            .is_none()
    );
    assert!(index.put("plain".to_owned(), needs("")).is_none());
    index.remove("a");
    assert_eq!(index.kinds(), [Arc::new(needs(A10G))]);
    index.retain(|uid| uid != "b");
    assert_eq!(index.kinds(), []);
}
