//! Gets one URL as curl would: with the system's certificates, and through the proxy that the
//! environment names for it.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::config::Config;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Agent, Body, Proxy, ProxyProtocol};

use super::proxy;

const REDIRECTS: usize = 6;

/// A file's contents, and their length if that is known.
pub(super) type Contents = (Box<dyn Read + Send>, Option<u64>);

pub(super) struct Client {
    /// How long a server may be silent.
    pub(super) timeout: Duration,
    download_time: Duration,
    /// Those for direct requests and tunnels, and those for requests that a proxy forwards.
    agents: OnceLock<[Agent; 2]>,
}

impl Client {
    pub(super) fn new(timeout: Duration, download_time: Duration) -> Self {
        Self { timeout, download_time, agents: OnceLock::new() }
    }

    /// `None` if the server has no such file.
    pub(super) fn get(&self, url: &str) -> io::Result<Option<Contents>> {
        let mut url = url.to_owned();
        // Each step of a redirection can need another proxy.
        for _ in 0..=REDIRECTS {
            let uri: Uri = url.parse().map_err(io::Error::other)?;
            let response = match self.request(&uri) {
                Err(ureq::Error::StatusCode(404)) => return Ok(None),
                response => response.map_err(ureq::Error::into_io)?,
            };
            let location = response.headers().get("location").and_then(|it| it.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                let length = response.body().content_length();
                return Ok(Some((Box::new(response.into_body().into_reader()), length)));
            };
            url = resolve(&uri, location);
        }
        Err(io::Error::other("it redirects too often"))
    }

    fn request(&self, uri: &Uri) -> Result<Response<Body>, ureq::Error> {
        let [direct, forwarded] = self.agents.get_or_init(|| self.agents());
        let scheme = uri.scheme_str().unwrap_or("http");
        let host = uri.host().unwrap_or_default();
        let proxy = proxy::choose(scheme, host, |name| std::env::var(name).ok());
        let proxy = proxy.as_deref().map(Proxy::new).transpose()?;
        let is_http =
            |it: &&Proxy| matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let Some(forwarder) = proxy.as_ref().filter(is_http).filter(|_| scheme == "http") else {
            return direct.get(uri).config().proxy(proxy).build().call();
        };
        // ureq would ask for a tunnel, which proxies commonly grant only to port 443.
        let (user, server) = split_authority(uri);
        let (kind, port) = (forwarder.protocol().to_string().to_lowercase(), forwarder.port());
        let path = uri.path_and_query().map_or("/", |it| it.as_str());
        let url = format!("{kind}://{}:{port}/http://{server}{path}", forwarder.host());
        let proxy_user = forwarder.username();
        let proxy_user =
            proxy_user.map(|it| format!("{it}:{}", forwarder.password().unwrap_or("")));
        let mut request = forwarded.get(url).header("host", server);
        for (header, user) in
            [("authorization", user), ("proxy-authorization", proxy_user.as_deref())]
        {
            if let Some(user) = user {
                request = request.header(header, format!("Basic {}", BASE64_STANDARD.encode(user)));
            }
        }
        request.call()
    }

    fn agents(&self) -> [Agent; 2] {
        // It lacks only post-quantum key exchange, and debug files are public.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::Specific(Arc::new(roots.collect())));
        let config = Config::builder()
            .user_agent(concat!("perfpipe/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_recv_response(Some(self.timeout))
            .timeout_recv_body(Some(self.download_time))
            .build();
        let connector = DefaultConnector::new().chain(AbsoluteForm(()));
        [config.clone().into(), Agent::with_parts(config, connector, DefaultResolver::default())]
    }
}

/// The user and password, and the host and port.
fn split_authority(uri: &Uri) -> (Option<&str>, &str) {
    let authority = uri.authority().map_or("", |it| it.as_str());
    authority.rsplit_once('@').map_or((None, authority), |(user, server)| (Some(user), server))
}

/// The URL that `location` means in an answer from `base`.
fn resolve(base: &Uri, location: &str) -> String {
    let scheme = base.scheme_str().unwrap_or("http");
    let origin = format!("{scheme}://{}", base.authority().map_or("", |it| it.as_str()));
    match location.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{origin}{location}"),
        _ if location.split('?').next().is_some_and(|it| it.contains("://")) => location.to_owned(),
        _ => format!("{origin}{}/{location}", base.path().rsplit_once('/').map_or("", |it| it.0)),
    }
}

/// Turns `GET /http://host/path`, which ureq can write, into `GET http://host/path`.
#[derive(Debug)]
struct AbsoluteForm<T>(T);

impl<T: Transport> Connector<T> for AbsoluteForm<()> {
    type Out = AbsoluteForm<T>;

    fn connect(
        &self,
        _: &ConnectionDetails,
        inner: Option<T>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(inner.map(AbsoluteForm))
    }
}

impl<T: Transport> Transport for AbsoluteForm<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    fn transmit_output(
        &mut self,
        mut amount: usize,
        timeout: NextTimeout,
    ) -> Result<(), ureq::Error> {
        let output = &mut self.0.buffers().output()[..amount];
        if output.starts_with(b"GET /") {
            output.copy_within(5.., 4);
            amount -= 1;
        }
        self.0.transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.0.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}
