//! Many API calls at once, by curl, which has no rate limit of its own.

use serde_json::Value;

use crate::harness::pod::text;
use crate::harness::prelude::*;

pub const AT_ONCE: [&str; 3] = ["--parallel", "--parallel-max", "4"];

pub enum Call {
    Create {
        path: String,
        object: Value,
    },
    /// A merge patch by the agent of this node.
    Report {
        path: String,
        patch: Value,
        node: String,
    },
}

/// `pace` are curl's flags.
pub fn send(calls: impl Iterator<Item = Call>, pace: &[&str]) -> Result<()> {
    let admin: Value = serde_json::from_slice(&std::fs::read(lab::file("admin.conf")?)?)?;
    let (server, token) = (text(&admin["clusters"][0]["cluster"]["server"]), text(&admin["users"][0]["user"]["token"]));
    let authority = lab::file("tls.crt")?;
    let common =
        format!("oauth2-bearer = {token}\ncacert = {}\nnoproxy = *\nfail\noutput = /dev/null\n", authority.display());
    let request = |call| match call {
        Call::Create { path, object } => {
            format!("url = {server}{path}\njson = {}\n{common}", json!(object.to_string()))
        }
        Call::Report { path, patch, node } => format!(
            "url = {server}{path}\nrequest = PATCH\ndata = {}\nheader = Content-Type:application/merge-patch+json\n\
             header = Impersonate-User:resize-agent:{node}\nheader = Impersonate-Group:resize-agent\n{common}",
            json!(patch.to_string())
        ),
    };
    let requests: Vec<_> = calls.map(request).collect();
    let curl = [&["exec", "curl", "-sS", "--fail-early", "-K", "-"], pace].concat();
    requests.chunks(1000).try_for_each(|some| lab::feed(&curl, &some.join("next\n")).map(drop))
}
