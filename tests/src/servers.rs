//! Starts a sandbox, and lends running ones to tests.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader},
    ops::Deref,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Condvar, Mutex},
};

use serde::Deserialize;
use serde_json::json;

use crate::{Aws, Controller, Kubernetes, Launch, launcher, repository, tool};

/// The EKS cluster that the control verbs act on unless told otherwise.
pub const CLUSTER: &str = "prod";

/// Each takes some 500 MiB, however many cores there are to run tests on.
const MOST_SHARED: usize = 4;

pub struct Sandbox {
    pub aws: Aws,
    pub kube: Kubernetes,
    pub kubeconfig: PathBuf,
    pub(crate) place: Place,
    /// Ends the servers when its standard input closes, so also when this process is killed.
    keeper: Child,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Place {
    pub dir: PathBuf,
    kubeconfig: PathBuf,
    pub server: String,
    ca_file: PathBuf,
    pub admin_token: String,
    aws: String,
    region: String,
}

impl Sandbox {
    /// With nothing installed. `kubernetes` is `current` or `oldest`.
    pub fn bare(kubernetes: &str) -> Self {
        Self::bare_in("us-east-1", kubernetes)
    }

    /// As [`Self::bare`], with its AWS account in this region.
    pub fn bare_in(region: &str, kubernetes: &str) -> Self {
        let mut command = launcher();
        let keeper = command
            .args(["up", "--kubernetes", kubernetes, "--region", region])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let mut keeper = keeper.expect("the sandbox needs python3, version 3.10 or newer, on PATH");
        let line = BufReader::new(keeper.stdout.take().expect("a pipe"))
            .lines()
            .next()
            .and_then(Result::ok);
        let place: Place =
            serde_json::from_str(&line.expect("the sandbox did not start; its message is above"))
                .unwrap();
        let (aws, kube) = (Aws::new(&place.aws), Kubernetes::new(&place.kubeconfig));
        Self {
            aws,
            kube,
            kubeconfig: place.kubeconfig.clone(),
            place,
            keeper,
        }
    }

    /// With the CRDs, and an EKS cluster without node groups.
    pub fn start() -> Self {
        let sandbox = Self::bare("current");
        sandbox.install_crds();
        sandbox.aws.reset();
        sandbox
    }

    pub fn install_crds(&self) {
        self.kube
            .apply_all(&std::fs::read_to_string(repository().join("manifests/crds.yaml")).unwrap());
        self.kube.wait_for_crds();
    }

    /// As good as [`Self::start`], but may have served another test. Do not change its CRDs or
    /// RBAC.
    pub fn shared() -> Shared {
        let (pool, returned) = &POOL;
        let wait = |pool: &mut Pool| pool.idle.is_empty() && pool.lent == MOST_SHARED;
        let idle = {
            let mut pool = returned.wait_while(pool.lock().unwrap(), wait).unwrap();
            pool.lent += 1;
            pool.idle.pop()
        };
        let mut shared = Shared(idle);
        match &shared.0 {
            Some(used) => {
                used.aws.reset();
                used.kube.reset();
            }
            None => shared.0 = Some(Self::start()),
        }
        shared
    }

    /// A command that can reach this sandbox and nothing else, whatever the caller's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.place.dir)
            .env("KUBECONFIG", &self.kubeconfig)
            .envs([
                ("AWS_ENDPOINT_URL", self.aws.url.as_str()),
                ("AWS_REGION", &self.place.region),
                ("AWS_ACCESS_KEY_ID", "SANDBOX"),
                ("AWS_SECRET_ACCESS_KEY", "sandbox"),
                ("AWS_EC2_METADATA_DISABLED", "true"),
            ]);
        command
    }

    pub fn kubectl(&self) -> Command {
        self.command(tool("kubectl"))
    }

    /// The controller, polling quickly, to be adjusted and started.
    pub fn launch(&self) -> Launch {
        Launch::new(self)
    }

    pub fn controller(&self) -> Controller {
        self.launch().start()
    }

    /// A kubeconfig for another way to the API server, or another identity. `None` keeps the usual
    /// one.
    pub fn kubeconfig_for(
        &self,
        server: Option<&str>,
        token: Option<&str>,
        namespace: &str,
    ) -> PathBuf {
        let cluster = json!({"server": server.unwrap_or(&self.place.server), "certificate-authority": self.place.ca_file});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "it",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token.unwrap_or(&self.place.admin_token)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": namespace}}],
        });
        self.file(config.to_string())
    }

    /// A new file that goes with the sandbox.
    pub fn file(&self, content: impl AsRef<[u8]>) -> PathBuf {
        let (_, path) = tempfile::NamedTempFile::new_in(&self.place.dir)
            .unwrap()
            .keep()
            .unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Closes standard input first.
        let _ = self.keeper.wait();
    }
}

struct Pool {
    idle: Vec<Sandbox>,
    lent: usize,
}

static POOL: (Mutex<Pool>, Condvar) = (
    Mutex::new(Pool {
        idle: Vec::new(),
        lent: 0,
    }),
    Condvar::new(),
);

pub struct Shared(Option<Sandbox>);

impl Deref for Shared {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        self.0.as_ref().expect("a lent sandbox")
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A failed test may have left it in any state.
        let reusable = self.0.take().filter(|_| !std::thread::panicking());
        let mut pool = POOL.0.lock().unwrap();
        pool.idle.extend(reusable);
        pool.lent -= 1;
        POOL.1.notify_one();
    }
}
