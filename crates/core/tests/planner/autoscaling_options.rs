//! Cluster Autoscaler's per-group options.

use nodegroup_tagger_core::{autoscaler::options::ignored_option, report::Reason};

use crate::world::{World, key};

#[test]
fn an_option_is_bad_if_go_would_not_parse_it_or_its_name_is_unknown() {
    for (name, good, bad) in [
        ("scaledownutilizationthreshold", "0.5", "50%"),
        ("scaledownunneededtime", "1h30m", "10"),
        ("scaledownunreadytime", "0", "1d"),
        ("ignoredaemonsetsutilization", "True", "yes"),
    ] {
        let key = key(&format!("…/autoscaling-options/{name}"));
        assert_eq!(
            [good, bad].map(|value| ignored_option(&key, Some(value)).is_some()),
            [false, true],
            "{name}"
        );
    }
    let (mut world, misspelt) = (
        World::new(),
        key("…/autoscaling-options/scaleDownUnneededTime"),
    );
    world
        .apply("p", &format!("groupOnlyTags: {{{misspelt}: 10m}}"))
        .settle();
    world.assert_finding("p", Reason::BadOption, &["scaledownunneededtime"]);
    assert_eq!(world.reason("p"), Reason::InSync);
}
