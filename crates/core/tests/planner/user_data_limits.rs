//! No user data can take much time or memory from the controller.
//!
//! The tests that need a limit run again in a child process, which the kernel ends if it uses too
//! much CPU or memory. So a busy machine cannot fail them.

use std::{env, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use nodegroup_tagger_core::inventory::{UserData, short_hash};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::TestRunner,
};

use crate::{
    text_parsing::seeded,
    user_data::{BASE64_NODE_CONFIG, NODE_CONFIG, bottlerocket, gzip, merged_parts, mime},
    world::{map, node_config},
};

const IN_CHILD: &str = "NODEGROUP_TAGGER_TEST_IS_CAPPED";
/// This is 16 MiB for the reader, and 8 MiB for the test's own stack and texts.
const MEMORY_KIB: u32 = 24 << 10;

/// `name` is the calling test's. The seconds allow for a build without optimisation.
fn run_capped(name: &str, cpu_seconds: u32, test: fn()) {
    if env::var_os(IN_CHILD).is_some() {
        return test();
    }
    let script =
        format!("ulimit -c 0 && ulimit -t {cpu_seconds} && ulimit -d {MEMORY_KIB} && exec \"$@\"");
    let child = Command::new("sh")
        .args(["-c", &script, "sh"])
        .arg(env::current_exe().unwrap())
        .args([
            "--exact",
            &format!("user_data_limits::{name}"),
            "--nocapture",
        ])
        .env(IN_CHILD, "1")
        // Printing a backtrace needs more memory than the child has.
        .env("RUST_BACKTRACE", "0")
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&child.stdout);
    let stderr = String::from_utf8_lossy(&child.stderr);
    assert!(
        child.status.success() && stdout.contains("1 passed"),
        "the child ended with {}:\n{stdout}{stderr}",
        child.status
    );
}

/// Also checks that the hash is the inflated text's, as in every release.
fn assert_not_understood(what: &str, text: &str) {
    println!("{what}");
    let packed = gzip(text.as_bytes());
    assert!(packed.len() <= 16 << 10, "EC2 would refuse it");
    assert!(text.len() <= 1 << 20, "its size alone rules it out");
    let data = UserData::parse(&packed);
    assert!(data.is_opaque && data.labels.is_empty(), "{what}");
    assert_eq!(data.hash, Some(short_hash(text)), "{what}");
}

fn repeated_parts(headers: &str, body: &str, count: usize) -> String {
    mime(&vec![(headers, body); count])
}

fn labelled(more_spec: &str) -> String {
    node_config(&format!(
        "kubelet: {{flags: [--node-labels=a=1]}}, {more_spec}"
    ))
}

/// Each level is a list of nine aliases to the level before.
fn aliases_of_aliases(levels: usize) -> String {
    let mut spec = "a0: &a0 [x]".to_owned();
    for level in 1..=levels {
        let aliases = format!("*a{},", level - 1).repeat(9);
        spec += &format!(", a{level}: &a{level} [{aliases}]");
    }
    labelled(&spec)
}

#[test]
fn mime_that_multiplies_the_work_is_not_understood() {
    run_capped("mime_that_multiplies_the_work_is_not_understood", 5, || {
        let unclosed = repeated_parts("multipart/mixed; boundary=x", "", 20_000);
        assert_not_understood("unclosed multiparts", &unclosed);

        let nested = "Content-Type: multipart/mixed; boundary=x\n\n--x\n".repeat(20_000);
        assert_not_understood("nested multiparts", &nested);

        let messages = "Content-Type: message/rfc822\n\n".repeat(30_000);
        let messages = mime(&[("message/rfc822", &messages)]);
        assert_not_understood("nested messages", &messages);

        let headers = NODE_CONFIG.to_owned() + &"\na:".repeat(300_000);
        assert_not_understood("many headers", &mime(&[(&headers, &labelled(""))]));

        let header = NODE_CONFIG.to_owned() + &"; a*1=b".repeat(140_000);
        assert_not_understood("one long header", &mime(&[(&header, &labelled(""))]));

        let dashes = "-".repeat(400_000);
        let long = format!("Content-Type: multipart/mixed; boundary={dashes}x\n\n{dashes}");
        assert_not_understood("a long boundary", &long);
    });
}

#[test]
fn yaml_that_multiplies_the_work_is_not_understood() {
    run_capped("yaml_that_multiplies_the_work_is_not_understood", 5, || {
        let parts = repeated_parts(NODE_CONFIG, &aliases_of_aliases(2), 3_800);
        assert_not_understood("many parts with aliases", &parts);

        let parts = repeated_parts(NODE_CONFIG, &aliases_of_aliases(3), 90);
        assert_not_understood("parts that each fit the budget", &parts);

        let parts = repeated_parts(NODE_CONFIG, &(aliases_of_aliases(3) + "["), 90);
        assert_not_understood("parts that are malformed at their end", &parts);

        let string = format!("a: &a {}, b: [{}]", "x".repeat(900_000), "*a,".repeat(75));
        assert_not_understood("a large string with aliases", &labelled(&string));

        let keys = format!("a: {}x{}", "{".repeat(25), "}".repeat(25));
        assert_not_understood("maps as keys", &labelled(&keys));

        let maps = format!("a: [{}]", "{a: 1},".repeat(140_000));
        assert_not_understood("many maps", &labelled(&maps));

        let documents = labelled("") + &"---\n".repeat(250_000);
        assert_not_understood("many documents", &documents);

        let flags = format!(
            "kubelet: {{flags: ['--node-labels={}']}}",
            "a=1,".repeat(250_000)
        );
        assert_not_understood("many labels", &node_config(&flags));

        assert_not_understood("deep lists", &"- ".repeat(500_000));
    });
}

#[test]
fn toml_that_multiplies_the_work_is_not_understood() {
    run_capped("toml_that_multiplies_the_work_is_not_understood", 5, || {
        let level = format!("{}a = {{", "a.".repeat(60));
        let deep = format!("{}{}{}", bottlerocket(), level.repeat(75), "}".repeat(75));
        assert_not_understood("dotted keys in inline tables", &deep);

        let tables = format!("{}a = [{}]", bottlerocket(), "{a.a=1},".repeat(120_000));
        assert_not_understood("many tables", &tables);

        assert_not_understood("many lines", &(bottlerocket() + &"\n".repeat(1_000_000)));
    });
}

#[test]
fn gzip_in_parts_shares_the_budget_of_the_whole() {
    run_capped("gzip_in_parts_shares_the_budget_of_the_whole", 5, || {
        let padded = format!("{}#{}", labelled(""), " ".repeat(400_000));
        let part = STANDARD.encode(gzip(padded.as_bytes()));
        let two = repeated_parts(BASE64_NODE_CONFIG, &part, 2);
        assert!(!UserData::parse(two.as_bytes()).is_opaque);
        assert_not_understood("three parts", &repeated_parts(BASE64_NODE_CONFIG, &part, 3));

        let members = [gzip(labelled("").as_bytes()), gzip(b"").repeat(30_000)].concat();
        let part = mime(&[(BASE64_NODE_CONFIG, &STANDARD.encode(members))]);
        assert_not_understood("many empty gzip members", &part);
    });
}

#[test]
fn large_user_data_of_the_kind_that_people_write_is_still_read() {
    let certificate = format!(
        "cluster: {{certificateAuthority: {}}}",
        "QUJD".repeat(50_000)
    );
    let mirrors = format!(
        "mirrors: [{}]",
        "{host: example.com, port: 443},".repeat(500)
    );
    let parts = mime(&[
        (NODE_CONFIG, &labelled(&certificate)),
        (NODE_CONFIG, &labelled(&mirrors)),
    ]);
    let mut toml = bottlerocket() + "[settings.kernel.sysctl]\n";
    for index in 0..1_000 {
        toml += &format!("# Setting number {index}.\n\"net.ipv4.conf.eth{index}\" = \"1\"\n");
    }
    for text in [parts, toml] {
        let data = UserData::parse(&gzip(text.as_bytes()));
        assert!(!data.is_opaque);
        assert_eq!(data.labels["a"], "1");
    }

    let script = "echo --- one of many steps ---\n".repeat(30_000);
    let parts = mime(&[
        ("text/x-shellscript", &script),
        (NODE_CONFIG, &labelled("")),
    ]);
    let data = UserData::parse(&gzip(parts.as_bytes()));
    assert_eq!(data.labels, map([("a", "1")]));
}

/// Pieces of each format that open, close or refer to something.
const FRAGMENTS: [&str; 22] = [
    "--//\nContent-Type: multipart/mixed; boundary=x\n\n",
    "--//\nContent-Type: application/node.eks.aws\n\nkind: NodeConfig\n",
    "Content-Type: message/rfc822\n\n",
    "--//\n\n",
    "a: b\n",
    "; a*1=b",
    "---\n",
    "- ",
    "? ",
    "{",
    "[",
    "[],",
    "{a: 1},",
    "&a ",
    "*a,",
    "<<: *a\n",
    "a.",
    "a.a.a = {",
    "[[a]]\n",
    "a=1,",
    "\n",
    "\u{feff}é\"",
];

#[derive(Debug)]
struct Insertion {
    line: Index,
    /// Where in the line the fragments go. `None` is its start.
    column: Option<Index>,
    fragment: &'static str,
    /// The fragment is repeated until it fills two to the power of this many bytes.
    size_exponent: u32,
}

fn insertions() -> impl Strategy<Value = Insertion> {
    let parts = (
        any::<Index>(),
        any::<Option<Index>>(),
        select(&FRAGMENTS),
        0..20u32,
    );
    parts.prop_map(|(line, column, fragment, size_exponent)| Insertion {
        line,
        column,
        fragment,
        size_exponent,
    })
}

fn mutate(text: &str, insertions: &[Insertion]) -> String {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    for insertion in insertions {
        let line = insertion.line.get_mut(&mut lines);
        let column = insertion.column.map_or(0, |it| it.index(line.len()));
        let count = (1_usize << insertion.size_exponent).div_ceil(insertion.fragment.len());
        let fragments = insertion.fragment.repeat(count);
        line.insert_str(line.floor_char_boundary(column), &fragments);
    }
    lines.concat()
}

#[test]
fn fuzzed_user_data_stays_within_the_limits() {
    run_capped("fuzzed_user_data_stays_within_the_limits", 30, || {
        let samples = vec![merged_parts(), bottlerocket(), labelled("a: &a {b: [c]}")];
        let cases = (select(samples), vec(insertions(), 1..3));
        let outcome = TestRunner::new(seeded(400)).run(&cases, |(sample, insertions)| {
            // The last line of the output names the case that a limit ended.
            println!("{insertions:?}");
            let text = mutate(&sample, &insertions);
            prop_assert_eq!(
                UserData::parse(text.as_bytes()).hash,
                Some(short_hash(&text))
            );
            Ok(())
        });
        outcome.unwrap();
    });
}
