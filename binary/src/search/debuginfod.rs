//! Downloads debug files by build id, into the cache that gdb and elfutils also use.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use perfpipe_formats::limits::FILE_BYTES;
use perfpipe_formats::text::hex;

use crate::Image;

/// How long a server may be silent. elfutils waits 90 s, but here a whole pipeline waits too.
const TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIME: Duration = Duration::from_secs(3600);
/// How long an empty file in the cache means that no server has the file, as in elfutils.
const MISS_TIME: Duration = Duration::from_secs(600);

/// How far a download from debuginfod has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Download<'a> {
    /// The binary whose debug info this is.
    pub binary: &'a Path,
    /// Bytes so far.
    pub received: u64,
    /// Bytes in all, if the server said.
    pub total: Option<u64>,
    /// Set in the last report, whether or not the download succeeded.
    pub is_over: bool,
}

pub(super) type Progress = Box<dyn Fn(Download<'_>) + Send + Sync>;

/// What can be asked for.
#[derive(Clone, Copy)]
pub(super) enum Artifact {
    DebugInfo,
    Executable,
}

/// One file to get.
struct Request<'a> {
    build_id: &'a [u8],
    binary: &'a Path,
    /// Its path under the cache, and under `buildid/` on a server.
    name: String,
}

struct Server {
    url: String,
    /// A server that fails is not asked again, so that it costs one time-out and not one a file.
    has_failed: AtomicBool,
}

pub(super) struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    timeout: Duration,
    download_time: Duration,
    largest: u64,
    progress: Progress,
    agent: OnceLock<ureq::Agent>,
}

impl Debuginfod {
    /// Reads the standard variables. Without `DEBUGINFOD_URLS` there is no client.
    pub(super) fn from_environment(progress: Progress) -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        // Words such as `ima:enforcing` are settings for elfutils.
        let urls = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers: Vec<_> = urls.map(Server::new).collect();
        let number = |name| env::var(name).ok()?.parse::<u64>().ok().filter(|&it| it > 0);
        let seconds = |name| number(name).map(|it| Duration::from_secs(it.min(u32::MAX.into())));
        (!servers.is_empty()).then(|| Self {
            servers,
            cache: cache_folder(),
            timeout: seconds("DEBUGINFOD_TIMEOUT").unwrap_or(TIMEOUT),
            download_time: seconds("DEBUGINFOD_MAXTIME").unwrap_or(DOWNLOAD_TIME),
            largest: number("DEBUGINFOD_MAXSIZE").unwrap_or(FILE_BYTES),
            progress,
            agent: OnceLock::new(),
        })
    }

    /// The file with `build_id`, from the cache or from the first server that has it.
    pub(super) fn find(
        &self,
        artifact: Artifact,
        build_id: &[u8],
        binary: &Path,
        warn: &dyn Fn(&str),
    ) -> Option<(PathBuf, Image)> {
        let name = match artifact {
            Artifact::DebugInfo => format!("{}/debuginfo", hex(build_id)),
            Artifact::Executable => format!("{}/executable", hex(build_id)),
        };
        let path = self.cache.join(&name);
        let request = Request { build_id, binary, name };
        match Image::open(&path) {
            Ok(image) if image.build_id() == build_id => return Some((path, image)),
            _ if is_recent_miss(&path) => return None,
            _ => {}
        }
        let mut all_answered = true;
        for server in &self.servers {
            if server.has_failed.load(Ordering::Relaxed) {
                all_answered = false;
                continue;
            }
            match self.download(server, &request, &path) {
                Ok(Some(image)) => return Some((path, image)),
                Ok(None) => {}
                Err(error) => {
                    all_answered = false;
                    let (binary, url) = (binary.display(), &server.url);
                    warn(&format!(
                        "cannot get debug info for {binary} from {url}: {error}; \
                         check DEBUGINFOD_URLS, or unset it to work offline"
                    ));
                }
            }
        }
        if all_answered {
            // The next run only asks again if this fails.
            let _ = stage(&path).and_then(|empty| Ok(empty.persist(&path)?));
        }
        None
    }

    fn download(
        &self,
        server: &Server,
        request: &Request<'_>,
        path: &Path,
    ) -> io::Result<Option<Image>> {
        let &Request { build_id, binary, ref name } = request;
        let give_up = |error: io::Error| {
            server.has_failed.store(true, Ordering::Relaxed);
            error
        };
        let url = format!("{}/buildid/{name}", server.url);
        let body = match self.agent().get(url).call() {
            Ok(response) => response.into_body(),
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            Err(error) => return Err(give_up(error.into_io())),
        };
        let total = body.content_length();
        self.check_size(total.unwrap_or(0))?;
        let mut staged = stage(path).map_err(give_up)?;
        let mut state = Download { binary, received: 0, total, is_over: false };
        let copied = self.copy(body.into_reader(), staged.as_file_mut(), &mut state);
        (self.progress)(Download { is_over: true, ..state });
        copied.map_err(give_up)?;

        let image = Image::open(staged.path()).map_err(io::Error::other)?;
        if image.build_id() != build_id {
            return Err(io::Error::other("it sent a file with another build id"));
        }
        staged.as_file().set_permissions(fs::Permissions::from_mode(0o400))?;
        staged.persist(path)?;
        Ok(Some(image))
    }

    fn copy(
        &self,
        from: impl Read + Send + 'static,
        to: &mut File,
        state: &mut Download<'_>,
    ) -> io::Result<()> {
        let chunks = read_in_background(from)?;
        loop {
            (self.progress)(*state);
            let chunk = chunks.recv_timeout(self.timeout);
            let chunk = chunk.map_err(|_| io::Error::other("the download has stalled"))??;
            if chunk.is_empty() {
                return Ok(());
            }
            state.received += chunk.len() as u64;
            self.check_size(state.received)?;
            to.write_all(&chunk)?;
        }
    }

    fn check_size(&self, size: u64) -> io::Result<()> {
        match size > self.largest {
            true => Err(io::Error::other(format!("the file is over {} bytes", self.largest))),
            false => Ok(()),
        }
    }

    fn agent(&self) -> &ureq::Agent {
        self.agent.get_or_init(|| {
            // It lacks only post-quantum key exchange, and debug files are public.
            #[allow(deprecated)]
            let provider = Arc::new(rustls::crypto::ring::default_provider());
            let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
            let config = ureq::Agent::config_builder()
                .user_agent(concat!("perfpipe/", env!("CARGO_PKG_VERSION")))
                .tls_config(tls.build())
                .timeout_resolve(Some(self.timeout))
                .timeout_connect(Some(self.timeout))
                .timeout_recv_response(Some(self.timeout))
                .timeout_recv_body(Some(self.download_time));
            config.build().into()
        })
    }
}

impl Server {
    fn new(url: &str) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", url.trim_end_matches('/'));
        Self { url, has_failed: AtomicBool::new(false) }
    }
}

/// The chunks of `from`, and then an empty one. ureq bounds the time of a whole download but not
/// that of a pause in it, and a channel can.
fn read_in_background(
    mut from: impl Read + Send + 'static,
) -> io::Result<Receiver<io::Result<Vec<u8>>>> {
    let (sender, receiver) = sync_channel(4);
    std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 128 << 10];
        loop {
            let chunk = match from.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                length => length.map(|length| buffer[..length].to_vec()),
            };
            if sender.send(chunk).is_err() {
                return;
            }
        }
    })?;
    Ok(receiver)
}

fn cache_folder() -> PathBuf {
    let path = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let home = env::home_dir().unwrap_or_default();
    path("DEBUGINFOD_CACHE_PATH")
        .or_else(|| Some(home.join(".debuginfod_client_cache")).filter(|old| old.is_dir()))
        .unwrap_or_else(|| {
            path("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("debuginfod_client")
        })
}

fn is_recent_miss(path: &Path) -> bool {
    let empty = fs::metadata(path).ok().filter(|it| it.len() == 0);
    empty.and_then(|it| it.modified().ok()?.elapsed().ok()).is_some_and(|age| age < MISS_TIME)
}

/// A temporary file beside `path`, so that other programs never see half a download.
fn stage(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let staged = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
    staged
        .map_err(|error| io::Error::other(format!("cannot write to {}: {error}", folder.display())))
}
