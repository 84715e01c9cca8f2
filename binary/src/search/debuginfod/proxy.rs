//! Chooses the proxy for a URL from the environment, by curl's rules.

use std::net::IpAddr;

/// The URL of the proxy for requests to `host`, if they need one. `variable` reads the environment.
pub(super) fn choose(
    scheme: &str,
    host: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let set = |name: &str| variable(name).filter(|value| !value.is_empty());
    // A web server gives its scripts a client's `Proxy` header as `HTTP_PROXY`.
    let either_case = |name: &str| {
        set(name).or_else(|| (name != "http_proxy").then(|| set(&name.to_uppercase()))?)
    };
    let exempt = either_case("no_proxy").unwrap_or_default();
    if exempt == "*" || exempt.split([',', ' ']).any(|entry| covers(entry, host)) {
        return None;
    }
    let proxy = either_case(&format!("{scheme}_proxy")).or_else(|| either_case("all_proxy"))?;
    let (scheme, rest) = proxy.split_once("://").unwrap_or(("http", &proxy));
    let server = rest.trim_end_matches('/');
    let has_port = server.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let port = if has_port || scheme == "https" { "" } else { ":1080" };
    Some(format!("{scheme}://{server}{port}"))
}

/// Whether an entry of `no_proxy` is `host`, a domain above it, or a network with it.
fn covers(entry: &str, host: &str) -> bool {
    let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() else {
        let (host, domain) = (host.trim_end_matches('.').to_lowercase(), entry.trim_matches('.'));
        let inner = host.strip_suffix(&domain.to_lowercase()).filter(|_| !domain.is_empty());
        return inner.is_some_and(|inner| inner.is_empty() || inner.ends_with('.'));
    };
    let (network, bits) = entry.split_once('/').unwrap_or((entry, "128"));
    let equal_bits = match (address, network.parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => {
            (u128::from(a.to_bits() ^ b.to_bits()) << 96).leading_zeros()
        }
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    bits.parse().is_ok_and(|bits: u32| equal_bits >= bits)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_scheme_has_its_variables_and_no_proxy_lists_domains_and_networks() {
        for (environment, url, expected) in [
            ("https_proxy=s:1", "http://a.test", None),
            ("HTTP_PROXY=p:1", "http://a.test", None),
            ("HTTPS_PROXY=s:1;http_proxy=p:1", "https://a.test", Some("http://s:1")),
            ("ALL_PROXY=socks5h://all;http_proxy=p:1/", "http://a.test", Some("http://p:1")),
            ("ALL_PROXY=socks5h://all;http_proxy=", "http://a.test", Some("socks5h://all:1080")),
            ("all_proxy=p:1;NO_PROXY=b, Test", "http://a.test", None),
            ("all_proxy=p:1;no_proxy=.a.test", "http://a.test", None),
            ("all_proxy=p:1;no_proxy=est;NO_PROXY=*", "http://a.test", Some("http://p:1")),
            ("all_proxy=p:1;no_proxy=192.0.2.0/25", "http://192.0.2.127", None),
            ("all_proxy=p:1;no_proxy=192.0.2.0/25,128", "http://192.0.2.128", Some("http://p:1")),
            ("all_proxy=p:1;no_proxy=::1", "http://[::1]", None),
        ] {
            let variable = |name: &str| {
                let mut pairs = environment.split(';').filter_map(|it| it.split_once('='));
                pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
            };
            let (scheme, host) = url.split_once("://").unwrap();
            assert_eq!(super::choose(scheme, host, variable).as_deref(), expected, "{environment}");
        }
    }
}
