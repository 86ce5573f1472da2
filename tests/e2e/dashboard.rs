//! The chart's dashboard and per-group alerts, in a real Prometheus that scrapes the controller.

use std::{fs::File, net::TcpListener, process::Child};

use sandbox::{Controller, Sandbox, tool, wait_for, wait_for_equal, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chart::{of_kind, rendered};

struct Prometheus {
    process: Child,
    address: String,
    folder: TempDir,
}

impl Prometheus {
    /// It cannot say which port it was given, so it is told a free one, and another if that is
    /// taken meanwhile.
    fn scraping(it: &Sandbox, controller: &Controller) -> Self {
        let program = tool("prometheus");
        // The labels that the chart's ServiceMonitor leads to.
        let target =
            json!({"targets": [controller.log()[0]["address"]], "labels": {"namespace": "ops"}});
        let job = json!({"job_name": "it-nodegroup-tagger", "scrape_interval": "1s", "static_configs": [target]});
        let config = it.file(json!({"scrape_configs": [job]}).to_string());
        wait_for("a port for Prometheus", || {
            let address = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .to_string();
            let folder = tempfile::tempdir().unwrap();
            let mut command = it.command(&program);
            command
                .current_dir(&folder)
                .arg("--config.file")
                .arg(&config)
                .args(["--web.listen-address", &address]);
            let process = command
                .stderr(File::create(folder.path().join("log")).unwrap())
                .spawn()
                .unwrap();
            Self {
                process,
                address,
                folder,
            }
            .once_listening()
        })
    }

    fn once_listening(mut self) -> Option<Self> {
        let listens = wait_for("Prometheus to start", || {
            let ended = self.process.try_wait().unwrap().is_some();
            let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(
                !ended || log.contains("address already in use"),
                "Prometheus ended:\n{log}"
            );
            (ended || log.contains("Server is ready")).then_some(!ended)
        });
        listens.then_some(self)
    }

    fn query(&self, expression: &str) -> Vec<Value> {
        let client: ureq::Agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .into();
        let request = client
            .get(format!("http://{}/api/v1/query", self.address))
            .query("query", expression);
        let reply: Value = request.call().unwrap().body_mut().read_json().unwrap();
        assert_eq!(reply["status"], "success", "{expression}: {reply}");
        reply["data"]["result"].as_array().unwrap().clone()
    }

    /// One label of each series that the expression returns, sorted.
    fn label_values(&self, expression: &str, label: &str) -> Vec<String> {
        let series = self.query(expression);
        let mut values = series
            .iter()
            .map(|it| it["metric"][label].as_str().unwrap().to_owned())
            .collect::<Vec<_>>();
        values.sort();
        values
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn every_query_of_the_dashboard_has_data_and_the_alerts_name_the_groups_at_fault() {
    let objects = rendered("grafanaDashboard.enabled=true,prometheusRule.enabled=true");
    let text = of_kind(&objects, "ConfigMap")["data"]["nodegroup-tagger.json"]
        .as_str()
        .unwrap();
    let dashboard: Value = serde_json::from_str(text).unwrap();

    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "good", "tags": {"CostCenter": "4100"}}));
    it.aws
        .put_group(json!({"name": "capped", "tags": {"CostCenter": "4200"}, "maxSize": 0}));
    it.aws
        .put_group(json!({"name": "wrong", "tags": {"CostCenter": "none"}}));
    it.aws.put_group(json!({"name": "bare"}));
    it.kube.apply(
        "cost",
        "{selector: {}, requiredTags: [{key: CostCenter, allowed: ['4???']}], autoscaler: {nodeTemplate: {}}}",
    );
    it.kube
        .apply("trial", "{selector: {}, mode: Audit, tags: {Team: ml}}");
    let controller = it.controller();
    let prometheus = Prometheus::scraping(&it, &controller);

    let variables = dashboard["templating"]["list"].as_array().unwrap();
    let namespaces = variables
        .iter()
        .find(|variable| variable["name"] == "namespace")
        .unwrap()["query"]
        .as_str();
    let arguments = namespaces
        .unwrap()
        .strip_prefix("label_values(")
        .unwrap()
        .trim_end_matches(')');
    let (series, label) = arguments.split_once(", ").unwrap();
    wait_for_equal(|| prometheus.label_values(series, label), ["ops"]);

    let panels = dashboard["panels"].as_array().unwrap();
    assert!(!panels.is_empty());
    for panel in panels {
        assert_eq!(
            panel["datasource"]["uid"], "${datasource}",
            "{}",
            panel["title"]
        );
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"]
                .as_str()
                .unwrap()
                .replace("$namespace", "ops")
                .replace("$__rate_interval", "1m");
            wait_until(&format!("data from {query}"), || {
                prometheus
                    .query(&query)
                    .iter()
                    .any(|series| series["value"][1] != "NaN")
            });
        }
    }

    let rules = of_kind(&objects, "PrometheusRule")["spec"]["groups"][0]["rules"]
        .as_array()
        .unwrap();
    let groups = |alert: &str| {
        let rule = rules.iter().find(|rule| rule["alert"] == alert).unwrap();
        prometheus.label_values(rule["expr"].as_str().unwrap(), "node_group")
    };
    wait_for_equal(|| groups("NodeGroupNotCompliant"), ["bare", "wrong"]);
    wait_for_equal(|| groups("NodeGroupMayStayAtZero"), ["capped"]);
}
