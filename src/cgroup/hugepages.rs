//! A Pod's limits on huge pages, which the kubelet sets to zero at every resize (kubernetes/kubernetes#141991).

use std::collections::BTreeMap;

use super::dir::Dir;
use super::{Error, optional};
use crate::model::Bytes;

/// The files for one page size: the limit on faults, and that on reservations.
pub fn files(page: Bytes) -> [String; 2] {
    let size = match page.0 >> 10 {
        kib if kib >= 1 << 20 => format!("{}GB", kib >> 20),
        kib if kib >= 1 << 10 => format!("{}MB", kib >> 10),
        kib => format!("{kib}KB"),
    };
    [format!("hugetlb.{size}.max"), format!("hugetlb.{size}.rsvd.max")]
}

/// Puts back each limit that is zero, and says whether there was one. `limits` are by page size.
pub fn restore(pod: &Dir, limits: &BTreeMap<Bytes, Bytes>) -> Result<bool, Error> {
    let mut restored = false;
    for (page, limit) in limits.iter().filter(|(_, limit)| **limit > Bytes::ZERO) {
        for file in files(*page) {
            if optional(pod.read(&file, |text| Some(text.trim() == "0")))? == Some(true) {
                pod.write(&file, &limit.0.to_string())?;
                restored = true;
            }
        }
    }
    Ok(restored)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_zeroed_limit_of_a_size_that_the_pod_uses_is_put_back() {
        let pod = tempfile::tempdir().unwrap();
        let before = [("2MB.max", "0"), ("2MB.rsvd.max", "max"), ("1GB.max", "0"), ("64KB.max", "0"), ("32MB.max", "0")];
        let path = |name| pod.path().join(format!("hugetlb.{name}"));
        for (name, content) in before {
            fs::write(path(name), content).unwrap();
        }
        let limits = [(Bytes::mib(2), Bytes(1)), (Bytes::mib(1024), Bytes(2)), (Bytes(64 << 10), Bytes(3))].into();
        let dir = Dir::open(pod.path()).unwrap();
        assert!(restore(&dir, &limits).unwrap());
        assert_eq!(before.map(|(name, _)| fs::read_to_string(path(name)).unwrap()), ["1", "max", "2", "3", "0"]);
        assert!(!restore(&dir, &limits).unwrap());
    }
}
