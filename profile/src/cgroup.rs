//! What the path of a cgroup tells about the service or container that runs in it.

use std::borrow::Cow;

use crate::names::Choice;

/// A way to tell samples apart by their cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupKey {
    /// The whole path.
    Path,
    /// The innermost systemd service or scope, such as `nginx.service`.
    Unit,
    /// The 64 digits of the id that Docker, Podman, containerd and CRI-O give a container.
    Container,
    /// The UID of a Kubernetes pod.
    Pod,
}

impl CgroupKey {
    /// Every key.
    pub const ALL: [Self; 4] = [Self::Path, Self::Unit, Self::Container, Self::Pod];

    /// What users call it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Path => "cgroup",
            Self::Unit => "unit",
            Self::Container => "container",
            Self::Pod => "pod",
        }
    }

    /// Its value for the cgroup at `path`, if that tells.
    pub fn of(self, path: &str) -> Option<Cow<'_, str>> {
        let mut parts = path.rsplit('/');
        match self {
            Self::Path => (!path.is_empty()).then_some(path.into()),
            Self::Unit => {
                parts.find(|it| it.ends_with(".service") || it.ends_with(".scope")).map(Cow::from)
            }
            Self::Container => parts.find_map(container).map(Cow::from),
            Self::Pod => parts.find_map(pod).map(Cow::from),
        }
    }

    /// A path matches by any of its ancestors too, a unit without its type, and a container by the
    /// first 12 digits of its id, as Docker prints it.
    pub(crate) fn accepted_by(self, choice: &mut Choice, path: &str) -> bool {
        let Some(value) = self.of(path).filter(|_| !choice.is_open()) else {
            return choice.is_open();
        };
        let mut names = vec![&*value];
        match self {
            Self::Path => {
                let ends = value.match_indices('/').map(|(at, _)| at.max(1)).chain([value.len()]);
                names.extend(
                    ends.flat_map(|end| [&value[..end], value[..end].trim_start_matches('/')]),
                );
            }
            Self::Unit => names.extend(value.rsplit_once('.').map(|(name, _)| name)),
            Self::Container => names.push(&value[..12]),
            Self::Pod => {}
        }
        choice.accepts(&names)
    }
}

/// `ID`, `docker-ID.scope` or `….slice:cri-containerd:ID`. A container's monitor is outside it.
fn container(part: &str) -> Option<&str> {
    let id = part.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_id && !part.contains("conmon")).then_some(id)
}

/// `podUID`, or `kubepods-burstable-podUID.slice` with `_` for each `-`. A static pod's has none.
fn pod(part: &str) -> Option<String> {
    let (_, rest) = part.rsplit_once("pod")?;
    let uid = rest.split(['.', ':']).next()?.replace('_', "-");
    let digits = uid.bytes().filter(u8::is_ascii_hexdigit).count();
    (digits == 32 && uid.len() == digits + uid.matches('-').count()).then_some(uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_of_both_cgroup_drivers_are_understood() {
        let (id, uid) = ("ab".repeat(32), "0f1e2d3c-1111-2222-3333-444455556666");
        for (path, expected) in [
            ("/system.slice/nginx.service/worker", "nginx.service - -"),
            ("/user.slice/user@1000.service/app.slice/a.scope", "a.scope - -"),
            ("/docker/ID", "- ID -"),
            ("/machine.slice/libpod-ID.scope/container", "libpod-ID.scope ID -"),
            ("/machine.slice/libpod-conmon-ID.scope", "libpod-conmon-ID.scope - -"),
            ("/kubepods/burstable/podUID/ID", "- ID UID"),
            ("/kubepods.slice/kubepods-podU_D.slice/crio-ID.scope", "crio-ID.scope ID UID"),
            ("/system.slice/kubepods-podU_D.slice:cri-containerd:ID", "- ID UID"),
            ("/", "- - -"),
        ] {
            let fill = |text: &str| {
                text.replace("U_D", &uid.replace('-', "_")).replace("UID", uid).replace("ID", &id)
            };
            let path = fill(path);
            let found = CgroupKey::ALL.map(|key| key.of(&path).unwrap_or("-".into()));
            assert_eq!(found[1..].join(" "), fill(expected));
        }
    }
}
