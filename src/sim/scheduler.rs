//! A scheduler that packs, and a node autoscaler that consolidates.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::api::NodeId;
use super::node::Node;
use crate::model::Amounts;

/// A node that takes new Pods.
struct Bin {
    id: NodeId,
    size: Amounts,
    requested: Amounts,
}

fn bins(nodes: &BTreeMap<NodeId, Node>) -> Vec<Bin> {
    let open = nodes.iter().filter(|(_, node)| !node.is_cordoned());
    open.map(|(id, node)| Bin { id: *id, size: node.size(), requested: node.requests().sum() }).collect()
}

fn fullest_with_room(bins: &mut [Bin], request: Amounts) -> Option<&mut Bin> {
    let with_room = bins.iter_mut().filter(|bin| (bin.requested + request).fits_in(bin.size));
    with_room.max_by_key(|bin| bin.requested.part_of(bin.size))
}

/// The node for a new Pod.
pub fn place(nodes: &BTreeMap<NodeId, Node>, request: Amounts) -> Option<NodeId> {
    fullest_with_room(&mut bins(nodes), request).map(|bin| bin.id)
}

/// The emptiest node, if all of its Pods fit on the others. As in real autoscalers, the plan goes by the live requests.
pub fn to_drain(nodes: &BTreeMap<NodeId, Node>) -> Option<NodeId> {
    let mut others = bins(nodes);
    let (index, _) = others.iter().enumerate().min_by_key(|(_, bin)| bin.requested.part_of(bin.size))?;
    let emptiest = others.remove(index);
    let mut requests: Vec<_> = nodes.get(&emptiest.id)?.requests().collect();
    requests.sort_by_key(|request| Reverse(request.part_of(emptiest.size)));
    for request in requests {
        let bin = fullest_with_room(&mut others, request)?;
        bin.requested = bin.requested + request;
    }
    Some(emptiest.id)
}
