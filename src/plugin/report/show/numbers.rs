//! Numbers with as many digits as a reader needs.

use crate::plugin::report::load::Load;

/// With three digits that count, or as a whole number with separators.
pub fn plain(number: f64) -> String {
    let decimals = match number.abs() {
        ..9.995 => 2,
        9.995..99.95 => 1,
        _ => return whole(number),
    };
    let text = format!("{number:.decimals$}");
    if text.trim_matches(['-', '0', '.']).is_empty() { "0".into() } else { text }
}

fn whole(number: f64) -> String {
    let digits = format!("{:.0}", number.abs());
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if number < 0.0 { "-" } else { "" }, groups.join(","))
}

pub fn both(load: Load) -> String {
    format!("{} cores and {} GiB", plain(load.cores()), plain(load.gibibytes()))
}

/// `part` as a share of `whole`.
pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{}%", self::whole((part / whole * 100.0).round())) } else { "-".into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_three_digits_and_its_sign() {
        let shown = [0.0, -0.001, 0.256, -9.996, 99.96, 1_234_567.8, -1234.0].map(plain);
        assert_eq!(shown, ["0", "0", "0.26", "-10.0", "100", "1,234,568", "-1,234"]);
    }
}
