//! The annotations of a Pod that concern the agent.

use std::collections::BTreeMap;

use super::{Bytes, HarmReport, Status, Time, quantity};

pub const REQUEST: &str = "resize-agent/request";
pub const REQUEST_ID: &str = "resize-agent/request-id";
pub const ACCEPT_RISK: &str = "resize-agent/accept-risk";
pub const GATES: &str = "resize-agent/gates";
pub const PARTIAL: &str = "resize-agent/partial";
pub const TIMEOUT: &str = "resize-agent/timeout";
pub const MAX: &str = "resize-agent/max";
pub const MIN: &str = "resize-agent/min";
pub const VPA: &str = "resize-agent/vpa";
pub const GUARD: &str = "resize-agent/guard";
pub const IGNORE: &str = "resize-agent/ignore";
pub const RESET: &str = "resize-agent/reset";
pub const STATUS: &str = "resize-agent/status";
pub const RESCUE: &str = "resize-agent/rescue";
pub const POLICY: &str = "resize-agent/policy";
pub const USAGE: &str = "resize-agent/usage";
pub const HARM: &str = "resize-agent/harm";
pub const RUNTIME: &str = "resize-agent/runtime";
pub const TEMPLATE: &str = "resize-agent/template";
pub const RESERVE: &str = "resize-agent/reserve";
pub const FLOOR_PREFIX: &str = "floor.resize-agent/";
/// After `FLOOR_PREFIX` and before a UID, it marks the floors as that Pod's. No container's name has a dot.
const FLOOR_MARK: &str = "uid.";

/// How the annotation begins that VPA keeps on a Pod during its boost, and that of kube-startup-cpu-boost.
const OTHER_BOOSTS: [&str; 3] = ["vpaCpuStartupBoost/", "startup-cpu-boost", "autoscaling.x-k8s.io/startup-cpu-boost"];
/// Before a request's id, it names the gate behind which `kubectl resize set` shows that request's risks.
const CONFIRMATION_PREFIX: &str = "kubectl-resize/";

pub fn confirmation_gate(request_id: &str) -> String {
    format!("{CONFIRMATION_PREFIX}{request_id}")
}

pub fn is_confirmation_gate(gate: &str) -> bool {
    gate.starts_with(CONFIRMATION_PREFIX)
}

/// The value of an annotation that is true or false. `None` if it is absent, or is neither.
pub fn flag(all: &BTreeMap<String, String>, key: &str) -> Option<bool> {
    all.get(key)?.trim().to_ascii_lowercase().parse().ok()
}

/// Whether the agent, the controller or the plugin writes it. The others come from users' own manifests.
pub fn is_written_by_product(key: &str) -> bool {
    let keys = [STATUS, RESCUE, POLICY, USAGE, HARM, RUNTIME, TEMPLATE, RESET, REQUEST, REQUEST_ID, ACCEPT_RISK];
    keys.contains(&key) || key.starts_with(FLOOR_PREFIX)
}

pub fn reset(all: &BTreeMap<String, String>) -> Option<Time> {
    humantime::parse_rfc3339(all.get(RESET)?.trim()).ok().map(Time::from)
}

/// The name, among the floors, that marks them as this Pod's.
pub fn floor_mark(uid: &str) -> String {
    format!("{FLOOR_MARK}{uid}")
}

pub fn is_floor_mark(name: &str) -> bool {
    name.starts_with(FLOOR_MARK)
}

/// Users' text is kept as it was typed, and read where a mistake in it can be reported.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pub request: Option<String>,
    pub request_id: Option<String>,
    /// The id of the request that may go under the least memory limit.
    pub accept_risk: Option<String>,
    pub gates_text: Option<String>,
    pub partial: bool,
    pub timeout: Option<String>,
    pub max: Option<String>,
    pub min: Option<String>,
    pub vpa: Option<String>,
    /// Unlike its absence, a `false` overrides a policy.
    pub guard: Option<bool>,
    pub ignore: bool,
    /// When `kubectl resize reset` last had the Pod's history dropped.
    pub reset: Option<Time>,
    pub reserve: Option<String>,
    pub status: Option<String>,
    pub rescue: Option<String>,
    pub policy: Option<String>,
    pub usage: Option<String>,
    pub runtime: Option<String>,
    pub template: Option<String>,
    pub harm: Option<HarmReport>,
    /// All that is under `FLOOR_PREFIX`, with the mark and any copies. `floors_of` gives those that guard.
    pub floors: BTreeMap<String, Bytes>,
    /// kubectl's own annotation.
    pub default_container: Option<String>,
    /// A VPA, or another booster, has raised the Pod's CPU for its start, and will put the sizes back.
    pub is_boosted_by_vpa: bool,
}

impl Annotations {
    pub fn read(uid: &str, mut all: BTreeMap<String, String>) -> Self {
        let flag = |key| flag(&all, key);
        let marked = all.keys().any(|key| key.strip_prefix(FLOOR_PREFIX).is_some_and(is_floor_mark));
        // Beside a mark, an unreadable floor is kept as zero: if it is a copy, it must be removed with the others.
        let floor = |(key, value): (&String, &String)| {
            let name = key.strip_prefix(FLOOR_PREFIX)?;
            Some((name.to_owned(), quantity::stored_memory(value).ok().or(marked.then_some(Bytes::ZERO))?))
        };
        Self {
            partial: flag(PARTIAL) == Some(true),
            guard: flag(GUARD),
            ignore: flag(IGNORE) == Some(true),
            is_boosted_by_vpa: all.keys().any(|key| OTHER_BOOSTS.iter().any(|start| key.starts_with(start))),

            reset: reset(&all),
            harm: all.get(HARM).and_then(|text| HarmReport::parse(text, uid)),
            floors: all.iter().filter_map(floor).collect(),
            gates_text: all.remove(GATES),
            default_container: all.remove("kubectl.kubernetes.io/default-container"),
            request: all.remove(REQUEST),
            request_id: all.remove(REQUEST_ID),
            accept_risk: all.remove(ACCEPT_RISK),
            timeout: all.remove(TIMEOUT),
            max: all.remove(MAX),
            min: all.remove(MIN),
            vpa: all.remove(VPA).map(|name| name.trim().to_owned()),
            reserve: all.remove(RESERVE),
            status: all.remove(STATUS),
            rescue: all.remove(RESCUE),
            policy: all.remove(POLICY),
            usage: all.remove(USAGE),
            runtime: all.remove(RUNTIME),
            template: all.remove(TEMPLATE),
        }
    }

    /// The text of one of those that the agent writes beside the status.
    pub fn own_text(&self, key: &str) -> Option<String> {
        match key {
            RESCUE => self.rescue.clone(),
            USAGE => self.usage.clone(),
            RUNTIME => self.runtime.clone(),
            TEMPLATE => self.template.clone(),
            HARM => self.harm.as_ref().map(HarmReport::to_text),
            _ => None,
        }
    }

    /// The gates that hold the request. One that a killed `kubectl resize set` left holds no later request.
    pub fn gates(&self) -> Vec<&str> {
        let own = self.request_id.as_deref().map(confirmation_gate);
        let mut gates = self.written_gates();
        gates.retain(|gate| !is_confirmation_gate(gate) || Some(*gate) == own.as_deref());
        gates
    }

    /// The gate that holds the request until its user has seen the risks.
    pub fn confirmation_gate(&self) -> Option<&str> {
        self.gates().into_iter().find(|gate| is_confirmation_gate(gate))
    }

    pub fn awaits_only_confirmation(&self) -> bool {
        matches!(self.gates()[..], [gate] if is_confirmation_gate(gate))
    }

    pub fn written_gates(&self) -> Vec<&str> {
        let names = self.gates_text.iter().flat_map(|gates| gates.split([',', '\n']));
        names.map(str::trim).filter(|gate| !gate.is_empty()).collect()
    }

    /// Whether a user has accepted the risks of the request with this id.
    pub fn accepts_risk_of(&self, id: Option<&String>) -> bool {
        self.accept_risk.as_ref().zip(id).is_some_and(|(accepted, id)| accepted.trim() == id.trim())
    }

    /// Whether they let the agent act by itself.
    pub fn delegates(&self) -> bool {
        !self.ignore && (self.guard == Some(true) || self.max.is_some() || self.min.is_some() || self.vpa.is_some())
    }

    /// Names the request's text and id, and whether its risk is accepted, so that accepting it tries it again. Stored,
    /// so it is FNV-1a and not the standard library's changeable hash.
    pub fn request_digest(&self) -> Option<String> {
        let bytes = self.request.as_ref()?.bytes().chain([0]).chain(self.request_id.iter().flat_map(|id| id.bytes()));
        let accepted = self.accepts_risk_of(self.request_id.as_ref()).then_some(0);
        let hash = bytes
            .chain(accepted)
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Some(format!("{hash:016x}"))
    }

    /// The floors by container, unless they were copied from another Pod. Those with no mark are an older agent's:
    /// admission lets no new Pod carry them.
    pub fn floors_of(&self, uid: &str) -> BTreeMap<&str, Bytes> {
        let own = self.floors.contains_key(&floor_mark(uid)) || !self.floors.keys().any(|name| is_floor_mark(name));
        let floors = self.floors.iter().filter(|(name, _)| own && !is_floor_mark(name));
        floors.map(|(name, floor)| (name.as_str(), *floor)).collect()
    }

    /// The stored status, unless it is unreadable, from a later format, or copied from another Pod.
    pub fn status_of(&self, uid: &str) -> Option<Status> {
        Status::parse(self.status.as_ref()?, uid)
    }
}
