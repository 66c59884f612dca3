//! Which proxy leads to the API server, by the rules of Go, and so of kubectl. kube's own differ: they send loopback
//! through the proxy, match no subdomains, apply `NO_PROXY` to a `proxy-url`, and fail on a stray comma.

use std::net::IpAddr;

use anyhow::{Context, bail};
use http::Uri;
use ipnet::IpNet;

/// `configured` is the kubeconfig's `proxy-url`, and `variable` reads the environment.
pub fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    if let Some(address) = configured.filter(|address| !address.is_empty()) {
        return parse(address).context("cannot use the kubeconfig's proxy-url").map(Some);
    }
    let either_case =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty());
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let Some(address) = either_case(name) else { return Ok(None) };
    let host = unbracketed(server.host().unwrap_or_default()).to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let exceptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback(&host) || exceptions.split(',').any(|entry| covers(entry.trim(), &host, port)) {
        return Ok(None);
    }
    parse(&address).with_context(|| format!("cannot use {name}")).map(Some)
}

/// No error quotes the address, which may hold a password.
fn parse(address: &str) -> anyhow::Result<Uri> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let scheme = scheme.to_lowercase();
    let usual_port = match &*scheme {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" => 1080,
        _ => bail!("its scheme is not http, https or socks5"),
    };
    let uri: Uri = format!("{scheme}://{rest}").parse().context("it is not a URL")?;
    match uri.authority().filter(|authority| authority.port().is_none()) {
        Some(authority) => format!("{scheme}://{authority}:{usual_port}").parse().context("it is not a URL"),
        None => Ok(uri),
    }
}

fn unbracketed(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

fn address(host: &str) -> Option<IpAddr> {
    host.parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || address(host).is_some_and(|address| address.is_loopback())
}

/// Whether one entry of `NO_PROXY` names this host and port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|address| network.contains(&address));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        // The colons of a bare IPv6 address set off no port.
        Some((name, only_port)) if address(entry).is_none() => (unbracketed(name), only_port),
        _ => (entry, ""),
    };
    if name.is_empty() || !(only_port.is_empty() || only_port.parse() == Ok(port)) {
        return false;
    }
    if address(host).is_some() {
        return address(name) == address(host);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => host == name || host.ends_with(&format!(".{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXY: &str = "http://proxy.test:3128/";

    fn chosen(server: &str, configured: Option<&str>, variables: &[(&str, &str)]) -> anyhow::Result<Option<String>> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        Ok(choose(&server.parse()?, configured, variable)?.map(|proxy| proxy.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, exceptions, is_direct) in [
            ("api.corp.test", "", false),
            ("api.corp.test", "corp.test", true),
            ("api.corp.test", "orp.test", false),
            ("api.corp.test", " a b ,, .CORP.test,", true),
            ("api.corp.test", "*.corp.test", true),
            ("corp.test", ".corp.test", false),
            ("api.corp.test", "a,*", true),
            ("api.corp.test", "api.corp.test:443", true),
            ("api.corp.test:6443", "api.corp.test:443", false),
            ("10.96.0.1", "10.96.0.0/12", true),
            ("10.96.0.1", "10.0.0.0/12,0.1", false),
            ("10.96.0.1:6443", "10.96.0.1:6443", true),
            ("[fd00::1]:6443", "fd00::1", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::1]", "fd00::/8", true),
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
        ] {
            let variables = [("HTTPS_PROXY", PROXY), ("no_proxy", exceptions)];
            let proxy = chosen(&format!("https://{server}"), None, &variables).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions}");
        }
    }

    #[test]
    fn the_servers_scheme_picks_the_variable() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "proxy.test:3128")];
        assert_eq!(chosen("https://api.test", None, &variables).unwrap().as_deref(), Some(PROXY));
        assert_eq!(chosen("http://api.test", None, &variables).unwrap(), None);
    }

    #[test]
    fn a_proxy_url_knows_no_exception() {
        let proxy = chosen("https://localhost", Some("socks5://proxy.test"), &[("NO_PROXY", "*")]).unwrap();
        assert_eq!(proxy.as_deref(), Some("socks5://proxy.test:1080/"));
    }

    #[test]
    fn a_bad_address_is_not_quoted() {
        for address in ["ftp://me:secret@proxy.test", "http://me:secret@proxy test"] {
            let error = format!("{:#}", chosen("https://api.test", None, &[("HTTPS_PROXY", address)]).unwrap_err());
            assert!(error.contains("HTTPS_PROXY") && !error.contains("secret"), "{error}");
        }
    }
}
