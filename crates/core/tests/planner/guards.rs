//! Findings that catch a slip.

use nodegroup_tagger_core::{autoscaler::options::ignored_option, inventory::Cluster, report::Reason};

use crate::world::{World, key};

#[test]
fn only_an_eks_issuer_with_another_id_is_another_cluster() {
    let issuer = Some("https://oidc.eks.eu-west-1.amazonaws.com/id/A".to_owned());
    let cluster = Cluster { name: String::new(), arn: String::new(), issuer };
    for (issuer, is_other) in [
        ("https://oidc.eks.eu-west-1.amazonaws.com/id/A", false),
        ("https://oidc-eks.eu-west-1.api.aws/id/A", false),
        ("https://oidc.eks.cn-north-1.amazonaws.com.cn/id/B", true),
        ("https://kubernetes.default.svc", false),
        ("https://example.com/id/B", false),
    ] {
        assert_eq!(cluster.is_other_than(issuer), is_other, "{issuer}");
        assert!(!Cluster { issuer: None, ..cluster.clone() }.is_other_than(issuer));
    }
}

#[test]
fn retained_tags_are_released_only_while_the_annotated_policy_enforces() {
    let mut world = World::new();
    let narrow = "selector: {names: [other]}, tags: {A: ours, B: ours}";
    world.tagged("A", "theirs").apply("p", "tags: {A: ours, B: ours}").settle().apply("p", narrow).settle();
    world.assert_finding("p", Reason::Retained, &["\"A\", \"B\"", "release-retained=true"]);
    for (mode, expected) in [("Audit", [Some("ours"), Some("ours")]), ("Enforce", [Some("theirs"), None])] {
        world.apply("p", &format!("mode: {mode}, {narrow}"));
        world.policies.0.get_mut("p").unwrap().edition.releases_retained = true;
        world.settle();
        assert_eq!([world.tag("A"), world.tag("B")], expected);
    }
    assert_eq!(world.findings("p"), [""; 0]);
}

#[test]
fn an_option_is_bad_if_go_would_not_parse_it_or_its_name_is_unknown() {
    for (name, good, bad) in [
        ("scaledownutilizationthreshold", "0.5", "50%"),
        ("scaledownunneededtime", "1h30m", "10"),
        ("scaledownunreadytime", "0", "1d"),
        ("ignoredaemonsetsutilization", "True", "yes"),
    ] {
        let key = key(&format!("…/autoscaling-options/{name}"));
        assert_eq!([good, bad].map(|value| ignored_option(&key, Some(value)).is_some()), [false, true], "{name}");
    }
    let (mut world, misspelt) = (World::new(), key("…/autoscaling-options/scaleDownUnneededTime"));
    world.apply("p", &format!("groupOnlyTags: {{{misspelt}: 10m}}")).settle();
    world.assert_finding("p", Reason::BadOption, &["scaledownunneededtime"]);
    assert_eq!(world.verdict("p"), Reason::InSync);
}
