//! What a report is about.

use super::prices::Prices;
use crate::cluster::Cluster;
use crate::model::Time;

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub cluster: &'a Cluster,
    /// `None` is all.
    pub namespace: Option<&'a str>,
    pub from: Time,
    pub to: Time,
    pub prices: Prices,
}
