//! The annotation that releases what a `Retain` policy left behind.

use nodegroup_tagger_core::report::Reason;

use crate::world::World;

#[test]
fn retained_tags_are_released_only_while_the_annotated_policy_enforces() {
    let mut world = World::new();
    let narrow = "selector: {names: [other]}, tags: {A: ours, B: ours}";
    world
        .tagged("A", "theirs")
        .apply("p", "tags: {A: ours, B: ours}")
        .settle()
        .apply("p", narrow)
        .settle();
    world.assert_finding(
        "p",
        Reason::Retained,
        &["\"A\", \"B\"", "release-retained=true"],
    );
    for (mode, expected) in [
        ("Audit", [Some("ours"), Some("ours")]),
        ("Enforce", [Some("theirs"), None]),
    ] {
        world.apply("p", &format!("mode: {mode}, {narrow}"));
        world.release_retained("p", true).settle();
        assert_eq!([world.tag("A"), world.tag("B")], expected);
    }
    assert_eq!(world.findings("p"), [""; 0]);
}
