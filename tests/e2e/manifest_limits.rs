//! No file can make a command take much time or memory, and large ordinary files are still read.
//!
//! The kernel ends a command that uses too much CPU or memory, so a busy machine fails no test.

use std::{fs, path::Path};

use sandbox::{Sandbox, binary};

use crate::{assert_mentions, plan_input::POLICY};

const MEMORY_KIB: u32 = 160 << 10;
/// This allows for a build without optimisation.
const CPU_SECONDS: u32 = 10;

const VALIDATE: &[&str] = &["validate"];
const EXPLAIN: &[&str] = &["explain", "--cluster-name=prod", "--no-cluster"];
/// It is given after the file under test, so that `explain` ends before it calls AWS.
const ABSENT_FILE: &str = "absent.yaml";

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels
    app: web
spec:
  template:
    metadata:
      labels: *labels
    spec:
      nodeSelector: {tier: web}
      containers:
      - name: web
        args: [serve, --port=80]
        resources:
          requests: {cpu: 1, memory: 1Gi}
";

/// Returns all that the command printed. Fails if it panicked or if a limit ended it.
#[track_caller]
fn run_capped(sandbox: &Sandbox, command: &[&str], path: &Path, cpu_seconds: u32) -> String {
    let script =
        format!("ulimit -c 0 && ulimit -t {cpu_seconds} && ulimit -d {MEMORY_KIB} && exec \"$@\"");
    let output = sandbox
        .command("/bin/sh")
        // Each thread's stack counts as memory, and there is one thread for each core by default.
        .env("TOKIO_WORKER_THREADS", "1")
        .args(["-c", &script, "sh"])
        .arg(binary())
        .args(command)
        .arg("-f")
        .arg(path)
        .args(["-f", ABSENT_FILE])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.code() == Some(2),
        "{command:?} ended with {}: {printed:.2000}",
        output.status
    );
    printed
}

#[track_caller]
fn assert_both_readers_refuse(sandbox: &Sandbox, text: &str, cause: &str) {
    let file = sandbox.file(text);
    for command in [VALIDATE, EXPLAIN] {
        assert_mentions(run_capped(sandbox, command, &file, CPU_SECONDS), &[cause]);
    }
}

#[test]
fn a_small_file_that_would_grow_is_refused_with_the_cause() {
    let sandbox = Sandbox::shared();
    let keys = format!("{}a{}", "{? ".repeat(40), " : b}".repeat(40));
    assert_both_readers_refuse(&sandbox, &keys, "a map or a list is used as a key");

    assert_both_readers_refuse(&sandbox, &"- ".repeat(1_000), "nested more than 128 deep");

    let mut chain = "a0: &a0 x\n".to_owned();
    for level in 1..20 {
        let (opening, closing) = ("[".repeat(100), "]".repeat(100));
        chain += &format!("a{level}: &a{level} {opening}*a{}{closing}\n", level - 1);
    }
    assert_both_readers_refuse(&sandbox, &chain, "nested more than 128 deep");

    let document = format!(
        "---\nkind: Other\na: &a [{}]\nb: [{}]\n",
        "x,".repeat(300),
        "*a,".repeat(300)
    );
    assert_both_readers_refuse(
        &sandbox,
        &document.repeat(1_000),
        "aliases repeat more than",
    );
}

#[test]
fn one_huge_object_is_refused_with_the_cause() {
    let sandbox = Sandbox::shared();
    let list = format!("[{}]", "0,".repeat(7_000_000));
    let cause = "one object is too large";
    assert_both_readers_refuse(&sandbox, &list, cause);
    assert_both_readers_refuse(&sandbox, &format!("kind: List\nitems: {list}"), cause);

    let pod = format!("kind: Pod\nspec: {{volumes: [{}]}}", "{},".repeat(100_000));
    assert_mentions(
        run_capped(&sandbox, EXPLAIN, &sandbox.file(pod), CPU_SECONDS),
        &["spec: must have at most 2000 containers and volumes"],
    );
}

#[test]
fn validate_leaves_a_file_after_a_thousand_errors() {
    let sandbox = Sandbox::shared();
    let file = sandbox.file("--- a\n".repeat(2_000_000));
    assert_mentions(
        run_capped(&sandbox, VALIDATE, &file, CPU_SECONDS),
        &["the rest is not checked, after 1000 errors"],
    );
}

#[test]
fn fifteen_mib_of_ordinary_objects_are_read_as_documents_or_as_a_list() {
    let sandbox = Sandbox::shared();
    let data = "  setting: a value of the usual length\n";
    let mut config_map =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n".to_owned();
    for index in 0..20 {
        config_map += &data.replace("setting", &format!("setting{index}"));
    }
    let count = (15 << 20) / config_map.len();
    let documents = format!("{config_map}---\n").repeat(count) + POLICY;

    // kubectl prints a list's kind after its items.
    let item = |object: &str| format!("- {}\n", object.trim_end().replace('\n', "\n  "));
    let items = item(&config_map).repeat(count * 9 / 10) + &item(POLICY);
    let list = format!("apiVersion: v1\nitems:\n{items}kind: List\n");

    for text in [documents, list] {
        let printed = run_capped(&sandbox, VALIDATE, &sandbox.file(text), 6 * CPU_SECONDS);
        assert!(printed.starts_with("0 errors in 1 policy."), "{printed}");
    }
}

/// Pieces of YAML that open, close or refer to something, or that have a surprising type.
const FRAGMENTS: [&str; 22] = [
    "---\n",
    "- ",
    "? ",
    ": ",
    "{",
    "}",
    "[",
    "]",
    "{},",
    "0,",
    "&labels ",
    "*labels,",
    "<<: ",
    "!!binary ",
    "\"",
    "|\n",
    "\t",
    "\n",
    "é\u{85}",
    ".inf",
    "0X1F",
    "items: ",
];

/// Makes one or two random changes to a text.
fn mutate(random: &mut fastrand::Rng, text: &str) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for _ in 0..random.usize(1..3) {
        let index = random.usize(..lines.len());
        let line = &mut lines[index];
        let key = line.split(':').next().unwrap_or_default().to_owned();
        let fragment = FRAGMENTS[random.usize(..FRAGMENTS.len())];
        let exponent = random.u32(..14);
        let fragments = fragment.repeat(1 << exponent);
        match random.u8(..5) {
            0 => line.clear(),
            1 => *line = format!("{key}: {fragments}"),
            2 => *line = format!("{key}: [{fragments}]"),
            3 => {
                let (opening, closing) = random.choice([("[", "]"), ("{", "}")]).unwrap();
                let depth = random.usize(..60);
                *line = format!("{key}: {}a{}", opening.repeat(depth), closing.repeat(depth));
            }
            _ => {
                let column = line.floor_char_boundary(random.usize(..=line.len()));
                line.insert_str(column, &fragments);
            }
        }
    }
    lines.join("\n")
}

#[test]
fn fuzzed_policies_stay_within_the_limits() {
    let sandbox = Sandbox::shared();
    let mut random = fastrand::Rng::with_seed(1);
    let policy =
        format!("{POLICY}  requiredTags:\n  - key: A\n    allowed: [a, b]\n    default: a");
    let folder = tempfile::tempdir().unwrap();
    for case in 0..1_000 {
        let file = folder.path().join(format!("{case}.yaml"));
        fs::write(file, mutate(&mut random, &policy)).unwrap();
    }
    let printed = run_capped(&sandbox, VALIDATE, folder.path(), 3 * CPU_SECONDS);
    assert_mentions(printed, &["add quotes", "is used as a key", " errors in "]);
}

#[test]
fn fuzzed_workloads_stay_within_the_limits() {
    let sandbox = Sandbox::shared();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..150 {
        let text = mutate(&mut random, DEPLOYMENT);
        println!("{text:.600}\n");
        let printed = run_capped(&sandbox, EXPLAIN, &sandbox.file(text), CPU_SECONDS);
        if printed.contains(ABSENT_FILE) {
            accepted += 1;
        }
    }
    assert!((10..140).contains(&accepted), "{accepted} were accepted");
}
