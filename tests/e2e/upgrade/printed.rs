//! Scripts that read a release's JSON, CSV and exit codes keep working.

use std::{fs, process::Command};

use sandbox::{Sandbox, binary};
use serde_json::{Value, json};

use super::{
    compare::assert_holds,
    release::{RELEASE_2C5D66F, RELEASE_755F55D, Release},
};

fn command(sandbox: &Sandbox, name: &str, format: &str) -> Command {
    let mut command = sandbox.command(binary());
    command.args([name, "--cluster-name=prod", "-o", format]);
    command
}

#[track_caller]
fn printed(command: &mut Command, exit_code: i32) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(exit_code), "{errors}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn printed_json(command: &mut Command, exit_code: i32) -> Value {
    serde_json::from_str(&printed(command, exit_code)).unwrap()
}

/// Today's plan for the release's policies, on its fleet as it was before any controller ran.
fn first_plan(release: &Release) -> Value {
    let sandbox = Sandbox::shared();
    release.make_fleet(&sandbox, "fleet-before.json");
    let policies = json!({"kind": "List", "items": release.json::<Value>("policies.json")});
    let file = sandbox.file(policies.to_string());
    printed_json(command(&sandbox, "plan", "json").arg("-f").arg(file), 1)
}

#[test]
fn plan_prints_the_json_of_2c5d66f() {
    // That release's estimates of storage were too low, and one of them replaced someone's tag.
    let mut released: Value = RELEASE_2C5D66F.json("plan.json");
    for group in released["nodeGroups"].as_array_mut().unwrap() {
        let changes = group["changes"].as_array_mut().unwrap();
        changes.retain(|change| !is_about_storage(change));
    }
    released["total"]["change"] = json!(released["total"]["change"].as_u64().unwrap() - 1);
    assert_holds(&first_plan(&RELEASE_2C5D66F), &released);
}

fn is_about_storage(change: &Value) -> bool {
    let key = change["key"].as_str().unwrap();
    key.ends_with("ephemeral-storage")
}

#[test]
fn plan_prints_the_json_of_755f55d() {
    let released = RELEASE_755F55D.json("plan.json");
    assert_holds(&first_plan(&RELEASE_755F55D), &released);
}

#[test]
fn show_prints_the_json_of_755f55d() {
    let sandbox = Sandbox::shared();
    RELEASE_755F55D.restore(&sandbox);
    let today = printed_json(&mut command(&sandbox, "show", "json"), 0);
    assert_holds(&today, &RELEASE_755F55D.json("show.json"));
}

#[test]
fn explain_prints_the_json_of_755f55d() {
    let sandbox = Sandbox::shared();
    RELEASE_755F55D.restore(&sandbox);
    let pods = RELEASE_755F55D.path("pods.json");
    let today = printed_json(command(&sandbox, "explain", "json").arg("-f").arg(pods), 1);
    // That release could not judge a topology spread, and said so. Today's judges it.
    let mut released: Value = RELEASE_755F55D.json("explain.json");
    for group in released["pods"][4]["nodeGroups"].as_array_mut().unwrap() {
        let causes = group["causes"].as_array_mut().unwrap();
        causes.retain(|cause| cause["name"] != "a DoNotSchedule topology spread");
    }
    assert_holds(&today, &released);
}

#[test]
fn report_prints_the_json_of_755f55d() {
    let sandbox = Sandbox::shared();
    RELEASE_755F55D.restore(&sandbox);
    let today = printed_json(&mut command(&sandbox, "report", "json"), 1);
    assert_holds(&today, &RELEASE_755F55D.json("report.json"));
}

#[test]
fn report_keeps_the_csv_columns_of_755f55d_in_their_places() {
    let sandbox = Sandbox::shared();
    RELEASE_755F55D.restore(&sandbox);
    let today = printed(&mut command(&sandbox, "report", "csv"), 1);
    let released = fs::read_to_string(RELEASE_755F55D.path("report.csv")).unwrap();

    assert_eq!(today.lines().count(), released.lines().count(), "{today}");
    for (row, released_row) in today.lines().zip(released.lines()) {
        // No released cell has a comma in it. New columns may follow the released ones.
        let released_cells: Vec<_> = released_row.split(',').collect();
        let cells: Vec<_> = row.split(',').take(released_cells.len()).collect();
        assert_eq!(cells, released_cells);
    }
}
