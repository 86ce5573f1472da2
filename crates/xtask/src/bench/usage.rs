//! What a process has used, as Linux counts it.

use std::fs::read_to_string;

use anyhow::{Context, Result};
use sandbox::Controller;

pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_mib: f64,
    pub peak_mib: f64,
}

/// The kernel's interface fixes this on every usual architecture.
const TICKS_PER_SECOND: f64 = 100.0;

impl Usage {
    pub fn of(controller: &Controller) -> Result<Self> {
        Self::of_process(controller.pid())
    }

    pub fn of_process(pid: u32) -> Result<Self> {
        let read = |file| {
            read_to_string(format!("/proc/{pid}/{file}"))
                .context("the benchmark needs Linux's /proc")
        };
        let (status, stat) = (read("status")?, read("stat")?);
        let mebibytes = |field| {
            let kibibytes = status.lines().find_map(|line| {
                line.strip_prefix(field)?
                    .trim_end_matches("kB")
                    .trim()
                    .parse::<f64>()
                    .ok()
            });
            kibibytes
                .map(|it| it / 1024.0)
                .context("the controller has ended")
        };
        let user_and_system = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .skip(11)
            .take(2);
        let ticks = user_and_system
            .map(str::parse::<f64>)
            .sum::<Result<f64, _>>()?;
        Ok(Self {
            cpu_seconds: ticks / TICKS_PER_SECOND,
            resident_mib: mebibytes("VmRSS:")?,
            peak_mib: mebibytes("VmHWM:")?,
        })
    }
}
