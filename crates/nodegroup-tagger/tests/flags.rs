//! The command line, where it needs no cluster.

use std::process::{Command, Output};

fn run(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_nodegroup-tagger"))
        .env_clear()
        .args(arguments.split(' '))
        .output()
        .unwrap()
}

#[test]
fn a_bad_flag_is_named_with_its_rule() {
    for (arguments, flag, rule) in [
        ("run", "--cluster-name", "required"),
        (
            "run --cluster-name arn:aws:eks:x",
            "--cluster-name",
            "not its ARN",
        ),
        (
            "run --cluster-name a --poll-interval 30",
            "--poll-interval",
            "such as 30s",
        ),
        (
            "run --cluster-name a --resync-interval 0s",
            "--resync-interval",
            "from 100ms to 24h",
        ),
        ("run --cluster-name a --aws-rate 0", "--aws-rate", "zero"),
        (
            "run --cluster-name a --max-changed-groups -1",
            "--max-changed-groups",
            "0 or more",
        ),
        (
            "run --cluster-name a --max-changed-groups few",
            "--max-changed-groups",
            "0 or more",
        ),
        (
            "plan --max-changed-groups 1.5",
            "--max-changed-groups",
            "0 or more",
        ),
        (
            "plan --max-changed-groups 1 --node-group a",
            "--max-changed-groups",
            "--node-group",
        ),
        (
            "run --cluster-name a --namespace Ops",
            "--namespace",
            "lower-case",
        ),
        (
            "run --cluster-name a --log-format xml",
            "--log-format",
            "json, text",
        ),
        (
            "plan --cluster-name a --no-cluster",
            "--filename",
            "required",
        ),
        (
            "iam-policy --cluster-name *",
            "--cluster-name",
            "letters, digits",
        ),
        (
            "iam-policy --cluster-name a --account-id 123",
            "--account-id",
            "12 digits",
        ),
        (
            "iam-policy --cluster-name a --region Ireland",
            "--region",
            "eu-west-1",
        ),
        (
            "iam-policy --cluster-name a --trust",
            "--oidc-issuer",
            "required",
        ),
        (
            "iam-policy --cluster-name a --trust --oidc-issuer https://a.example/id",
            "--account-id",
            "required",
        ),
        (
            "iam-policy --cluster-name a --trust --oidc-issuer None",
            "--oidc-issuer",
            "describe-cluster",
        ),
    ] {
        let output = run(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(
            message.contains(flag) && message.contains(rule),
            "{arguments}: {message}"
        );
    }
}

#[test]
fn each_flag_of_run_is_also_a_variable() {
    let help = String::from_utf8(run("run --help").stdout).unwrap();
    let flags: Vec<_> = help
        .lines()
        .filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next())
        .collect();
    assert_eq!(flags.len(), 12, "{flags:?}");
    for flag in flags {
        assert!(
            help.contains(&format!(
                "NODEGROUP_TAGGER_{}=",
                flag.to_uppercase().replace('-', "_")
            )),
            "{flag}"
        );
    }
}

#[test]
fn bash_completes_a_flag() {
    let script = String::from_utf8(run("completions bash").stdout).unwrap();
    let ask = r#"COMP_WORDS=(nodegroup-tagger plan --no-) COMP_CWORD=2
        $(complete -p nodegroup-tagger | grep -o '_nodegroup[^ ]*') nodegroup-tagger --no- plan; echo "$COMPREPLY" "#;
    let completed = Command::new("bash")
        .args(["-c", &format!("{script}\n{ask}")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&completed.stdout), "--no-cluster\n");
}
