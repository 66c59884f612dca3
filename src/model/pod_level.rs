//! A Pod's own size, `spec.resources`.
//!
//! It is one more entry at the end of `Pod::containers`, whose cgroup is the Pod's. So whatever goes by
//! a container's name works for it too: requests, ceilings, baselines, histories and floors.

use super::{Amounts, Bytes, Container, MilliCpu, Pod, Qos, Resources, Role, Scope, Sizes, Status, Unit};

/// The name of that entry. No container can have it, because of the capital letter.
pub const POD_LEVEL: &str = "Pod";

impl Container {
    pub fn is_pod_level(&self) -> bool {
        self.name == POD_LEVEL
    }

    pub fn scope(&self) -> Scope {
        if self.is_pod_level() { Scope::Pod } else { Scope::Container(self.name.clone()) }
    }

    /// The API server keeps only the limits of the main containers under the Pod's.
    pub fn must_fit_pod_level(&self) -> bool {
        self.role == Role::Main && !self.is_pod_level()
    }
}

impl Scope {
    /// The name of the entry that this cgroup belongs to.
    pub fn name(&self) -> &str {
        match self {
            Self::Pod => POD_LEVEL,
            Self::Container(name) => name,
        }
    }
}

impl Sizes {
    pub fn pod_level(&self) -> Option<Resources> {
        self.get(POD_LEVEL).copied()
    }

    /// Whether the entry's requests must equal its limits, for the Pod to stay Guaranteed.
    pub fn is_tied(&self, name: &str) -> bool {
        Qos::of(self) == Qos::Guaranteed && (name == POD_LEVEL || self.pod_level().is_none())
    }

    /// The container's size, with the Pod's limits where it has none.
    pub fn in_effect(&self, name: &str) -> Resources {
        let own = self.of(name);
        Resources { limits: own.limits.or(self.of(POD_LEVEL).limits), ..own }
    }
}

impl Pod {
    pub fn pod_level(&self) -> Option<&Container> {
        self.containers.last().filter(|container| container.is_pod_level())
    }

    /// The same, if it has a limit for this resource.
    pub fn pod_level_with_limit<U: Unit>(&self) -> Option<&Container> {
        self.pod_level().filter(|own| U::of(own.spec.limits).is_some())
    }

    pub fn real_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| !container.is_pod_level())
    }

    /// The entry whose limit is in the container's cgroup. One that has no limit gets the Pod's there.
    pub fn limiter<'a, U: Unit>(&'a self, container: &'a Container) -> &'a Container {
        self.pod_level_with_limit::<U>().filter(|_| U::of(container.spec.limits).is_none()).unwrap_or(container)
    }

    pub fn inherits_limit<U: Unit>(&self, container: &Container) -> bool {
        !container.is_pod_level() && self.limiter::<U>(container).is_pod_level()
    }

    /// What the kubelet adds to the entry's limits in its cgroup.
    pub fn overhead_of(&self, container: &Container) -> Amounts {
        if container.is_pod_level() { self.overhead } else { Amounts::default() }
    }

    /// The lowest request and the lowest limit that the API server allows the Pod beside its containers' `sizes`.
    pub fn least_pod_level<U: Unit>(&self, sizes: &Sizes) -> (U, U) {
        let request = self.at_once(|container| Some(U::part(sizes.of(&container.name).requests.amounts())));
        let bound = self.containers.iter().filter(|container| container.must_fit_pod_level());
        let limit = bound.filter_map(|container| U::of(sizes.of(&container.name).limits)).max();
        (request.unwrap_or_default(), limit.unwrap_or_default())
    }

    /// `sizes`, with the Pod's own raised to that.
    pub fn enclosing(&self, mut sizes: Sizes) -> Sizes {
        self.enclose::<MilliCpu>(&mut sizes);
        self.enclose::<Bytes>(&mut sizes);
        sizes
    }

    fn enclose<U: Unit>(&self, sizes: &mut Sizes) {
        let is_tied = sizes.is_tied(POD_LEVEL);
        let (least_request, least_limit) = self.least_pod_level::<U>(sizes);
        let Some(own) = sizes.get_mut(POD_LEVEL) else { return };
        let (request, limit) = own.pair::<U>();
        let limit = limit.map(|limit| limit.max(least_limit).max(least_request));
        own.set(if is_tied { limit } else { request.map(|request| request.max(least_request)) }, limit);
    }

    /// `sizes`, with no main container's limit above the Pod's own.
    pub fn enclosed(&self, mut sizes: Sizes) -> Sizes {
        fn cap<U: Unit>(resources: &mut Resources, own: Resources) {
            let (request, limit) = resources.pair::<U>();
            if let Some(most) = U::of(own.limits) {
                resources.set(request, limit.map(|limit| limit.min(most)));
            }
        }
        let own = sizes.of(POD_LEVEL);
        for container in self.containers.iter().filter(|container| container.must_fit_pod_level()) {
            if let Some(resources) = sizes.get_mut(&container.name) {
                cap::<MilliCpu>(resources, own);
                cap::<Bytes>(resources, own);
            }
        }
        sizes
    }

    /// The status annotation. Its baseline lacks the Pod's own size if an older agent wrote it, and gets the spec's.
    pub fn status(&self) -> Option<Status> {
        let mut status = self.annotations.status_of(&self.id.uid)?;
        if let Some(own) = self.pod_level().filter(|_| status.target.pod_level().is_none()) {
            for sizes in [&mut status.previous, &mut status.target, &mut status.baseline] {
                sizes.insert(own.name.clone(), own.spec);
            }
        }
        Some(status)
    }
}
