//! What the operator's process has used, as Linux counts it.

use crate::support::Operator;

impl Operator {
    fn proc(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).unwrap()
    }

    fn mebibytes(&self, field: &str) -> f64 {
        let status = self.proc("status");
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    pub fn peak_mebibytes(&self) -> f64 {
        self.mebibytes("VmHWM")
    }

    pub fn resident_mebibytes(&self) -> f64 {
        self.mebibytes("VmRSS")
    }

    /// User and system time, in steps of 10 ms.
    pub fn cpu_millis(&self) -> f64 {
        let stat = self.proc("stat");
        let ticks = stat.split(' ').skip(13).take(2);
        ticks
            .map(|ticks| 10.0 * ticks.parse::<f64>().unwrap())
            .sum()
    }
}
