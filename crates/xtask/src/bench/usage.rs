//! What a process has used, as Linux counts it.

use std::fs::read_to_string;
use std::{
    io::Read,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use sandbox::Controller;

pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_mib: f64,
    pub peak_mib: f64,
}

/// Linux counts CPU time in these ticks on every usual architecture.
const TICKS_PER_SECOND: f64 = 100.0;

impl Usage {
    pub fn of(controller: &Controller) -> Result<Self> {
        let status = read_proc_file(controller, "status")?;
        let stat = read_proc_file(controller, "stat")?;
        Ok(Self {
            cpu_seconds: cpu_seconds(&stat)?,
            resident_mib: mebibytes(&status, "VmRSS:")?,
            peak_mib: mebibytes(&status, "VmHWM:")?,
        })
    }
}

/// Returns `None` once the process has ended.
fn peak_mib_of(pid: u32) -> Option<f64> {
    let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
    mebibytes(&status, "VmHWM:").ok()
}

fn read_proc_file(controller: &Controller, file: &str) -> Result<String> {
    let path = format!("/proc/{}/{file}", controller.pid());
    read_to_string(path).context("the benchmark needs Linux's /proc")
}

fn cpu_seconds(stat: &str) -> Result<f64> {
    // The program's name is in parentheses, and may hold spaces. So fields are counted from there.
    let (_, after_name) = stat.rsplit_once(')').context("the stat file has no name")?;
    let fields: Vec<&str> = after_name.split_whitespace().collect();
    let user_ticks: f64 = fields[11].parse()?;
    let system_ticks: f64 = fields[12].parse()?;
    Ok((user_ticks + system_ticks) / TICKS_PER_SECOND)
}

/// Reads a line such as `VmRSS:  35840 kB`.
fn mebibytes(status: &str, field: &str) -> Result<f64> {
    let amount = status.lines().find_map(|line| line.strip_prefix(field));
    let amount = amount.context("the controller has ended")?;
    let kibibytes: f64 = amount.trim_end_matches("kB").trim().parse()?;
    Ok(kibibytes / 1024.0)
}

/// Runs a command to its end, and returns its exit code and its peak memory in MiB.
pub fn run_command(command: &mut Command) -> Result<(Option<i32>, f64)> {
    let mut sampled_at = Instant::now();
    let mut process = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;

    // The command cannot end before its output is read, so its peak is seen in time.
    let mut output = process.stdout.take().context("there is no output")?;
    let mut block = vec![0; 64 << 10];
    let mut peak_mib = 0.0_f64;
    while output.read(&mut block)? > 0 {
        if sampled_at.elapsed() > Duration::from_millis(10) {
            peak_mib = peak_mib.max(peak_mib_of(process.id()).unwrap_or_default());
            sampled_at = Instant::now();
        }
    }
    Ok((process.wait()?.code(), peak_mib))
}
