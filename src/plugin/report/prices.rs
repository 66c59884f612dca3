//! What requests cost.

use anyhow::{Context, bail};
use serde::Serialize;

use super::load::Load;
use crate::model::text;

const HOURS_IN_A_MONTH: f64 = 730.0;

/// For an hour.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub per_hour: f64,
    /// The user has not given it.
    pub assumed: bool,
}

/// Of a core, and of a GiB.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Prices {
    pub cpu: Price,
    pub memory: Price,
}

/// About what the large clouds ask in US dollars for a general-purpose node on demand.
impl Default for Prices {
    fn default() -> Self {
        Self { cpu: Price { per_hour: 0.03, assumed: true }, memory: Price { per_hour: 0.005, assumed: true } }
    }
}

impl Prices {
    pub fn parse(list: &str) -> anyhow::Result<Self> {
        let mut prices = Self::default();
        for item in list.split([',', ';']).map(str::trim).filter(|item| !item.is_empty()) {
            let mistake = || format!("\"{}\" is no price; write --prices cpu=0.03,memory=0.005", text::plain(item, 64));
            let (name, number) = item.split_once(['=', ':']).with_context(mistake)?;
            let price = match name.trim().to_lowercase().as_str() {
                "cpu" => &mut prices.cpu,
                "memory" | "mem" => &mut prices.memory,
                _ => bail!(mistake()),
            };
            let per_hour = number.trim_matches([' ', '$', '€', '£']).parse().ok();
            let per_hour = per_hour.filter(|number| (0.0..1e9).contains(number)).with_context(mistake)?;
            *price = Price { per_hour, assumed: false };
        }
        Ok(prices)
    }

    pub fn per_month(self, load: Load) -> f64 {
        (load.cores() * self.cpu.per_hour + load.gibibytes() * self.memory.per_hour) * HOURS_IN_A_MONTH
    }
}
