//! Timing, sizes and child processes.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;

use crate::size;

/// A directory on the disk that the build is on, since the system's temporary one may be in memory.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed().as_secs_f64()
}

pub fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Measures each case in turn, round after round, so that all meet the same weather. Gives each one's medians.
pub fn interleaved<C, const N: usize>(
    cases: &[C],
    rounds: usize,
    mut measure: impl FnMut(&C) -> [f64; N],
) -> Vec<[f64; N]> {
    let trials: Vec<Vec<_>> =
        (0..size::rounds(rounds)).map(|_| cases.iter().map(&mut measure).collect()).collect();
    let median = |case: usize, figure: usize| {
        percentile(trials.iter().map(|round| round[case][figure]).collect(), 0.5)
    };
    (0..cases.len()).map(|case| std::array::from_fn(|figure| median(case, figure))).collect()
}

pub fn bytes(path: &Path) -> f64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len() as f64,
    }
}

/// This program again, to play one of the parts in `main`.
pub fn child(part: &str, dir: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args((!size::is_tiny()).then_some("--bench")).args(["--child", part]).arg(dir);
    command
}

/// Runs a child, and gives its seconds and its peak memory in MiB, which is the last thing that it prints.
pub fn run(command: &mut Command) -> (f64, f64) {
    let mut output = None;
    let elapsed = seconds(|| output = Some(command.output().unwrap()));
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (elapsed, String::from_utf8(output.stdout).unwrap().trim().parse().unwrap())
}

/// Not a number where there is no `/proc`.
pub fn peak_mib(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    kib.unwrap_or(f64::NAN) / 1024.0
}
