//! Chooses the proxy as Go programs do.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// No error quotes the URL, which may hold a password.
pub fn parse(text: &str) -> Result<Uri> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{text}").parse::<Uri>().ok();
    url.filter(|url| {
        matches!(
            url.scheme_str(),
            Some("http" | "https" | "socks5" | "socks5h")
        )
    })
    .context("a proxy must be an http://, https:// or socks5:// URL")
}

pub fn of_environment(
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    let either = |name: &str| {
        let mut values = [name, &name.to_lowercase()]
            .map(&variable)
            .into_iter()
            .flatten();
        values.find(|value| !value.is_empty())
    };
    let (name, default_port) = match server.scheme_str() {
        Some("http") => ("HTTP_PROXY", 80),
        _ => ("HTTPS_PROXY", 443),
    };
    let port = server.port_u16().unwrap_or(default_port);
    let exempt = either("NO_PROXY").unwrap_or_default();
    let proxy = either(name).filter(|_| !is_loopback(server) && !is_exempt(server, port, &exempt));
    proxy.map(|text| parse(&text).context(name)).transpose()
}

pub fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// The matcher knows domains, addresses and ranges. Go also knows ports and `*`.
fn is_exempt(server: &Uri, port: u16, no_proxy: &str) -> bool {
    let port = format!(":{port}");
    no_proxy.split(',').map(str::trim).any(|entry| {
        let host = entry.strip_suffix(&port).unwrap_or(entry);
        let host = host.trim_start_matches('*').trim_matches(['[', ']']);
        let matcher = Matcher::builder().all("proxy").no(host).build();
        entry == "*" || matcher.intercept(server).is_none()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(server: &str, no_proxy: &str) -> bool {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy.example.com:3128".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        };
        of_environment(&server.parse().unwrap(), variable)
            .unwrap()
            .is_some()
    }

    #[test]
    fn a_domain_exempts_the_hosts_under_it_and_no_others() {
        for entry in [
            "example.com",
            ".example.com",
            "*.example.com",
            "a, EXAMPLE.com:443,",
        ] {
            assert!(!is_proxied("https://api.example.com", entry), "{entry}");
            assert!(is_proxied("https://api.badexample.com", entry), "{entry}");
        }
    }

    #[test]
    fn an_ipv6_server_is_exempt_by_address_or_range() {
        for entry in ["fd00::1", "[fd00::1]:6443", "fd00::/8"] {
            assert!(!is_proxied("https://[fd00::1]:6443", entry), "{entry}");
            assert!(is_proxied("https://[fc00::1]:6443", entry), "{entry}");
        }
    }

    #[test]
    fn loopback_and_plain_http_do_not_use_the_https_proxy() {
        for server in [
            "https://localhost",
            "https://127.0.0.2",
            "https://[::1]",
            "http://example.com",
        ] {
            assert!(!is_proxied(server, ""), "{server}");
        }
    }
}
