//! Values and keys in a file get the types that kubectl gives them.

use std::process::Command;

use nodegroup_tagger_core::inventory::yaml::{Limits, Reader, Size};
use sandbox::tool;
use serde_json::Value;

/// Scalars that YAML readers disagree about, separated by white space.
const UNQUOTED: &str = "
    y Y yes Yes YES yEs n N no No NO nO on On ON oN off Off OFF true True TRUE tRUE false FALSE t
    null Null NULL nULL ~ ~~ none nil
    0 -0 +0 00 007 -007 08 0189 -09 4711 +4711 1_000 1__0 1_ _1 -_1 0_7 --1 +-1 -+1 1,000 ٤٧
    0x1F 0X1F 0x1f -0x1F +0X1F 0x 0x_ 0x_1 0_x1 0xG 0x-1 0x+1 0x1p2 0x1.8 1F
    0o17 0O17 -0o17 0o8 0o 0b101 0B101 -0b101 +0b1 0b2 0b-1 0b+1 0B-1 -0b-1 0b
    9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809
    18446744073709551615 +18446744073709551615 18446744073709551616 123456789012345678901234567890
    0xFFFFFFFFFFFFFFFF +0xFFFFFFFFFFFFFFFF 0x1FFFFFFFFFFFFFFFF 07777777777777777777777777
    1.0 1.10 1. .5 -.5 +.5 . .. -. 1.2.3 1_0.5 1._5 .5_0 ._5 .5_ .1_e1 -._5 01.5 -0.0 0.0001 0.00001
    100000.0 123456789.5 1e3 1E3 1e+3 1e-3 1e+_3 1.5e3 .5e3 1.e3 e3 1e 1e3.5 1e6 1e20 1e21 1e39
    -1e39 1e308 1e309 8e73412 -8e73412 .8e73412 1e-999 0e73412 1234e56 1d3 1f
    .inf .Inf .INF .iNF +.inf -.inf .nan .NaN .NAN .Nan -.nan inf -inf +Infinity NaN +nan
    1:30 190:20:30 1:30.5 2001-01-01 2001-1-1 2001-12-14t21:59:43.10-05:00 20010101
    << = 500m 30Gi 50% v1 '0X1F' \"no\" '<<' ''
";

const TAGGED: [&str; 16] = [
    "!!str 4711",
    "!!str no",
    "!!str ",
    "!!int '1'",
    "!!int a",
    "!!int 1.5",
    "!!float 1",
    "!!bool yes",
    "!!bool 1",
    "!!null ''",
    "!!binary aGk=",
    "!!binary a",
    "!!timestamp 2001-01-01",
    "!<tag:yaml.org,2002:int> '7'",
    "!custom 1",
    "! 1",
];

const STRUCTURES: [&str; 10] = [
    "{<<: {a: 1}, a: 2}",
    "{a: 1, <<: {a: 2}}",
    "{<<: [{a: 1}, {a: 2, b: 2}]}",
    "{base: &base {a: 1}, copy: {<<: *base, b: 2}}",
    "{<<: 1}",
    "{first: &key no, *key : 1}",
    "{[a]: 1}",
    "&itself [*itself]",
    "|\n  4711",
    ">-\n  no",
];

/// kubectl accepts these as keys, but as other text: `1e6` becomes "1e+06". We ask for quotes.
const REFUSED_KEYS: &str = "
    -9223372036854775809 +18446744073709551615 18446744073709551616 123456789012345678901234567890
    07777777777777777777777777 0.00001 123456789.5 1e6 1e20 1e21 1e39 -1e39 1e308 1234e56
    .inf .Inf .INF +.inf -.inf .nan .NaN .NAN
";

/// An object with `data`, which is the rest of its text.
fn object(data: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Sample\nmetadata: {{name: a}}\ndata: {data}\n")
}

/// The object's `data`, or `None` if it is refused.
fn as_we_read(text: &str) -> Option<Value> {
    let limits = Limits {
        depth: 10,
        values_per_object: 100,
        repeated: Size {
            values: 100,
            bytes: 100,
        },
    };
    let node = Reader::new(text, limits).next_object().ok()??;
    Some(node.to_json().ok()?["data"].take())
}

/// The same for each of the objects. kubectl goes on to the next file after one that it refuses.
fn as_kubectl_reads(objects: &[String]) -> Vec<Option<Value>> {
    let folder = tempfile::tempdir().unwrap();
    for (index, text) in objects.iter().enumerate() {
        let numbered = format!("index: {index}\n{text}");
        std::fs::write(folder.path().join(format!("{index}.yaml")), numbered).unwrap();
    }
    let output = Command::new(tool("kubectl"))
        .env_clear()
        .env("HOME", folder.path())
        .args(["label", "--local", "a=b", "-o", "json", "-f"])
        .arg(folder.path())
        .output()
        .unwrap();

    let mut all = vec![None; objects.len()];
    for printed in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let mut printed = printed.unwrap();
        let index = printed["index"].as_u64().unwrap() as usize;
        let mut data = printed["data"].take();
        // We drop null members, as the API server does after kubectl has sent them.
        if let Value::Object(members) = &mut data {
            members.retain(|_, value| !value.is_null());
        }
        all[index] = Some(data);
    }
    all
}

/// kubectl prints an integer beyond 63 bits rounded, as a float.
fn is_same(ours: &Option<Value>, theirs: &Option<Value>) -> bool {
    match (ours, theirs) {
        (Some(Value::Number(ours)), Some(Value::Number(theirs))) if !theirs.is_i64() => {
            let (ours, theirs) = (ours.as_f64().unwrap(), theirs.as_f64().unwrap());
            (ours - theirs).abs() <= theirs.abs() * 1e-15
        }
        _ => ours == theirs,
    }
}

#[test]
fn each_awkward_scalar_is_read_as_kubectl_reads_it_both_as_a_value_and_as_a_key() {
    let mut objects = STRUCTURES.map(object).to_vec();
    for scalar in UNQUOTED.split_whitespace().chain(TAGGED) {
        objects.push(object(scalar));
        let with_key = object(&format!("\n  {scalar}: value"));
        if REFUSED_KEYS.split_whitespace().any(|key| key == scalar) {
            assert_eq!(as_we_read(&with_key), None, "{with_key}");
        } else {
            objects.push(with_key);
        }
    }

    let mut differences = Vec::new();
    for (text, theirs) in objects.iter().zip(as_kubectl_reads(&objects)) {
        let ours = as_we_read(text);
        if !is_same(&ours, &theirs) {
            differences.push(format!("{text}we read {ours:?}, and kubectl {theirs:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}
