//! Downloads debug files by build id, into the cache that gdb and elfutils also use.

mod http;
mod proxy;

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use perfpipe_formats::limits::FILE_BYTES;
use perfpipe_formats::text::hex;

use crate::{Image, open_regular};
use http::{Client, Contents};

/// How long a server may be silent. elfutils waits 90 s, but here a user waits for a profile.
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
    /// It ends with `/buildid`.
    url: String,
    /// A server that fails is not asked again, so that it costs one time-out and not one a file.
    has_failed: AtomicBool,
}

pub(super) struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    client: Client,
    largest: u64,
    progress: Progress,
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
            client: Client::new(
                seconds("DEBUGINFOD_TIMEOUT").unwrap_or(TIMEOUT),
                seconds("DEBUGINFOD_MAXTIME").unwrap_or(DOWNLOAD_TIME),
            ),
            largest: number("DEBUGINFOD_MAXSIZE").unwrap_or(FILE_BYTES),
            progress,
        })
    }

    /// The file with `build_id`, from the cache or from the first server that has it. The servers
    /// are asked only if the cache has no answer and `may_ask` then agrees.
    pub(super) fn find(
        &self,
        artifact: Artifact,
        build_id: &[u8],
        binary: &Path,
        may_ask: impl FnOnce() -> bool,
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
            _ if is_recent_miss(&path) || !may_ask() => return None,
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
                    let (binary, url) = (binary.display(), server.without_password());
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
        let url = format!("{}/{name}", server.url);
        let contents = match url.strip_prefix("file://") {
            Some(path) => open_local(path),
            None => self.client.get(&url),
        };
        let Some((body, total)) = contents.map_err(give_up)? else { return Ok(None) };
        self.check_size(total.unwrap_or(0))?;
        let mut staged = stage(path).map_err(give_up)?;
        let mut state = Download { binary, received: 0, total, is_over: false };
        let copied = self.copy(body, staged.as_file_mut(), &mut state);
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
            let chunk = chunks.recv_timeout(self.client.timeout);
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
}

impl Server {
    fn new(url: &str) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", url.trim_end_matches('/').trim_end_matches("/buildid"));
        Self { url: url + "/buildid", has_failed: AtomicBool::new(false) }
    }

    fn without_password(&self) -> &str {
        let url = self.url.trim_end_matches("/buildid");
        url.rsplit_once('@').filter(|_| !url.starts_with("file:")).map_or(url, |(_, rest)| rest)
    }
}

/// Opens what follows `file://` in a URL. `None` if there is no such file.
fn open_local(path: &str) -> io::Result<Option<Contents>> {
    let path: Vec<u8> =
        percent_decode_str(path.strip_prefix("localhost").unwrap_or(path)).collect();
    let file = match open_regular(Path::new(OsStr::from_bytes(&path))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let length = file.metadata()?.len();
    Ok(Some((Box::new(file), Some(length))))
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
