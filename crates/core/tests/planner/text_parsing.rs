//! Properties of the code that parses text from users.

use nodegroup_tagger_core::{
    api::limits,
    inventory::{
        Amount, AsgId, PriorityLines,
        keys::{self, TemplateTagKind},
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

/// The same cases on every run. `PROPTEST_CASES` asks for another number of them.
pub fn seeded(default_cases: u32) -> Config {
    let cases = match std::env::var("PROPTEST_CASES") {
        Ok(number) => number.parse().unwrap(),
        Err(_) => default_cases,
    };
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).unwrap().is_match(text)
}

fn glob_as_pattern(glob: &str) -> String {
    let mut pattern = String::new();
    for character in glob.chars() {
        match character {
            '*' => pattern += ".*",
            '?' => pattern += ".",
            other => pattern += &regex::escape(&other.to_string()),
        }
    }
    format!("^{pattern}$")
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_glob_agrees_with_the_regular_expression_that_it_stands_for(
        glob in r"[ab.é\[\\*?]{0,7}",
        name in r"[ab.é\[\\*]{0,6}",
    ) {
        let expected = matches(&glob_as_pattern(&glob), &name);
        prop_assert_eq!(Globs::new(&[glob]).matches(&name), expected);
    }

    #[test]
    fn the_schema_and_the_controller_accept_the_same_placeholders(
        text in r"(\$|\(|\)|\$\(|cluster|nodeGroup|label:|tag:|é|\n){0,8}",
    ) {
        prop_assert_eq!(Text::parse(&text).is_ok(), matches(limits::PLACEHOLDERS_PATTERN, &text));
    }

    #[test]
    fn any_text_can_be_escaped(text in r"(\$|\(|\)|cluster|\PC){0,12}") {
        let escaped = text.replace("$(", "$$(");
        prop_assert_eq!(expand(&format!("$(label:a){escaped}")), format!("A{text}"));
    }

    #[test]
    fn a_key_is_judged_by_its_characters_not_its_bytes(
        character in "[a-zé語🦀]",
        length in 120..136usize,
    ) {
        prop_assert_eq!(keys::refusal(&character.repeat(length), "").is_none(), length <= 128);
        prop_assert_eq!(keys::refusal("k", &character.repeat(2 * length)).is_none(), length <= 128);
    }

    #[test]
    fn a_template_key_gives_its_name_back(name in r"\PC{0,20}") {
        let key = TemplateTagKind::Taint.key(&name);
        prop_assert_eq!(TemplateTagKind::of(&key), Some((TemplateTagKind::Taint, &*name)));
    }

    #[test]
    fn quantities_that_are_equal_parse_equal(n in 0..1_000_000u64) {
        let pairs = [
            (format!("{n}Gi"), format!("{}Ki", n << 20)),
            (format!("{n}.5k"), format!("{n}500000m")),
            (format!("{n}e3"), format!("{n}k")),
        ];
        for (one, other) in pairs {
            prop_assert_eq!(Amount::parse(&one).unwrap(), Amount::parse(&other).unwrap());
        }
    }

    #[test]
    fn a_formatted_quantity_never_overstates(
        text in r"[0-9]{1,12}(\.[0-9]{1,3})?([KMG]i|[mkMG])?",
        resource in "memory|cpu",
    ) {
        let amount = Amount::parse(&text).unwrap();
        prop_assert!(Amount::parse(&amount.format(&resource)).unwrap() <= amount);
    }

    #[test]
    fn the_schema_and_the_controller_accept_the_same_quantities(
        text in r"[-+]?[0-9.]{0,28}([eE][-+]?[0-9]{0,3}|[KkEém]i?)?",
    ) {
        let by_schema = text.len() <= limits::QUANTITY && matches(limits::QUANTITY_PATTERN, &text);
        prop_assert_eq!(Amount::parse(&text).is_some(), by_schema);
    }

    #[test]
    fn any_node_group_gives_a_valid_state_name(node_group in r"(-|_|\PC){0,80}") {
        let name = AsgId::of_arn("arn").state_name(&node_group);
        let valid_name = "^[a-z0-9][-a-z0-9]{0,62}$";
        prop_assert!(matches(valid_name, &name));
    }

    #[test]
    fn no_text_panics_and_a_clipped_one_fits(text in any::<String>(), most in 3..40usize) {
        let _text = Text::parse(&text);
        let _amount = Amount::parse(&text);
        let _refusal = keys::refusal(&text, &text);
        let _lines = PriorityLines::parse(&text);
        prop_assert!(clip(&text, most).len() <= most);
    }
}

#[test]
fn a_label_value_is_at_most_63_plain_characters() {
    for valid in ["", "a", "A-b_c.9", &"a".repeat(63)] {
        assert!(keys::is_label_value(valid), "{valid}");
    }
    for invalid in ["-a", "a.", "a b", "é", "a\n", &"a".repeat(64)] {
        assert!(!keys::is_label_value(invalid), "{invalid}");
    }
}

/// Quadratic work on these would take hours, and exponential work would never end.
#[test]
fn a_million_awkward_characters_are_got_through() {
    const MANY: usize = 1_000_000;
    assert!(!Globs::new(&["*a".repeat(12) + "b"]).matches(&"a".repeat(MANY)));
    assert_eq!(expand(&"$$(".repeat(MANY)).len(), 2 * MANY);
    let error = Text::parse(&"$(".repeat(MANY)).unwrap_err();
    assert!(error.to_string().len() < 200);
    assert_eq!(Amount::parse(&"9".repeat(MANY)), None);
    assert!(keys::refusal(&"eks".repeat(MANY), "").is_some());
}
