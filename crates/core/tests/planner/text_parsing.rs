//! Properties of all that parses users' text.

use nodegroup_tagger_core::{
    api::limits,
    inventory::{
        Amount, AsgId, PriorityLines,
        keys::{self, Facet},
    },
    policy::{Globs, Text},
    report::clip,
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use regex::Regex;

use crate::world::{World, map};

fn expand(text: &str) -> String {
    let mut group = World::new().group.clone();
    group.labels = map([("a", "A")]);
    Text::parse(text).unwrap().expand("prod", &group).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_glob_agrees_with_the_regular_expression_that_it_stands_for(glob in r"[ab.é\[\\*?]{0,7}", name in r"[ab.é\[\\*]{0,6}") {
        let pattern = regex::escape(&glob).replace(r"\\", r"\x5c").replace(r"\*", ".*").replace(r"\?", ".");
        prop_assert_eq!(Globs::new(&[glob]).matches(&name), Regex::new(&format!("^{pattern}$")).unwrap().is_match(&name));
    }

    #[test]
    fn the_schema_and_the_controller_accept_the_same_placeholders(text in r"(\$|\(|\)|\$\(|cluster|nodeGroup|label:|tag:|é|\n){0,8}") {
        prop_assert_eq!(Text::parse(&text).is_ok(), Regex::new(limits::PLACEHOLDERS_PATTERN).unwrap().is_match(&text));
    }

    #[test]
    fn any_text_can_be_escaped(text in r"(\$|\(|\)|cluster|\PC){0,12}") {
        prop_assert_eq!(expand(&format!("$(label:a){}", text.replace("$(", "$$("))), format!("A{text}"));
    }

    #[test]
    fn a_key_is_judged_by_its_characters_not_its_bytes(character in "[a-zé語🦀]", length in 120..136usize) {
        prop_assert_eq!(keys::refusal(&character.repeat(length), "").is_none(), length <= 128);
        prop_assert_eq!(keys::refusal("k", &character.repeat(2 * length)).is_none(), length <= 128);
    }

    #[test]
    fn a_template_key_gives_its_name_back(name in r"\PC{0,20}") {
        let key = Facet::Taint.key(&name);
        prop_assert_eq!(Facet::of(&key), Some((Facet::Taint, &*name)));
    }

    #[test]
    fn quantities_that_are_equal_parse_equal(n in 0..1_000_000u64) {
        for (one, other) in [(format!("{n}Gi"), format!("{}Ki", n << 20)), (format!("{n}.5k"), format!("{n}500000m")), (format!("{n}e3"), format!("{n}k"))] {
            prop_assert_eq!(Amount::parse(&one).unwrap(), Amount::parse(&other).unwrap());
        }
    }

    #[test]
    fn a_formatted_quantity_never_overstates(text in r"[0-9]{1,12}(\.[0-9]{1,3})?([KMG]i|[mkMG])?", resource in "memory|cpu") {
        let amount = Amount::parse(&text).unwrap();
        prop_assert!(Amount::parse(&amount.format(&resource)).unwrap() <= amount);
    }

    #[test]
    fn the_schema_and_the_controller_accept_the_same_quantities(text in r"[-+]?[0-9.]{0,28}([eE][-+]?[0-9]{0,3}|[KkEém]i?)?") {
        let by_schema = text.len() <= limits::QUANTITY && Regex::new(limits::QUANTITY_PATTERN).unwrap().is_match(&text);
        prop_assert_eq!(Amount::parse(&text).is_some(), by_schema);
    }

    #[test]
    fn any_node_group_gives_a_valid_state_name(node_group in r"(-|_|\PC){0,80}") {
        let valid = Regex::new("^[a-z0-9][-a-z0-9]{0,62}$").unwrap();
        prop_assert!(valid.is_match(&AsgId::of_arn("arn").state_name(&node_group)));
    }

    #[test]
    fn no_text_panics_and_a_clipped_one_fits(text in any::<String>(), most in 3..40usize) {
        let _ = (Text::parse(&text), Amount::parse(&text), keys::refusal(&text, &text), PriorityLines::parse(&text));
        prop_assert!(clip(&text, most).len() <= most);
    }
}

/// Quadratic work on these would take hours, and exponential work for ever.
#[test]
fn a_million_awkward_characters_are_got_through() {
    const MANY: usize = 1_000_000;
    assert!(!Globs::new(&["*a".repeat(12) + "b"]).matches(&"a".repeat(MANY)));
    assert_eq!(expand(&"$$(".repeat(MANY)).len(), 2 * MANY);
    assert!(
        Text::parse(&"$(".repeat(MANY))
            .unwrap_err()
            .to_string()
            .len()
            < 200
    );
    assert_eq!(Amount::parse(&"9".repeat(MANY)), None);
    assert!(keys::refusal(&"eks".repeat(MANY), "").is_some());
}
