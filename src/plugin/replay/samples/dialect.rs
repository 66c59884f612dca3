//! What a file may leave open, and the user then has to say.

use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::number::DecimalMark;

// The flags that settle what a file leaves open.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "What a file leaves open")]
pub struct Dialect {
    /// The order in a date such as 1/2/2026, or serial for a spreadsheet's count of days
    #[arg(long, ignore_case = true)]
    pub(super) dates: Option<DateOrder>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "NAME", value_parser = TimeZone::get)]
    pub(super) time_zone: Option<TimeZone>,
    /// The unit of a CPU figure that has none
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    pub(super) cpu_unit: Option<CpuUnit>,
    /// The unit of a memory figure that has none
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    pub(super) memory_unit: Option<MemoryUnit>,
    /// The decimal mark in a number such as 1,024
    #[arg(long, value_name = "MARK", ignore_case = true)]
    pub(super) decimal: Option<DecimalMark>,
}

// The values of `--dates`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Serial,
}

// The values of `--cpu-unit`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CpuUnit {
    Cores,
    Millicores,
    Nanocores,
    /// Of one core
    Percent,
    /// The CPU seconds that have been used so far
    Counter,
}

// The values of `--memory-unit`.
#[derive(Clone, Copy, strum::IntoStaticStr, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum MemoryUnit {
    #[value(alias = "bytes")]
    B,
    KB,
    MB,
    GB,
    #[value(alias = "Ki")]
    KiB,
    #[value(alias = "Mi")]
    MiB,
    #[value(alias = "Gi")]
    GiB,
}
