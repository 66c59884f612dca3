//! The one reader of YAML and JSON that people write.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, Options};

use super::text;

const MAX_BYTES: usize = 16 << 10;
const MAX_DEPTH: usize = 8;

pub fn parse<T: DeserializeOwned>(input: &str) -> Result<T, String> {
    within_limits(input, serde_saphyr::from_str_with_options)
}

/// Each document of a file that may have several.
pub fn parse_all<T: DeserializeOwned>(input: &str) -> Result<Vec<T>, String> {
    within_limits(input, serde_saphyr::from_multiple_with_options)
}

fn within_limits<'a, T>(input: &'a str, read: fn(&'a str, Options) -> Result<T, Error>) -> Result<T, String> {
    if input.len() > MAX_BYTES {
        return Err(format!("it is over the limit of {} KiB", MAX_BYTES >> 10));
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_aliases: 100 },
    };
    read(input, options)
        .map_err(|error| text::plain(&error.render_with_formatter(&serde_saphyr::UserMessageFormatter), 300))
}
