//! The real binary, running as the controller.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use serde_json::Value;

use crate::{CLUSTER, Sandbox, aws::loopback_client, binary, output, wait_for, wait_until};

pub struct Launch {
    command: Command,
    log: PathBuf,
}

impl Launch {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        Self::of(sandbox, &binary(), ["run"])
            .set("CLUSTER_NAME", CLUSTER)
            .set("POLL_INTERVAL", "300ms")
    }

    /// With no setting but a free port.
    pub fn of(
        sandbox: &Sandbox,
        program: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Self {
        let mut command = sandbox.command(program);
        command.args(arguments);
        Self {
            command,
            log: sandbox.file(""),
        }
        .set("HTTP_ADDRESS", "127.0.0.1:0")
    }

    /// Sets a flag through its variable.
    pub fn set(self, flag: &str, value: &str) -> Self {
        self.env(&format!("NODEGROUP_TAGGER_{flag}"), value)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        for name in names {
            self.command.env_remove(name);
        }
        self
    }

    pub fn start(mut self) -> Controller {
        let process = self
            .command
            .stderr(File::create(&self.log).unwrap())
            .spawn()
            .unwrap();
        let mut controller = Controller {
            process,
            log: self.log,
            address: String::new(),
        };
        controller.address = wait_for("the controller to start", || {
            assert_eq!(
                controller.process.try_wait().unwrap(),
                None,
                "the controller ended"
            );
            Some(controller.log().first()?["address"].as_str()?.to_owned())
        });
        controller
    }
}

/// Dropping it is `kill -9`.
pub struct Controller {
    process: Child,
    log: PathBuf,
    address: String,
}

impl Controller {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn log_text(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn log(&self) -> Vec<Value> {
        let text = self.log_text();
        let whole = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        whole
            .map(|line| {
                serde_json::from_str(line).unwrap_or_else(|_| panic!("not a JSON log line: {line}"))
            })
            .collect()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || {
            self.log_text().contains(text)
        });
    }

    /// The status and body of a GET.
    pub fn http(&self, path: &str) -> (u16, String) {
        let mut reply = loopback_client()
            .get(format!("http://{}{path}", self.address))
            .call()
            .unwrap();
        (
            reply.status().as_u16(),
            reply.body_mut().read_to_string().unwrap(),
        )
    }

    /// One series, named with its labels and without the prefix.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let prefix = format!("nodegroup_tagger_{series} ");
        self.http("/metrics")
            .1
            .lines()
            .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }

    pub fn passes(&self) -> u64 {
        self.metric("pass_duration_seconds_count")
            .expect("passes are counted") as u64
    }

    /// Returns once this many passes have both begun and ended.
    #[track_caller]
    pub fn wait_for_passes(&self, count: u64) {
        let enough = self.passes() + count + 1;
        wait_until("more passes", || self.passes() >= enough);
    }

    pub fn is_leading(&self) -> bool {
        self.metric("leader") == Some(1.0)
    }

    pub fn signal(&self, name: &str) {
        output(Command::new("sh").args([
            "-c",
            r#"kill -s "$0" "$1""#,
            name,
            &self.pid().to_string(),
        ]));
    }

    /// As Kubernetes stops a pod.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        wait_for("the controller to end", || self.process.try_wait().unwrap())
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log_text();
            eprintln!(
                "the controller's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(8000))..]
            );
        }
    }
}
